"""What the RocksDB state of one worker shares: a folder, and a budget of memory.

A third of the budget is for the cache of objects, whose size can only be estimated. Each table
weighs a sample of its entries now and then, and the heaviest gives entries up until all fit. Typed
tables take their memory from the same third. They keep to a share of it by themselves.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.state.backends import local_folders
from headrace._engine.state.disk.database import Database, shared_options
from headrace._engine.state.disk.scratch import Scratch

_TIMER_BYTES = 1000
_LEAST_BYTES = 8192
"""For each operator: below this, it would evict what its next record needs."""


class Cached(Protocol):
    def weight(self) -> float: ...

    def evict(self) -> bool:
        """Give up some entries, and say whether there were any to give."""


class Tenant(Protocol):
    @property
    def is_frozen(self) -> bool: ...

    @property
    def has_state(self) -> bool: ...

    def caches(self) -> Iterable[Cached]: ...

    def typed_weight(self) -> int: ...


class Home:
    def __init__(self, settings: Settings, worker: int) -> None:
        memory = settings[options.ROCKSDB_MEMORY]
        timers_on_disk = settings[options.ROCKSDB_TIMERS] == "rocksdb"
        parents = local_folders(settings[options.ROCKSDB_FOLDERS])
        self.cache_bytes = memory // 3
        self.timers_in_memory = (
            max(self.cache_bytes // _TIMER_BYTES, 64) if timers_on_disk else None
        )
        """For each queue. None means all."""
        self._database_bytes = memory - self.cache_bytes
        self._parent = parents[worker % len(parents)] if parents else None
        self._scratch: Scratch | None = None
        self._tenants: dict[Tenant, float] = {}
        """With what each weighed when it was last checked."""
        self._unchecked = 0

    @cached_property
    def _options(self) -> Any:
        return shared_options(self._database_bytes)

    def new_path(self) -> Path:
        if self._scratch is None:
            self._scratch = Scratch(self._parent)
            self._scratch.remove_abandoned()
        return self._scratch.new_path()

    def open(self, folder: Path) -> Database:
        return Database(folder, self._options)

    def enter(self, tenant: Tenant) -> None:
        self._tenants[tenant] = 0

    def leave(self, tenant: Tenant) -> None:
        del self._tenants[tenant]
        if self._scratch and not self._tenants:
            self._scratch.remove()
            self._scratch = None

    def typed_bytes(self) -> int:
        """What the typed tables of one operator may take. Some is always left for objects."""
        return self.cache_bytes * 7 // 8 // max(sum(each.has_state for each in self._tenants), 1)

    def charge(self, size: int) -> None:
        """Note that the cache has grown by about this, in a call that may go on for long."""
        self._unchecked += size
        if self._unchecked > max(self.cache_bytes >> 5, _LEAST_BYTES):
            self._unchecked = 0
            self.check_memory(*self._tenants)

    def check_memory(self, *changed: Tenant) -> None:
        tenants = self._tenants
        for tenant in changed:
            tenants[tenant] = sum(cache.weight() for cache in tenant.caches())
        typed = min(sum(each.typed_weight() for each in tenants), self.cache_bytes * 7 // 8)
        excess = sum(tenants.values()) - max(self.cache_bytes - typed, _LEAST_BYTES * len(tenants))
        if excess > 0 and any(tenant.is_frozen for tenant in tenants):
            excess -= self.cache_bytes / 4  # evicting would have to wait for the snapshot
        for tenant in sorted(tenants, key=tenants.__getitem__, reverse=True) if excess > 0 else ():
            freed = _free(tenant, excess)
            tenants[tenant] -= freed
            if (excess := excess - freed) <= 0:
                return


def _free(tenant: Tenant, wanted: float) -> float:
    weights, freed = {cache: cache.weight() for cache in tenant.caches()}, 0.0
    while freed < wanted and weights:
        heaviest = max(weights, key=weights.__getitem__)
        before = weights.pop(heaviest)
        if before and heaviest.evict():
            weights[heaviest] = heaviest.weight()
            freed += before - weights[heaviest]
    return freed

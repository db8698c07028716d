"""What all caches of RocksDB do: fetch misses, write changes, recall for the interpreter, evict.

A cache moves state between three places: the database's rows, a typed table for the kernels, and
the interpreter's cache of objects. `disk.store` has the invariants of the whole, and a subclass
knows how one kind of state maps to rows. The order of the steps here matters:

- A fetch checks that the state fits the table before it takes anything from the interpreter, so a
  `Misfit` loses nothing. State that the interpreter had not saved stays marked as unsaved.
- A unit that is too large is *refused*. It stays with the interpreter, which makes its calls.
- `_lack` must be told of a unit that leaves the table for longer than the interpreter's turn. A
  kernel would otherwise take a key that it does not find for a key without state.
- A snapshot writes its changes later, in slices. Newer changes are written only after the disk has
  *settled*, which finishes those slices, or an old value could overwrite a new one.
- An entry is dropped only after its changes have been written or given to the interpreter.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._engine.native import types
from headrace._engine.native.descriptors import packed
from headrace._engine.native.library.tables import KEY
from headrace._engine.native.store import fields
from headrace._engine.native.store.disk.table import CachedTable, Changes
from headrace._engine.state.copying import ATOMS
from headrace._engine.state.disk.collection import HEAD_BYTES, WHOLE_BYTES
from headrace._engine.state.disk.exchange import MAX_ITEMS, TOO_LARGE, Exchange
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.layouts import ABSENT, Entries

if TYPE_CHECKING:
    from headrace._engine.native.store.disk.store import DiskStore

_MAX_RECALLED = 16384
_MAX_FETCH_BYTES = 2 << 20
_LEAST_SCAN_BYTES = 1 << 20
_REFUSALS_BEFORE_ASKING_AGAIN = 16
_PLAIN_CLASSES = frozenset({*ATOMS, tuple, list, dict, type(ABSENT)})
"""Their pickles need nothing of the job's serializer."""


class Fetched(NamedTuple):
    """`refused` and `unsaved` are places among the keys that were asked for."""

    entries: Entries
    refused: set[int]
    unsaved: Iterable[int] = ()


class Cache(ABC):
    """The way between RocksDB and one typed table, `table`, whose entries hold state.

    What is fetched, recalled and refused as a whole is a *unit*. It is an entry of `index`, which
    is the same table except for sessions.
    """

    def __init__(self, store: "DiskStore", table: CachedTable) -> None:
        self.store, self.layout = store, store.layouts[table]
        self.table = self.index = table
        self._disk = store.tables.store
        self._recalled: dict[Any, None] = {}
        """The units that the interpreter has used in its present turn."""
        self._oversized: list[Any] = []
        self._has_frozen_removals = False
        self._refusals = self._scanned_bytes = self._tidied = self._written_until = 0
        self._fetched_bytes = 0
        self._is_plain = types.classes_in(table.pair) <= _PLAIN_CLASSES

    @property
    def typed_tables(self) -> list[CachedTable]:
        return list(dict.fromkeys([self.table, self.index]))

    # What differs between the kinds of state

    @abstractmethod
    def attach(self, watermark: int) -> None:
        """Hook into the interpreter's tables, and take in what they have if it fits."""

    @abstractmethod
    def detach(self) -> None:
        """Unhook from the interpreter's tables. The typed table is empty by now."""

    @abstractmethod
    def _read(self, units: list[Any]) -> Fetched:
        """Read the units' state, and take those that are not refused from the interpreter."""

    @abstractmethod
    def _write(self, changes: Changes) -> Iterator[None]:
        """Write the changes in slices. This must not settle the disk, since settling may run it."""

    @abstractmethod
    def _targets(self, changes: Changes) -> Iterable[DiskTable]:
        """The tables to which `_write` will add rows."""

    @abstractmethod
    def _give(self, entry: int) -> None:
        """Move a unit that is in the table to the interpreter."""

    @abstractmethod
    def _lack(self, units: list[Any] | None) -> None:
        """Note that these units are not in the table, or are about to leave it. None means all."""

    def fire_limit(self, time: int) -> int:
        return time

    def hand_over(self, time: int) -> None:
        """Leave what is due by this time to the interpreter."""

    # Fetching

    def _exchange(self, state: str, pane: Any = None) -> Exchange:
        table = self.store.tables.table(state, pane)
        assert isinstance(table, DiskTable)
        return Exchange(table)

    def _read_values(self, source: Exchange, keys: list[Any], refused: set[int]) -> list[Any]:
        """Read the keys' values, and add the places of those that are too large to `refused`.

        The limit is lower once the table has been full. Keys then come and go, and a long
        collection would be read and written whole at each use.
        """
        values, size = source.read(keys, HEAD_BYTES if self.index.has_been_full else WHOLE_BYTES)
        self._fetched_bytes += size
        if source.table.layout or source.holds_sessions:
            refused.update(place for place, each in enumerate(values) if each is TOO_LARGE)
        return values

    def fetch_misses(self) -> None:
        if not (units := self.index.take_misses()):
            return
        self._fetched_bytes = 0
        self.store.exchanged_rows += len(units)
        entries, refused, unsaved = self._read(units)
        self.index.note_misses(refused, unsaved)
        if refused:
            self._lack([units[place] for place in refused])
        self._fill(entries)
        # The sizes of the next rows are not known, so batches grow gradually.
        room = min(self.index.limit_bytes() // 16, _MAX_FETCH_BYTES)
        fitting = len(units) * room // (self._fetched_bytes + 1)
        self.index.expect_misses(min(fitting, max(4 * len(units), self.index.most_misses)))

    def _fill(self, entries: Entries) -> None:
        self.table.fill(entries)

    def _fit(self, entries: Entries) -> None:
        """Raises before anything is taken from the interpreter, if the types are too narrow."""
        if not self.table.fits(*entries):
            raise Misfit(fields.samples_of(self.layout, entries))

    def admit(self, units: list[Any]) -> None:
        """Fetch each of these units that is not in the table, even if it seems to lack nothing."""
        index = self.index
        if not (rows := packed(index.key, units, KEY)):
            raise Misfit(fields.key_samples(self.store.layouts[index], units))
        at, end, retries = rows[0].address, rows[0].address + rows[0].size, 0
        while at < end:
            with index.lacking_anything():
                before, at = at, index.scout(at, end, rows[0].size // len(units))
            if index.listed:
                self.fetch_misses()
            elif at < end:
                retries = retries + 1 if at == before else 0
                index.rebuild(64, 4096 << retries)

    def is_refused(self, entry: int) -> bool:
        """Whether the entry at which a kernel has stopped is left to the interpreter.

        A unit that was too large may shrink, so now and then it is fetched again.
        """
        if self.index.listed:
            return False
        self._refusals += 1
        if not self._refusals % _REFUSALS_BEFORE_ASKING_AGAIN:
            self.index.ask_again(entry)
        return True

    # The interpreter's turns

    def recall(self, unit: Any) -> None:
        """Move a unit to the interpreter, which is about to use it. `take_back` returns it."""
        if unit in self._recalled:
            return
        if (entry := self.index.locate(unit)) is None:
            self.store.give_back_for(fields.key_samples(self.store.layouts[self.index], [unit]))
            return
        if not entry and self.index.may_lack_anything:
            return  # it comes into the table when a kernel misses it
        if len(self._recalled) >= _MAX_RECALLED:
            self._lack(list(self._recalled))
            self._recalled.clear()
        self._recalled[unit] = None
        if entry and self.index.is_elsewhere(entry):
            self.index.ask_again(entry)
        elif entry:
            self._give(entry)

    def take_back(self) -> None:
        if self._recalled:
            units, self._recalled, before = list(self._recalled), {}, self.table.arena.used
            self.admit(units)
            self.store.converted_bytes += 2 * max(self.table.arena.used - before, 0)

    # Writing

    def freeze(self) -> tuple[Iterable[DiskTable], Iterator[None]]:
        """The tables that the changes so far will add to, and the slices of work that do so."""
        changes, _ = self.table.take_changes()
        if not changes:
            return (), iter(())
        self._has_frozen_removals = changes.dead > 0
        return self._targets(changes), self._releasing(changes, self._write(changes))

    def _releasing(self, changes: Changes, work: Iterator[None]) -> Iterator[None]:
        yield from work
        self._has_frozen_removals = False
        changes.release()

    def before_move(self) -> None:
        """Finish writing a snapshot's removals before the table moves to new memory.

        A move drops dead entries. Until a key's rows are deleted, only its dead entry says that its
        state is gone.
        """
        if self._has_frozen_removals:
            self._disk.settle()

    def flush(self, most: int | None = None, first: int = 0, only_removed: bool = False) -> int:
        """Write changed entries now, from an index on. Returns the index that it has reached."""
        while first < self.table.used:
            size = most or 16 * self.table.slice_size()
            changes, first = self.table.take_changes(size, first, only_removed)
            if changes:
                self.store.exchanged_rows += changes.live + changes.dead
                self._disk.settle()
                for _ in self._releasing(changes, self._write(changes)):
                    pass
            if most:
                break
        return first

    # Memory

    def evict(self, more: int = 0) -> None:
        """Write and drop everything. Keys in use are soon back, at the cost of one miss each."""
        self._disk.settle()
        self.flush()
        self._lack(None)
        for table in self.typed_tables:
            table.clear(more)
        self._tidied = self._written_until = self._scanned_bytes = 0

    def make_room(self, table: CachedTable, retries: int) -> bool:
        """Grow the table or evict it. A call that has no room even then may exceed the limit."""
        more = 16 << retries
        if retries or table.has_room_for(more):
            if not table.rebuild(more, 4096 << retries):
                return False
            if retries or not table.is_over_limit:
                return True
        self._evict_for_room(more)
        return True

    def _evict_for_room(self, more: int) -> None:
        for table in self.typed_tables:
            table.has_been_full = True
        self.evict(more)

    def keep_within_limit(self, more: int = 0) -> None:
        """Grow or evict tables that filled up outside a kernel, or would with `more` entries."""
        for table in self.typed_tables:
            is_full = table.used + more > table.entries.capacity
            if is_full or table.entries.capacity > table.most_entries:
                if table.has_room_for(more):
                    table.rebuild(more)
                else:
                    self._evict_for_room(more)
            if table.arena.room > table.limit_bytes() and table.is_over_limit:
                self.make_room(table, 0)

    def tidy(self) -> None:
        """Between batches, keep the table within its limit, and write some changes early."""
        self._expel_oversized()
        self.keep_within_limit()
        table = self.table
        added, self._tidied = table.used - self._tidied, table.used
        is_filling = table.has_been_full or table.size_in_bytes > table.limit_bytes() // 2
        is_large = table.used > 16 * table.slice_size()
        if added > 0 and is_filling and is_large and not self.store.tables.is_frozen:
            # So that little is left to write when it is full. In a timed table a removal must
            # not come after the newer entry with its key, so the oldest changes always go first.
            reached = self.flush(added, 0 if table.is_timed else self._written_until)
            self._written_until = reached

    def _expel_oversized(self) -> None:
        """Leave long collections to the interpreter, which adds to them without rewriting them."""
        table = self.table
        self._scanned_bytes = min(self._scanned_bytes, table.arena.used)
        grown = table.arena.used - self._scanned_bytes
        if grown > max(_LEAST_SCAN_BYTES, table.used * table.stride // 4):
            self._scanned_bytes = table.arena.used
            for field, (first, _) in zip(
                self.layout.fields, fields.placed_fields(table), strict=True
            ):
                if field.form in ("list", "map", "timeline"):
                    word = first + (3 if field.form == "map" else 1)
                    self._oversized += map(self._unit_of, table.keys_above(word, 2 * MAX_ITEMS))
        if self._oversized:
            self._disk.settle()
            self.flush()
            units, self._oversized = self._oversized, []
            self._lack(units)
            for unit in units:
                if (entry := self.index.locate(unit)) and self.index.is_live(entry):
                    self._drop(entry)

    def _unit_of(self, key: Any) -> Any:
        return key

    def _drop(self, entry: int) -> None:
        """Give up a unit that has been written."""
        self.index.release(entry)


class Misfit(Exception):
    """State that the typed tables cannot hold. The argument has samples of it."""

"""Memory for compiled code. Python objects own all of it, and compiled code never asks for more."""

import ctypes
import mmap
import os
import resource
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from headrace._engine.native.backend.ir import WORD, c_address
from headrace._engine.native.backend.primitives import PADDING

_SIZE, _ADDRESS = ctypes.c_size_t, ctypes.c_void_p
_malloc = ctypes.PYFUNCTYPE(_ADDRESS, _SIZE)(c_address("PyMem_RawMalloc"))
_calloc = ctypes.PYFUNCTYPE(_ADDRESS, _SIZE, _SIZE)(c_address("PyMem_RawCalloc"))
_free = ctypes.PYFUNCTYPE(None, _ADDRESS)(c_address("PyMem_RawFree"))
# Unlike ctypes.memmove it keeps the GIL, which another thread could take for milliseconds.
move = ctypes.PYFUNCTYPE(_ADDRESS, _ADDRESS, _ADDRESS, _SIZE)(c_address("memmove"))
_ANY_WORDS = ctypes.c_int64 * (1 << 40)
_HUGE_PAGE = 2 << 20
_STRICT_OVERCOMMIT = "2"

TOP, LIMIT, BASE = range(3)
"""The words of an arena's header."""


class Region:
    """Bytes at a fixed address, followed by padding."""

    __slots__ = ("address", "size")

    def __init__(self, size: int, zeroed: bool = False) -> None:
        self.size = size
        self.address: int = _calloc(size + PADDING, 1) if zeroed else _malloc(size + PADDING)
        if not self.address:
            raise MemoryError(f"the native tier cannot get {size:,} bytes")

    @staticmethod
    def copy_of(source: bytes | int, size: int) -> "Region":
        region = Region(size)
        move(region.address, source, size)
        return region

    def view(self) -> memoryview:
        """Return a view of the bytes and their padding, which keeps them alive."""
        cells = _chars(self.size + PADDING).from_address(self.address)
        cells.owner = self
        return memoryview(cells).cast("B")

    def __del__(self, free: Any = _free) -> None:
        free(self.address)


@lru_cache
def _chars(size: int) -> Any:
    return ctypes.c_char * size


class _HugeRegion(Region):
    __slots__ = ("_pages",)

    def __init__(self, size: int) -> None:
        pages = -(-(size + PADDING) // _HUGE_PAGE)
        self._pages = mmap.mmap(-1, pages * _HUGE_PAGE, mmap.MAP_PRIVATE)
        with suppress(OSError):  # the kernel may have no such pages
            self._pages.madvise(mmap.MADV_HUGEPAGE)
        self.size, self.address = size, address_of(self._pages)

    def __del__(self, free: Any = None) -> None:
        pass


def scattered(size: int) -> Region:
    """Zeroed memory of which much will be used, in any order. Huge pages are quicker for that."""
    is_huge = size >= _HUGE_PAGE // 4 and hasattr(mmap, "MADV_HUGEPAGE")
    return _HugeRegion(size) if is_huge else Region(size, zeroed=True)


@cache
def spare_addresses() -> int:
    """How large a region may be that is mostly never used. It is 0 where addresses are rationed."""
    limits = resource.RLIMIT_AS, resource.RLIMIT_DATA
    if any(resource.getrlimit(each)[0] != resource.RLIM_INFINITY for each in limits):
        return 0
    with suppress(OSError):
        if Path("/proc/sys/vm/overcommit_memory").read_text().strip() != _STRICT_OVERCOMMIT:
            return min(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 8, 1 << 30)
    return 0


def address_of(buffer: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


class Words:
    """A few words that Python and compiled code both use, as `values` and at `address`."""

    __slots__ = ("_region", "address", "values")

    def __init__(self, initial: Sequence[int]) -> None:
        self._region = Region(len(initial) * WORD)
        self.address = self._region.address
        self.values = words_at(self.address)
        self.values[: len(initial)] = initial


def words_at(address: int) -> Any:
    return _ANY_WORDS.from_address(address)


class Arena:
    """Memory that is handed out from one end, and taken back all at once."""

    def __init__(self, size: int) -> None:
        self._header = Words([0, 0, 0])
        self.address = self._header.address
        self.renew(size)

    def renew(self, size: int, new_region: Callable[[int], Region] = Region) -> None:
        """Move to new memory. Whoever holds the old `region` may go on reading it."""
        self.region = new_region(size)
        start = self.region.address
        self._header.values[:3] = start, start + size, start

    def reset(self) -> None:
        self._header.values[TOP] = self.region.address

    def limit_to(self, size: int) -> None:
        self._header.values[LIMIT] = self.region.address + min(size, self.region.size)

    @property
    def room(self) -> int:
        """Used or not."""
        limit: int = self._header.values[LIMIT]
        return limit - self.region.address

    @property
    def used(self) -> int:
        top: int = self._header.values[TOP]
        return top - self.region.address

    def contents(self) -> bytes:
        return ctypes.string_at(self.region.address, self.used)

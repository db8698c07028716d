"""What routines can do beyond arithmetic. `lowering` replaces each call with instructions.

None of these checks a bound. Every buffer ends with `PADDING` spare bytes, so a routine may read a
word or a vector that starts inside a string and ends past it, as long as it ignores the excess.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

PADDING = 64
VECTOR = 64
SHORT_VECTOR = 32
INLINE: set[Callable[..., Any]] = set()


def inline(routine: F) -> F:
    """Copy the routine into its callers. All others are compiled once for the process."""
    INLINE.add(routine)
    return routine


def _only_compiled() -> NoReturn:
    raise NotImplementedError("a routine of the native library cannot be interpreted")


def load(address: int, index: int) -> int:
    """Word number `index` from the address, which need not be aligned."""
    _only_compiled()


def store(address: int, index: int, word: int) -> None:
    _only_compiled()


def load_half(address: int, index: int) -> int:
    """An item of an array of unsigned 32-bit numbers."""
    _only_compiled()


def store_half(address: int, index: int, number: int) -> None:
    _only_compiled()


def byte(address: int) -> int:
    _only_compiled()


def set_byte(address: int, number: int) -> None:
    _only_compiled()


def copy(target: int, source: int, size: int) -> None:
    """The ranges may overlap."""
    _only_compiled()


def fill(target: int, number: int, size: int) -> None:
    _only_compiled()


def stack(words: int) -> int:
    """The address of a constant number of words, which last until the routine returns."""
    _only_compiled()


def prefetch(address: int) -> None:
    _only_compiled()


def bytes_equal(address: int, number: int) -> int:
    """A bit for each of the next `VECTOR` bytes, set if it is this number."""
    _only_compiled()


def bytes_below(address: int, number: int) -> int:
    """Likewise, for those that are smaller as signed numbers. So bytes past ASCII are below 0."""
    _only_compiled()


def short_bytes_equal(address: int, number: int) -> int:
    """As `bytes_equal`, for `SHORT_VECTOR` bytes. That is quicker where most texts are short."""
    _only_compiled()


def short_bytes_under(address: int, number: int) -> int:
    """Likewise, for those that are smaller as unsigned numbers."""
    _only_compiled()


def lowest_bit(mask: int) -> int:
    _only_compiled()


def count_bits(mask: int) -> int:
    _only_compiled()


def is_below(left: int, right: int) -> bool:
    """Whether `left < right`, with both taken as unsigned numbers."""
    _only_compiled()


def as_float(bits: int) -> float:
    _only_compiled()


def as_bits(number: float) -> int:
    _only_compiled()


def floor(number: float) -> float:
    _only_compiled()


def rint(number: float) -> float:
    """The nearest whole number, the even one of two."""
    _only_compiled()


def single(number: float) -> float:
    """Rounded to 32 bits."""
    _only_compiled()


def fma(left: float, right: float, addend: float) -> float:
    _only_compiled()


def c_word(name: str, *arguments: float) -> int:
    """Call a C function that returns a pointer, a 64-bit number or nothing."""
    _only_compiled()


def c_int(name: str, *arguments: float) -> int:
    _only_compiled()


def call_word(function: int, *arguments: int) -> int:
    """As `c_word`, for the C function at an address."""
    _only_compiled()


def call_int(function: int, *arguments: int) -> int:
    _only_compiled()


def c_float(name: str, *arguments: float) -> float:
    _only_compiled()

"""Where in its input a record came from, for error reports.

A source may say which line, offset or item each of its records is: that is the record's *number*.
The supervisor gives each split an id. The two together make one 64-bit integer, the record's
*origin*, which travels with the record and with all that is made of it. Consecutive records have
consecutive origins, so what a source reads at once mostly needs no more than a `range`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from headrace._engine.core.parsing import Packed

NO_ORIGIN = 0
"""Stands for the origin of what a timer or a window emits. The ids of splits start at 1."""

_NUMBER_BITS = 40
_MAX_NUMBER = (1 << _NUMBER_BITS) - 1
_MAX_SPLIT_ID = (1 << 63 - _NUMBER_BITS) - 1


class _NumberedList(list[Any]):
    numbers: Sequence[int]


def numbered(records: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
    """Attach an ascending number, such as a line number, to each record that a source yields.

    An error's report passes the number to `Source.describe_origin`.
    """
    result = records if isinstance(records, Packed) else _NumberedList(records)
    result.numbers = numbers
    return result


def numbers_of(records: Sequence[Any]) -> Sequence[int] | None:
    """What `numbered` has attached to these records, if anything."""
    return getattr(records, "numbers", None)


def numbers_from(first: int, count: int, skipped: Iterable[int | None] = ()) -> Sequence[int]:
    """The numbers of `count` records that follow each other, but for the `skipped` numbers."""
    if not (gaps := set(skipped)):
        return range(first, first + count)
    return [n for n in range(first, first + count + len(gaps)) if n not in gaps][:count]


def origins_of(split_id: int, records: Sequence[Any]) -> Sequence[int]:
    """The origins of records that a source has read from one split."""
    if split_id > _MAX_SPLIT_ID:
        return [NO_ORIGIN] * len(records)
    base, numbers = split_id << _NUMBER_BITS, numbers_of(records)
    if not numbers or len(numbers) != len(records) or numbers[-1] > _MAX_NUMBER:
        # A negative origin names only the split.
        return range(1 - base - len(records), 1 - base)
    if isinstance(numbers, range):
        return range(base + numbers.start, base + numbers.stop)
    return [base + number for number in numbers]


def split_and_number(origin: int) -> tuple[int, int | None]:
    """The id of an origin's split, and the record's number if the source gave it one."""
    return abs(origin) >> _NUMBER_BITS, origin & _MAX_NUMBER if origin > 0 else None

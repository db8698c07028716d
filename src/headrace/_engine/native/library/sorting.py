"""A stable merge sort of ranks, which are sort keys that have been made into rows of words.

Ranks are compared word by word, as signed numbers. `strings` has a bit for each word that is the
address of a string instead, whose size is the next word. The sort moves only the ranks' addresses.
"""

from headrace._engine.native.backend.primitives import copy, inline, load, store
from headrace._engine.native.library.text import order

_RUN = 8
"""So many are sorted by insertion, before any are merged."""


@inline
def _compare(left: int, right: int, width: int, strings: int) -> int:
    n = 0
    while n < width:
        one, other = load(left, n), load(right, n)
        if strings >> n & 1:
            n += 1
            one, other = order(one, load(left, n), other, load(right, n)), 0
        if one != other:
            return -1 if one < other else 1
        n += 1
    return 0


def _insert_each(first: int, end: int, width: int, strings: int, direction: int) -> None:
    following = first + 8
    while following < end:
        rank, at = load(following, 0), following
        while at > first and _compare(load(at, -1), rank, width, strings) == direction:
            store(at, 0, load(at, -1))
            at -= 8
        store(at, 0, rank)
        following += 8


def _merge(
    first: int, middle: int, end: int, spare: int, width: int, strings: int, direction: int
) -> None:
    if _compare(load(middle, -1), load(middle, 0), width, strings) != direction:
        return
    spare_end = spare + middle - first
    copy(spare, first, middle - first)
    while spare < spare_end and middle < end:
        if _compare(load(spare, 0), load(middle, 0), width, strings) == direction:
            store(first, 0, load(middle, 0))
            middle += 8
        else:
            store(first, 0, load(spare, 0))
            spare += 8
        first += 8
    copy(first, spare, spare_end - spare)


def sort(ranks: int, count: int, width: int, strings: int, direction: int, out: int) -> None:
    """Write the ranks' addresses in rising order, or with a `direction` of -1 in falling order.

    `out` has room for twice the count, and its second half is used on the way.
    """
    end, length = out + 8 * count, 8 * _RUN
    for n in range(count):
        store(out, n, ranks + 8 * width * n)
    for n in range((count + _RUN - 1) // _RUN):
        first = out + n * length
        _insert_each(first, min(first + length, end), width, strings, direction)
    while length < end - out:
        first = out
        while first + length < end:
            _merge(
                first, first + length, min(first + 2 * length, end), end, width, strings, direction
            )
            first += 2 * length
        length *= 2


def has_ties(addresses: int, count: int, width: int, strings: int) -> bool:
    for n in range(count - 1):
        if _compare(load(addresses, n), load(addresses, n + 1), width, strings) == 0:
            return True
    return False

"""Sets of small numbers, with a bit for each. A bitmap's size is a whole number of words."""

from headrace._engine.native.backend.primitives import count_bits, inline, load, lowest_bit, store


@inline
def has(bitmap: int, number: int) -> bool:
    return load(bitmap, number >> 6) >> (number & 63) & 1 != 0


@inline
def add(bitmap: int, number: int) -> None:
    store(bitmap, number >> 6, load(bitmap, number >> 6) | 1 << (number & 63))


@inline
def discard(bitmap: int, number: int) -> None:
    store(bitmap, number >> 6, load(bitmap, number >> 6) & (-1 ^ 1 << (number & 63)))


@inline
def next_from(bitmap: int, number: int, stop: int) -> int:
    """The first member from `number` on, or at least `stop` if there is none before that."""
    while number < stop:
        rest = load(bitmap, number >> 6) >> (number & 63)
        if rest:
            return number + lowest_bit(rest)
        number = (number | 63) + 1
    return number


def count(bitmap: int, words: int) -> int:
    members = 0
    for n in range(words):
        members += count_bits(load(bitmap, n))
    return members


def move_some(source: int, target: int, words: int, wanted: int) -> int:
    """Remove the members of `target` from `source`, and then move about `wanted` more over.

    Returns how many are left in `source`.
    """
    left = 0
    for n in range(words):
        members = load(source, n) & (-1 ^ load(target, n))
        if wanted > 0:
            store(target, n, load(target, n) | members)
            wanted, members = wanted - count_bits(members), 0
        store(source, n, members)
        left += count_bits(members)
    return left

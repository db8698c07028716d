"""Functions of the standard library, written in the Python that compiles.

Each is compiled in place of the real one, and is never run. It must do what CPython's does, step
for step where that shows: a heap's order, for one, depends on which items are compared and moved.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from headrace._engine.native.compiler import calls
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import Known, Mismatch, Value

F = TypeVar("F", bound=Callable[..., Any])

_MAX_COMPARED_ITEMS = 256


def _compile(recipe: Any, takes_list: bool, c: Compiler, /, *given: Value, **named: Value) -> Value:
    if takes_list and not (given and c.class_of(given[0]) is list):
        raise Mismatch(f"gives {recipe.__name__.lstrip('_')} something other than a list")
    # A comparison that raises is a side exit, since it leaves a list half changed.
    with c.inside(c.frame, () if takes_list else None):
        return calls.call(c, Known(recipe), list(given), named)


def in_place_of(real: Any, takes_list: bool = False) -> Callable[[F], F]:
    def register(recipe: F) -> F:
        function(real)(partial(_compile, recipe, takes_list))
        return recipe

    return register


# Heaps


def _sift_up(heap: list[Any], item: Any, top: int, place: int) -> None:
    """Put the item at this place, or as far above it as it belongs."""
    while place > top and item < heap[(place - 1) >> 1]:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = item


def _sift_down(heap: list[Any], item: Any, top: int) -> None:
    """The gap goes all the way down along the smaller children, and the item rises from there."""
    place = top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    _sift_up(heap, item, top, place)


@in_place_of(heapq.heappush, takes_list=True)
def _heappush(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _sift_up(heap, item, 0, len(heap) - 1)


@in_place_of(heapq.heapreplace, takes_list=True)
def _heapreplace(heap: list[Any], item: Any, /) -> Any:
    least = heap[0]
    _sift_down(heap, item, 0)
    return least


@in_place_of(heapq.heappop, takes_list=True)
def _heappop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@in_place_of(heapq.heappushpop, takes_list=True)
def _heappushpop(heap: list[Any], item: Any, /) -> Any:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@in_place_of(heapq.heapify, takes_list=True)
def _heapify(heap: list[Any], /) -> None:
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sift_down(heap, heap[place], place)


# Sorted lists


def bisected(items: list[Any], item: Any, is_left: bool) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < item if is_left else not item < items[middle]:
            low = middle + 1
        else:
            high = middle
    return low


@in_place_of(bisect.insort_left, takes_list=True)
def _insort_left(items: list[Any], item: Any, /) -> None:
    items.insert(bisected(items, item, True), item)


@in_place_of(bisect.insort_right, takes_list=True)
def _insort_right(items: list[Any], item: Any, /) -> None:
    items.insert(bisected(items, item, False), item)


def ranks_of(keys: list[Any]) -> list[int]:
    """Numbers that sort as the keys do, for keys that have a `<` of their own.

    It compares each pair. If the answers are those of an order, every stable sort gives Python's
    result. If not, or if there are many keys, the `raise` leaves the call to the interpreter.
    """
    if len(keys) > _MAX_COMPARED_ITEMS:
        raise NotImplementedError from None
    places = range(len(keys))
    is_less = [n != m and bool(keys[n] < keys[m]) for m in places for n in places]
    ranks = [sum(is_less[m * len(keys) : (m + 1) * len(keys)]) for m in places]
    for m in places:
        for n in places:
            if is_less[m * len(keys) + n] != (ranks[n] < ranks[m]):
                raise NotImplementedError from None
    return ranks


# Iterators


@in_place_of(itertools.chain.from_iterable)
def _chain_from(iterables: Iterable[Iterable[Any]], /) -> Iterator[Any]:
    for each in iterables:
        yield from each


@in_place_of(itertools.chain)
def _chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return _chain_from(iterables)


@in_place_of(itertools.pairwise)
def _pairwise(items: Iterable[Any], /) -> Iterator[Any]:
    return _pairs(iter(items))


def _pairs(items: Iterator[Any]) -> Iterator[Any]:
    before: list[Any] = []
    for item in items:
        if before:
            yield before[0], item
        before = [item]

"""`collections.deque`, as a struct of a list and its `maxlen`.

Taking an item from either end only moves a bound of the list. The items must be values that cannot
change, which spares the compiler a level in all that it knows about shared objects.
"""

from collections import deque
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.compiler import attributes, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import ATTRIBUTES, function, method
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NO_ITEMS,
    NONE,
    ZERO,
    Consumer,
    Items,
    NotCompilable,
    Scalar,
    Value,
)


def parts(c: Compiler, queue: Value) -> tuple[Value, ...]:
    if not isinstance(contents := c.view(queue), Items):
        raise NotCompilable("uses a deque that outlives the call")
    return contents.items


def each_item(c: Compiler, queue: Value, use: Consumer) -> None:
    items = parts(c, queue)[0]

    def one_round(item: Value) -> None:
        before = c.view(items)
        use(item)
        if c.view(items) != before:
            raise NotCompilable("changes a deque while it goes through it")

    iteration.iterate(c, items, one_round)


@function(deque)
def _deque(c: Compiler, iterable: Value = NO_ITEMS, maxlen: Value = NONE) -> Value:
    if maxlen != NONE:
        c.require(c.b.test("sge", c.words(maxlen, int)[0], 0), ValueError)
    items = c.new_object(Scalar(types.list_of(types.NEVER), (0, 0, 0)))
    _extend(c, queue := c.a_struct(types.DEQUE, [items, maxlen]), iterable)
    return queue


def _add(is_left: bool, c: Compiler, queue: Value, item: Value, /) -> None:
    items, maxlen = parts(c, c.narrowed(queue))
    if not types.is_unchanging(c.type_of(item)):
        raise NotCompilable("puts a mutable object in a deque")
    if is_left:
        c.call(attributes.load(c, items, "insert"), ZERO, item)
    else:
        lists.append(c, items, item)

    def trim(most: Value) -> None:
        if most != NONE:
            is_over = c.b.test("sgt", lists.length(c, items), c.whole(most))
            c.choose(is_over, lambda: _take(not is_left, c, queue) and None, lambda: None)

    c.split(maxlen, trim)


def _take(is_left: bool, c: Compiler, queue: Value, /) -> Value:
    return c.call(attributes.load(c, parts(c, queue)[0], "pop"), ZERO if is_left else MINUS_ONE)


@method("extend", deque)
def _extend(c: Compiler, queue: Value, items: Value, /) -> None:
    iteration.iterate(c, items, partial(_add, False, c, queue))


@method("clear", deque)
def _clear(c: Compiler, queue: Value, /) -> None:
    items = parts(c, queue)[0]
    c.mutate(items, Scalar(lists.as_memory(c, items).type_, (0, 0, 0)))


for _side, _is_left in ("", False), ("left", True):
    method(f"append{_side}", deque, takes_choices=True)(partial(_add, _is_left))
    method(f"pop{_side}", deque)(partial(_take, _is_left))
ATTRIBUTES[deque, "maxlen"] = lambda c, queue: parts(c, queue)[1]

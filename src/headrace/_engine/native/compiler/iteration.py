"""Compiles going through an iterable, for `for` loops, unpacking and the builtins.

Compiled code has no iterator objects, because items are pushed and not pulled. `iterate` takes a
*consumer*, a function that writes the code for one item, and calls it wherever an item arises. A
struct or a short constant range is unrolled, so each item keeps its own type. A list in memory, a
string or a longer range becomes a loop, and a `Lazy` value writes its own code.

- A consumer may be called any number of times: for each unrolled item, each `yield`, and each pass
  over a loop. To stop early, it puts its path aside and joins it afterwards, as `any_item` does.
- An iterator cannot be resumed, so going through one a second time is a side exit.
- A loop over a list reads its length in each round, as Python does. If a list that is being
  unrolled changes its length, the call takes a side exit.
- `gathered` takes all items at once, where Python might have stopped earlier. So an error on the
  way is a side exit, and never goes to an `except` clause.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import look_up
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.compiler import (
    comparison,
    constants,
    deques,
    dicts,
    lists,
    sets,
    special,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import (
    NONE,
    Consumer,
    Items,
    Known,
    Lazy,
    Local,
    NotCompilable,
    Ref,
    Scalar,
    Unusable,
    Value,
)
from headrace._engine.native.library import text

_MAX_UNROLLED_RANGE = 8
_SEQUENCES = tuple, list, Row
_SEQUENCE_METHODS = "__iter__", "__len__", "__getitem__", "__contains__", "__reversed__"


def is_sequence(cls: type) -> bool:
    """Whether the class is a sequence whose methods all work on its items as they are stored."""
    if cls in _SEQUENCES:
        return True
    owners = (look_up(cls.__mro__, name)[1] for name in _SEQUENCE_METHODS)
    return types.is_named_tuple(cls) and all(each in (tuple, object) for each in owners)


def for_later(c: Compiler, items: Value) -> Value:
    """Do now what Python does when it makes an iterator, for items that are only used later.

    That is to copy a state's items, to call `__iter__`, or to fail if the value has no items.
    """
    if copy := c.engine_method(items, "__iter__"):
        return copy() or NONE
    if not special.provider(c, items, "__iter__"):
        c.give_up("goes through something that has no items")
    return _own_iterator(c, items) or items


def _own_iterator(c: Compiler, items: Value) -> Value | None:
    iterator = special.call(c, items, "__iter__")
    if iterator and not is_iterator(c, iterator):
        raise NotCompilable(
            f"goes through a {c.name_of(items)}, whose __iter__ returns no built-in one"
        )
    return iterator


def is_iterator(c: Compiler, value: Value) -> bool:
    return isinstance(c.view(value), Lazy) and hasattr(c.class_of(value), "__next__")


def iterate(c: Compiler, iterable: Value, consumer: Consumer) -> None:
    c.split(iterable, lambda each: _iterate(c, each, consumer))


def _iterate(c: Compiler, iterable: Value, consumer: Consumer) -> None:
    cls, contents = c.class_of(iterable), c.view(iterable)
    if isinstance(contents, Lazy):
        if isinstance(iterable, Ref):
            c.env.places[iterable.number] = Unusable("goes through an iterator twice")
        contents.run(consumer)
    elif isinstance(contents, Local) and issubclass(cls, tuple) and cls is not time.struct_time:
        iterate(c, contents.contents, consumer)
    elif items := c.engine_method(iterable, "__iter__"):
        iterate(c, items() or NONE, consumer)
    elif iterator := _own_iterator(c, iterable):
        iterate(c, iterator, consumer)
    elif cls in types.DICTS:
        dicts.each_entry(c, iterable, lambda key, _: consumer(key))
    elif cls is deque:
        deques.each_item(c, iterable, consumer)
    elif cls in (set, frozenset):
        sets.in_pythons_order(c, iterable, consumer)
    elif isinstance(contents, Items) and special.provider(c, iterable, "__iter__") in _SEQUENCES:
        for index in range(len(contents.items)):
            consumer(_same_length(c, iterable, contents).items[index])
        _same_length(c, iterable, contents)
    elif isinstance(contents, Scalar) and cls is list:
        _through_list(c, iterable, consumer)
    elif cls in (str, bytes):
        _through_string(c, iterable, cls, consumer)
    elif isinstance(contents, Known) and type(numbers := contents.thing) is range:
        if len(numbers[: _MAX_UNROLLED_RANGE + 1]) <= _MAX_UNROLLED_RANGE:
            for number in numbers:
                consumer(Known(number))
        else:
            start, stop, step = (
                c.whole(Known(n)) for n in (numbers.start, numbers.stop, numbers.step)
            )
            count(c, start, stop, step, lambda index: consumer(c.an_int(index)))
    elif isinstance(contents, Known) and cls in (list, tuple):
        iterate(c, constants.in_memory(c, contents.thing), consumer)
    elif cls in (type(None), int, float, bool):
        c.fail(TypeError)
    else:
        raise NotCompilable(f"goes through a {cls.__name__}")


def _same_length(c: Compiler, sequence: Value, before: Items) -> Items:
    now = c.view(sequence)
    if not isinstance(now, Items) or len(now.items) != len(before.items):
        raise NotCompilable("changes a list while it goes through it")
    return now


def repeat_while(
    c: Compiler, first: Word, goes_on: Callable[[Word], Flag], step: Callable[[Word], Word]
) -> None:
    """Write the loop `at = first; while goes_on(at): at = step(at)`, whose body may fork."""
    counter, ended = c.temporary(Scalar(types.INT, (first,))), list[Edge]()

    def one_round() -> None:
        at = c.whole(c.env.places[counter])
        yes, no = c.fork(goes_on(at))
        ended.extend(no)
        c.join(yes)
        following = step(at)
        c.env.places[counter] = Scalar(types.INT, (following,))

    c.loop(one_round)
    c.join(ended)
    del c.env.places[counter]


def count(c: Compiler, start: Word, stop: Word, step: Word, body: Callable[[Word], object]) -> None:
    """Write `for at in range(start, stop, step): body(at)`. The counter cannot wrap around."""
    b = c.b

    def goes_on(at: Word) -> Flag:
        if isinstance(step, int):
            return b.test("slt" if step > 0 else "sgt", at, stop)
        is_rising = b.test("sgt", step, 0)
        return b.test("slt", b.select(is_rising, at, stop), b.select(is_rising, stop, at))

    def one_round(at: Word) -> Word:
        body(at)
        return b.intrinsic("i64", "sadd.sat.i64", ("i64", at), ("i64", step))

    repeat_while(c, start, goes_on, one_round)


def _through_list(c: Compiler, items: Value, consumer: Consumer) -> None:
    def one_round(index: Word) -> Word:
        consumer(lists.item(c, items, index))
        return c.b.op("add", index, 1)

    if lists.in_memory(c, items)[2] is not types.NEVER:
        repeat_while(c, 0, lambda at: c.b.test("slt", at, lists.in_memory(c, items)[1]), one_round)


def _through_string(c: Compiler, string: Value, cls: type, consumer: Consumer) -> None:
    start, size = c.string(string, cls)
    end = c.b.add(start, size)

    def one_round(at: Word) -> Word:
        step = c.b.call(text.character_size, at) if cls is str else 1
        consumer(c.a_string(at, step) if cls is str else c.an_int(c.b.load_byte(at)))
        return c.b.op("add", at, step)

    repeat_while(c, start, lambda at: c.b.test("slt", at, end), one_round)


def any_item(c: Compiler, iterable: Value, condition: Callable[[Value], Value]) -> Value:
    """Write a loop that ends with True at the first item that meets the condition, else False."""
    found: list[Edge] = []

    def look(item: Value) -> None:
        yes, no = comparison.truth(c, condition(item))
        found.extend(edge._replace(value=Known(True)) for edge in yes)
        c.join([edge._replace(value=Known(False)) for edge in no])

    ended = c.attempt(lambda: iterate(c, iterable, look))
    return c.join(found + [edge._replace(value=Known(False)) for edge in ended])


def gathered(c: Compiler, iterable: Value) -> Value:
    """Collect all items, as `Items` or as a list in memory. The value must not be a choice."""
    if is_sequence(c.class_of(iterable)) and not isinstance(c.view(iterable), Known):
        contents = c.view(iterable)
        return contents.contents if isinstance(contents, Local) else contents
    # Python might stop before an item that raises, so no `except` may rely on these.
    with c.inside(c.frame, ()):
        return c.view(c.call(Known(list), iterable))


def fixed_items(c: Compiler, iterable: Value, likely: int | None = None) -> Sequence[Value]:
    """Return a value for each item. If their number varies, all but `likely` take a side exit."""
    if isinstance(contents := gathered(c, iterable), Items):
        return contents.items
    if likely is None:
        raise NotCompilable("spreads out a list whose length varies")
    c.expect(c.b.test("eq", lists.length(c, contents), likely), "spreads out too few or too many")
    return [lists.item(c, contents, index) for index in range(likely)]


def unpack(c: Compiler, value: Value, targets: int, star: int | None) -> Sequence[Value]:
    def write(each: Value) -> Value:
        if c.class_of(each) is type(None):
            c.fail(TypeError)
        is_lazy = isinstance(c.view(each), Lazy) or special.method(c, each, "__iter__")
        with c.without_python():  # which might be done for more items than Python would take
            contents = gathered(c, each)
        length = lists.length(c, contents)
        if star is None:
            if is_lazy:  # Python would have stopped at the first item too many
                c.expect(c.b.test("sle", length, targets), "has too many items to unpack")
            c.require(c.b.test("eq", length, targets), ValueError)
            return Items(types.TUPLE, tuple(lists.item(c, contents, n) for n in range(targets)))
        after = targets - star - 1
        if isinstance(length, int) and length < targets - 1:
            c.fail(ValueError)
        c.require(c.b.test("sge", length, targets - 1), ValueError)
        stop = c.b.add(length, -after)
        items = [lists.item(c, contents, n) for n in range(star)]
        items.append(c.new_object(lists.part(c, contents, star, stop)))
        items += [lists.item(c, contents, c.b.add(stop, n)) for n in range(after)]
        return Items(types.TUPLE, tuple(items))

    result = c.split(value, write)
    assert isinstance(result, Items)
    return result.items

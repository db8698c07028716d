"""Lists. One whose length the compiler knows is a struct, and any other lies in the arena.

A list in memory may share it with a record or with state, so items are never overwritten. Only
room past the end, which no other list can see, is filled in place.
"""

from collections.abc import Callable
from functools import partial

from headrace._engine.core.row import Row, RowKind
from headrace._engine.native import types
from headrace._engine.native.backend.ir import TRUE, WORD, Word
from headrace._engine.native.compiler import borrowing, iteration, special
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.layout import MAX_CONSTANT_ITEMS
from headrace._engine.native.compiler.paths import Home
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NO_ITEMS,
    NONE,
    ZERO,
    Items,
    Known,
    Local,
    NotCompilable,
    Ref,
    Scalar,
    Unusable,
    Value,
)
from headrace._engine.native.types import INT, Type

_MAX_SHORT_TUPLE = 5


def length(c: Compiler, sequence: Value) -> Word:
    contents = c.view(sequence)
    if isinstance(contents, Known):
        raise NotCompilable(f"uses a large {c.name_of(contents)}")
    return len(contents.items) if isinstance(contents, Items) else in_memory(c, contents)[1]


def as_memory(c: Compiler, sequence: Value, also: Type = types.NEVER) -> Scalar:
    """Lay the sequence out as a list in memory, with items wide enough for `also` too."""
    contents = c.view(sequence)
    if isinstance(contents, Local) and contents.cls is tuple:
        contents = contents.contents
    if isinstance(contents, Items):
        contents = Items(types.LIST, contents.items)
    type_ = types.list_of(types.join(types.item_type(c.type_of(contents)), also))
    words = c.flatten(contents, type_)
    if isinstance(contents, Scalar) and contents.type_ is not type_:
        words[2] = 0
    return Scalar(type_, tuple(words))


def in_memory(c: Compiler, sequence: Value) -> tuple[Word, Word, Type]:
    """The items' address, their number and their type."""
    contents = as_memory(c, sequence)
    return contents.words[0], contents.words[1], types.item_type(contents.type_)


def item(c: Compiler, sequence: Value, index: Word) -> Value:
    """The index is in range."""
    contents = c.view(sequence)
    if isinstance(contents, Items) and isinstance(index, int):
        return contents.items[index]
    start, _, type_ = in_memory(c, contents)
    if not isinstance(contents, Scalar):
        return c.item_at(start, index, type_)
    address = c.b.add(start, c.b.mul(index, type_.width * WORD))
    return borrowing.borrowed(
        c, c.narrowed(sequence), index, address, type_, partial(_write_back, c)
    )


def _write_back(c: Compiler, home: Home) -> None:
    old = as_memory(c, home.container, c.type_of(home.value))
    words = c.flatten(home.value, types.item_type(old.type_), sources := list[int]())
    borrowing.take_in(c, home, sources)
    c.mutate(home.container, _with_item(c, old, home.at, words), moves_items=False)


def _with_item(c: Compiler, old: Scalar, index: Word, words: list[Word]) -> Scalar:
    type_, (start, count, _) = types.item_type(old.type_), old.words
    c.overhead.copy_list(start, count, type_)
    address = _moved(c, start, count, count, type_)
    c.b.store_all(c.b.add(address, c.b.mul(index, type_.width * WORD)), words)
    return Scalar(old.type_, (address, count, 0))


def part(c: Compiler, sequence: Value, start: Word, stop: Word, is_moved: bool = False) -> Value:
    """The contents of a new list. The bounds are in range and in order.

    `is_moved` says that they take the place of the old contents, and so share no item with them.
    """
    contents = c.view(sequence)
    if isinstance(contents, Items) and isinstance(start, int) and isinstance(stop, int):
        return Items(types.LIST, contents.items[start:stop])
    first, _, type_ = in_memory(c, contents)
    if not (types.is_unchanging(type_) or (is_moved and isinstance(contents, Scalar))):
        c.copies_items = True
        c.note_shared(is_listed=True)
    address = c.b.add(first, c.b.mul(start, type_.width * WORD))
    return Scalar(types.list_of(type_), (address, c.b.sub(stop, start), 0))


def position(c: Compiler, index: Value, size: Word) -> Word:
    """Counted from the start. Raises IndexError as Python does."""
    b, word = c.b, c.whole(index)
    if isinstance(word, int) and isinstance(size, int):
        if not -size <= word < size:
            c.fail(IndexError)
        return word % size
    if not isinstance(word, int) or word < 0:
        word = b.op("add", word, b.select(b.test("slt", word, 0), size, 0))
    c.require(b.test("ult", word, size), IndexError)
    return word


def _moved(c: Compiler, start: Word, count: Word, room: Word, type_: Type) -> Word:
    address = c.allocate(c.b.mul(room, type_.width * WORD))
    size = c.b.mul(count, type_.width * WORD)
    c.b.call_c("i64", "memmove", ("i64", address), ("i64", start), ("i64", size))
    return address


def replace(c: Compiler, target: Value, index: Value, value: Value) -> None:
    contents, at = c.view(target), position(c, index, length(c, target))
    if isinstance(contents, Items) and isinstance(at, int):
        c.mutate(
            target, Items(contents.kind, (*contents.items[:at], value, *contents.items[at + 1 :]))
        )
        return
    if c.class_of(target) is not list:
        raise NotCompilable("assigns a field whose number varies")

    def put(new: Value) -> None:
        old = as_memory(c, target, c.type_of(new))
        words = c.flatten_into_memory(new, types.item_type(old.type_))
        c.mutate(target, _with_item(c, old, at, words))

    home = c.homes.get(value.number) if isinstance(value := c.narrowed(value), Ref) else None
    if home and home.at == at:
        borrowing.put(c, target, at, value, put)
    else:
        put(value)


@method("append", list, takes_choices=True)
def append(c: Compiler, target: Value, value: Value, /) -> None:
    b, contents = c.b, c.view(target)
    if not isinstance(target, Ref) or (
        isinstance(contents, Items) and len(contents.items) < MAX_CONSTANT_ITEMS
    ):
        c.mutate(target, Items(types.LIST, (*getattr(contents, "items", ()), value)))
        return
    old = as_memory(c, target, c.type_of(value))
    type_, (start, count, room) = types.item_type(old.type_), old.words

    def grown() -> Value:
        # CPython too copies a list that has filled its room, but not one that is only shared.
        c.overhead.copy_list(start, b.select(b.test("eq", room, 0), count, 0), type_)
        more = b.add(b.mul(count, 2), 12)
        return _pair(_moved(c, start, count, more, type_), more)

    def in_scratch() -> Value:
        place = c.choose(b.test("slt", count, room), lambda: _pair(start, room), grown)
        first = c.flatten(place, types.tuple_of(INT, INT))[0]
        b.store_all(b.add(first, b.mul(count, type_.width * WORD)), words)
        return place

    words = c.flatten_into_memory(value, type_)
    place = c.append_in_state(old, words, in_scratch)
    address, new_room = c.flatten(place, types.tuple_of(INT, INT))
    c.mutate(target, Scalar(old.type_, (address, b.op("add", count, 1), new_room)))


def _pair(first: Word, second: Word) -> Value:
    return Items(types.TUPLE, (Scalar(INT, (first,)), Scalar(INT, (second,))))


@method("extend", list)
def extend(c: Compiler, target: Value, items: Value, /) -> None:
    c.split(items, lambda each: special.refuse(c, each, "__len__", "__length_hint__"))
    source = copied(c, items) if c.narrowed(items) == target else items
    iteration.iterate(c, source, lambda each: append(c, target, each))


@function(list)
@method("copy", list)
def copied(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    if iteration.is_sequence(c.class_of(items)) and not isinstance(c.view(items), Known):
        return c.new_object(part(c, items, 0, length(c, items)))
    result = c.a_list(())
    extend(c, result, items)
    return result


@function(tuple)
def _tuple(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    """A list whose length varies gives a `Local` tuple, or one of each length if it is short."""
    if isinstance(contents := iteration.gathered(c, items), Items):
        return Items(types.TUPLE, contents.items)
    count = length(c, contents)

    def of_length(size: int) -> Value:
        def exact() -> Value:
            return Items(types.TUPLE, tuple(item(c, contents, n) for n in range(size)))

        is_it = c.b.test("eq", count, size) if size else TRUE
        return c.choose(is_it, exact, lambda: of_length(size - 1))

    if c.upper_bounds.get(count, _MAX_SHORT_TUPLE + 1) <= _MAX_SHORT_TUPLE:
        return of_length(c.upper_bounds[count])
    return Local(tuple, part(c, contents, 0, count))


@function(tuple.__new__)
def _new_tuple(c: Compiler, cls: Value, items: Value, /) -> Value:
    kind = c.known(cls, type)
    values = tuple(iteration.fixed_items(c, items, len(getattr(kind, "_fields", ())) or None))
    if kind is not tuple and not (types.is_named_tuple(kind) and len(kind._fields) == len(values)):
        raise NotCompilable(f"makes a {kind.__name__}")
    return Items(types.Kind(kind, getattr(kind, "_fields", None)), values)


@function(Row, takes_choices=True)
def _row(c: Compiler, /, *fields: Value, **named: Value) -> Value:
    if fields and named:
        c.fail(ValueError)
    return c.a_struct(types.Kind(Row, tuple(named) or None), fields or named.values())


def _row_contents(c: Compiler, row: Value) -> Items:
    if isinstance(row, Known) or not isinstance(contents := c.view(row), Items):
        raise NotCompilable("uses the kind of a constant Row")
    return contents


@method("get_row_kind", Row)
def _get_row_kind(c: Compiler, row: Value, /) -> Value:
    return Known(_row_contents(c, row).kind.row_kind)


@method("set_row_kind", Row)
def _set_row_kind(c: Compiler, row: Value, /, row_kind: Value) -> None:
    """The kind is part of the row's type, and paths cannot join if one object has several types.

    So the variables that hold the row get a new object, and any other way to the old one is lost.
    """
    old = _row_contents(c, row)
    new = Items(old.kind._replace(row_kind=c.known(row_kind, RowKind)), old.items)
    assert isinstance(row, Ref)
    if new == old:
        return
    c.mutate(row, new)
    names = [place for place, value in c.env.places.items() if value == row]
    holders = (value for value in c.env.places.values() if value != row)
    if row.number not in c.homes and not any(row.number in c.objects_in(each) for each in holders):
        c.env.places |= dict.fromkeys(names, c.new_object(new))
        c.env.places[row.number] = Unusable("reads a Row whose kind has changed")


@function(Row.of_kind, takes_choices=True)
def _of_kind(c: Compiler, row_kind: Value, /, *fields: Value, **named: Value) -> Value:
    def write(each: Value) -> Value:
        plain = _row_contents(c, _row(c, *fields, **named))
        return c.a_struct(plain.kind._replace(row_kind=c.known(each, RowKind)), plain.items)

    return c.split(row_kind, write)


@method("as_dict", Row)
def _as_dict(c: Compiler, row: Value, /) -> Value:
    contents = c.view(row)
    if not isinstance(contents, Items) or contents.kind.names is None:
        c.fail(TypeError)
    return c.a_struct(types.Kind(dict, contents.kind.names), contents.items)


@method("_asdict", tuple)
def _named_as_dict(c: Compiler, record: Value, /) -> Value:
    return _as_dict(c, record)


@method("_replace", tuple, takes_choices=True)
def _replaced(c: Compiler, record: Value, /, **changes: Value) -> Value:
    contents = c.view(record)
    if not isinstance(contents, Items) or changes.keys() - set(contents.kind.names or ()):
        raise NotCompilable("replaces a field that is not there")
    fields = zip(contents.kind.names or (), contents.items, strict=True)
    return Items(contents.kind, tuple(changes.get(name, old) for name, old in fields))


@method("pop", list)
def _pop(c: Compiler, target: Value, index: Value = MINUS_ONE, /) -> Value:
    size = length(c, target)
    at, contents = position(c, index, size), c.view(target)
    taken = item(c, target, at)
    if isinstance(contents, Items) and isinstance(at, int):
        c.mutate(target, Items(types.LIST, contents.items[:at] + contents.items[at + 1 :]))
    elif index in (ZERO, MINUS_ONE):
        c.mutate(target, part(c, target, *((1, size) if index == ZERO else (0, at)), is_moved=True))
    else:
        cut_out(c, target, at)
    return taken


def _splice(c: Compiler, target: Value, start: Word, stop: Word, *new: Value) -> None:
    """Put the new items in the place of those from `start` to `stop`."""
    result = c.new_object(part(c, target, 0, start))
    extend(c, result, Items(types.TUPLE, new))
    extend(c, result, part(c, target, stop, length(c, target)))
    c.mutate(target, c.view(result))


def replace_slice(c: Compiler, target: Value, lower: Value, upper: Value, new: Value) -> None:
    """Compile `target[lower:upper] = new`."""
    if c.class_of(target) is not list:
        raise NotCompilable(f"changes a slice of a {c.name_of(target)}")
    added = copied(c, new)
    start, stop = bounds(c, lower, upper, length(c, target))
    result = c.new_object(part(c, target, 0, start))
    extend(c, result, added)
    extend(c, result, part(c, target, stop, length(c, target)))
    c.mutate(target, c.view(result))


def bounds(c: Compiler, lower: Value, upper: Value, size: Word) -> tuple[Word, Word]:
    first = 0 if lower == NONE else clamped(c, lower, 0, size)
    return first, size if upper == NONE else clamped(c, upper, first, size)


def cut_out(c: Compiler, target: Value, index: Word) -> None:
    _splice(c, target, index, c.b.add(index, 1))


@method("remove", list)
def _remove(c: Compiler, target: Value, wanted: Value, /) -> None:
    cut_out(c, target, c.whole(_index(c, target, wanted)))


@method("insert", list)
def _insert(c: Compiler, target: Value, index: Value, value: Value, /) -> None:
    at = c.whole(index) if index == ZERO else clamped(c, index, 0, length(c, target))
    _splice(c, target, at, at, value)


def clamped(c: Compiler, bound: Value, least: Word, size: Word) -> Word:
    """Turn a slice's bound into an index from `least` to `size`, as Python does."""
    b, word = c.b, c.whole(bound)
    word = b.op("add", word, b.select(b.test("slt", word, 0), size, 0))
    word = b.intrinsic("i64", "smax.i64", ("i64", word), ("i64", least))
    return b.intrinsic("i64", "smin.i64", ("i64", word), ("i64", size))


def repeated(c: Compiler, sequence: Value, times: Value) -> Value:
    contents, count = c.view(sequence), c.whole(times)
    if isinstance(contents, Items) and isinstance(count, int) and count <= MAX_CONSTANT_ITEMS:
        return c.a_struct(contents.kind, contents.items * count)
    if c.class_of(sequence) is tuple:
        raise NotCompilable("makes a tuple whose length varies")
    if not types.is_unchanging(types.item_type(c.type_of(sequence))):
        raise NotCompilable("puts one mutable object in many places")
    result = c.a_list(())
    iteration.count(c, 0, count, 1, lambda _: extend(c, result, sequence))
    return result


@method("clear", list)
def _clear(c: Compiler, target: Value, /) -> None:
    c.mutate(target, Items(types.LIST, ()))


def reordered(
    c: Compiler, items: Value, reorder: Callable[..., object], *more: Value, by: Value | None = None
) -> Value:
    """A new list, which a Python function makes of the same items. It compares those of `by`."""
    source = copied(c, items)
    type_ = types.list_of(in_memory(c, source)[2])
    # Floats alone are only ever ordered, but within tuples they are first tested for equality.
    compared = types.item_type(c.type_of(by)) if by else types.NEVER
    is_flat = all(isinstance(each, types.Atom) for each in types.alternatives(compared))
    ask = c.ask_python if is_flat else c.compare_in_python
    return ask(reorder, [source, *more], type_, moved=int(by is not items))


@method("reverse", list)
def _reverse(c: Compiler, target: Value, /) -> None:
    c.mutate(target, c.view(copied(c, c.call(Known(reversed), target))))


@method("index", list, tuple)
def _index(c: Compiler, items: Value, wanted: Value, /) -> Value:
    return c.compare_in_python(lambda values, value: values.index(value), [items, wanted], INT)


@method("count", list, tuple)
def _count(c: Compiler, items: Value, wanted: Value, /) -> Value:
    return c.compare_in_python(lambda values, value: values.count(value), [items, wanted], INT)

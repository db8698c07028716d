"""Indexing and slicing."""

import re
from collections import Counter
from enum import EnumType
from itertools import islice

from headrace._engine.core.row import Row
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import attributes, dicts, iteration, lists, mappings, special
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NONE,
    Items,
    Known,
    Local,
    NotCompilable,
    Value,
)
from headrace._engine.native.library import characters, text

_SAMPLED_ITEMS = 1000


def load(c: Compiler, container: Value, index: Value) -> Value:
    return c.split_all([container, index], lambda whole, key: _load(c, whole, key))


def _as_tuple(value: Value) -> Value:
    """A library's own kind of tuple is indexed and sliced like a plain one."""
    is_special = isinstance(value, Local) and issubclass(value.cls, tuple)
    return value.contents if is_special and isinstance(value.contents, Items) else value  # type: ignore[attr-defined]


def _field(c: Compiler, row: Value, index: Value) -> Value:
    """A Row takes a field's name for its number."""
    contents = c.view(row)
    if (
        c.class_of(row) is not Row
        or c.class_of(index) is not str
        or not isinstance(contents, Items)
    ):
        return index
    if (name := c.known(index)) not in (names := contents.kind.names or ()):
        c.give_up("names a field that the Row lacks")
    return Known(names.index(name))


def _load(c: Compiler, container: Value, index: Value) -> Value:
    if get := c.engine_method(container, "__getitem__"):
        return get(index) or NONE
    if isinstance(index, Known) and type(part := index.thing) is slice:
        return load_slice(c, container, *map(Known, (part.start, part.stop, part.step)))
    container = _as_tuple(container)
    if item := special.call(c, container, "__getitem__", index):
        return item
    cls = c.class_of(container := special.plain(c, container, "__getitem__"))
    if cls in types.DICTS and mappings.is_listed(c, container):
        return mappings.load(c, container, index)
    if cls is dict:
        return dicts.present_or(c, dicts.find(c, container, index), lambda: dicts.lack(c, index))
    if cls is EnumType:
        return dicts.member(c, vars(c.known(container))["_member_map_"], index)
    if cls is re.Match:
        return c.call(attributes.load(c, container, "group"), index)
    if cls is bytes:
        start, size = c.string(container, bytes)
        return c.an_int(c.b.load_byte(c.b.add(start, lists.position(c, index, size))))
    if cls is str:
        start, size = c.string(container)
        count = c.characters(start, size)
        at = c.b.add(start, _offset(c, start, size, count, lists.position(c, index, count)))
        return c.a_string(at, c.b.call(text.character_size, at))
    if cls in (type(None), int, float, bool):
        c.fail(TypeError)
    if not iteration.is_sequence(cls):
        raise NotCompilable(f"indexes a {cls.__name__}")
    if isinstance(c.view(container), Known):
        c.assumptions.private(constant := c.known(container))
        type_ = types.join_all(dict.fromkeys(map(types.type_of, islice(constant, _SAMPLED_ITEMS))))
        with c.overhead.copying_constant(c.arena, type_):
            return dicts.read_only(c, c.ask_python(constant.__getitem__, [index], type_))
    at = lists.position(c, _field(c, container, index), lists.length(c, container))
    return lists.item(c, container, at)


def _offset(c: Compiler, start: Word, size: Word, count: Word, index: Word) -> Word:
    if index == 0:
        return 0
    is_ascii = c.b.test("eq", size, count)
    c.overhead.walk_text(start, c.b.select(is_ascii, 0, index))
    found = c.choose(
        is_ascii, lambda: c.an_int(index), lambda: c.an_int(c.b.call(text.offset_of, start, index))
    )
    return c.whole(found)


def store(
    c: Compiler, container: Value, index: Value, value: Value, is_there: bool = False
) -> None:
    def write(whole: Value, key: Value) -> None:
        cls = c.class_of(whole)
        if put := c.engine_method(whole, "__setitem__"):
            put(key, value)
        elif special.call(c, whole, "__setitem__", key, value):
            pass
        elif isinstance(whole, Known):
            raise NotCompilable(f"changes a {cls.__name__} that outlives the call")
        elif cls in types.DICTS:
            dicts.store(c, whole, key, value, is_there)
        elif cls in (list, Row):
            lists.replace(c, whole, _field(c, whole, key), value)
        else:
            raise NotCompilable(f"assigns an item of a {cls.__name__}")

    c.split_all([container, index], write)


def delete(c: Compiler, container: Value, index: Value) -> None:
    def write(whole: Value) -> None:
        if remove := c.engine_method(whole, "__delitem__"):
            remove(index)
        elif c.class_of(whole) is Counter:
            mappings.discard(c, whole, index)
        elif c.class_of(whole) in (*types.DICTS, list):
            c.call(attributes.load(c, whole, "pop"), index)
        elif not special.call(c, whole, "__delitem__", index):
            raise NotCompilable(f"deletes from a {c.name_of(whole)}")

    c.split(container, write)


def load_slice(c: Compiler, container: Value, lower: Value, upper: Value, step: Value) -> Value:
    return c.split_all([container, lower, upper, step], lambda *values: _load_slice(c, *values))


def _load_slice(c: Compiler, container: Value, lower: Value, upper: Value, step: Value) -> Value:
    container = _as_tuple(container)
    b, cls, contents, bounds = c.b, c.class_of(container), c.view(container), (lower, upper, step)
    if cls not in (str, bytes) and not iteration.is_sequence(cls):
        raise NotCompilable(f"slices a {c.name_of(container)}")
    if isinstance(contents, Items) and all(isinstance(each, Known) for each in bounds):
        window = slice(*(c.known(each, int, type(None)) for each in bounds))
        if window.step == 0:
            c.fail(ValueError)
        return c.a_struct(
            types.TUPLE if issubclass(cls, tuple) else types.LIST, contents.items[window]
        )
    if issubclass(cls, tuple):
        raise NotCompilable("slices a tuple at places that vary")
    if bounds == (NONE, NONE, MINUS_ONE) and cls is str:
        start, size = c.string(container)
        b.call(characters.reverse, start, size, out := c.allocate(size))
        return c.a_string(out, size)
    if bounds == (NONE, NONE, MINUS_ONE) and cls is list:
        return lists.copied(c, c.call(Known(reversed), lists.copied(c, container)))
    if step != NONE:
        if cls in (str, bytes):
            return c.ask_python(_sliced, [container, *bounds], types.ATOMS[cls])
        return lists.reordered(c, container, _sliced, *bounds)
    if cls not in (str, bytes):
        result = lists.part(
            c, container, *lists.bounds(c, lower, upper, lists.length(c, container))
        )
        if isinstance(upper, Known) and upper != NONE and c.known(upper, int, bool) >= 0:
            c.upper_bounds[lists.length(c, result)] = c.known(upper)
        return c.new_object(result)
    start, size = c.string(container, cls)
    count = c.characters(start, size) if cls is str else size
    first, last = lists.bounds(c, lower, upper, count)
    if cls is str:
        first = _offset(c, start, size, count, first)
        last = size if upper == NONE else _offset(c, start, size, count, last)
    return c.a_string(b.add(start, first), b.sub(last, first), cls)


def _sliced(sequence: str, *bounds: int) -> str:
    return sequence[slice(*bounds)]

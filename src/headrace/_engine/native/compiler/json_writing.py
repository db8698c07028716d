"""`json.dumps`, as code that is written for the type of its argument.

It works in two steps, because nothing may allocate while a `TextWriter` is open. The first rebuilds
the parts of the value that are not plain JSON yet: it calls `default`, and sorts keys that vary.
Most values skip it. The second goes through the value's words and writes the text. There, fixed
keys, brackets, separators and indentation are all constants.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, TRUE, WORD, Flag, Word
from headrace._engine.native.compiler import arithmetic, dicts, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.text_writer import TextWriter
from headrace._engine.native.compiler.values import (
    NO,
    NONE,
    NOTHING,
    YES,
    Items,
    Known,
    NotCompilable,
    Value,
)
from headrace._engine.native.library import json_writing, numbers
from headrace._engine.native.library.numbers import NUMBER_BYTES
from headrace._engine.native.types import BOOL, FLOAT, INT, MISSING, STR, ListOf, Only, Struct, Type

_MAX_DEPTH = 16


@function(json.dumps, takes_choices=True)
def dumped(
    c: Compiler,
    /,
    obj: Value,
    *,
    ensure_ascii: Value = YES,
    check_circular: Value = YES,
    allow_nan: Value = YES,
    indent: Value = NONE,
    separators: Value = NONE,
    default: Value = NONE,
    sort_keys: Value = NO,
    skipkeys: Value = NO,
) -> Value:
    """A native value holds no cycle, and a key that `skipkeys` is for ends the path."""
    switches = ensure_ascii, allow_nan, sort_keys, check_circular, skipkeys
    is_ascii, allows_nan, sorts, *_ = (bool(c.known(each, bool, int)) for each in switches)
    margin = c.known(indent, int, str, type(None))
    between = [", " if margin is None else ",", ": "]
    if separators != NONE:
        between = [c.known(each, str) for each in iteration.unpack(c, separators, 2, None)]
    with c.without_python():  # since `default` is not called in Python's order
        value = _Preparation(c, default, sorts).prepared(obj, 0)
    words = c.flatten(value, type_ := c.type_of(value))
    encoder = _Encoder(c, is_ascii, allows_nan, sorts, margin, *between)
    encoder.write(type_, words, 0)
    return encoder.out.finish()


def _is_scalar(type_: Type) -> bool:
    if isinstance(type_, Only):
        return type_.value is None or issubclass(type_.cls, (str, int, float))
    return type_ in (STR, INT, FLOAT, BOOL)


def _is_array(cls: type) -> bool:
    return issubclass(cls, (list, tuple)) and iteration.is_sequence(cls)


class _Preparation:
    def __init__(self, c: Compiler, default: Value, sorts: bool) -> None:
        self._c, self._default, self._sorts = c, default, sorts

    def _is_ready(self, type_: Type) -> bool:
        if isinstance(type_, types.Union):
            return all(map(self._is_ready, type_.alternatives))
        if isinstance(type_, Struct):
            is_known = type_.cls is dict or _is_array(type_.cls)
            return is_known and all(map(self._is_ready, type_.items))
        if not isinstance(type_, ListOf):
            return type_ is MISSING or _is_scalar(type_)
        if type_.cls is list:
            return self._is_ready(type_.item)
        return type_.cls in types.DICTS and not self._sorts and self._is_ready(type_.item)

    def prepared(self, value: Value, depth: int) -> Value:
        c = self._c
        if self._is_ready(c.type_of(value)):
            return value
        if depth > _MAX_DEPTH:
            raise NotCompilable("gives json.dumps a default that never comes to an end")
        return c.split(value, partial(self._rebuilt, depth + 1))

    def _rebuilt(self, depth: int, value: Value) -> Value:
        c = self._c
        cls, contents = c.class_of(value), c.view(value)
        if value == NOTHING or self._is_ready(c.type_of(value)):
            return value
        if isinstance(contents, Items) and (cls is dict or _is_array(cls)):
            kind = contents.kind if cls is dict else types.TUPLE
            return c.a_struct(kind, [self.prepared(each, depth) for each in contents.items])
        if cls is list:
            items = c.a_list(())
            iteration.iterate(c, value, lambda v: lists.append(c, items, self.prepared(v, depth)))
            return items
        if cls in types.DICTS:
            return self._with_varying_keys(value, depth)
        if self._default == NONE or issubclass(cls, tuple):
            c.give_up(f"gives json.dumps a {cls.__name__}")
        return self.prepared(c.call(self._default, value), depth)

    def _with_varying_keys(self, mapping: Value, depth: int) -> Value:
        c, keys = self._c, self._c.call(Known(sorted if self._sorts else list), mapping)
        result = dicts.empty(c)

        def add(key: Value) -> None:
            item = dicts.present_or(c, dicts.find(c, mapping, key), lambda: c.fail(KeyError))
            dicts.store(c, result, key, self.prepared(item, depth))

        iteration.iterate(c, keys, add)
        return result


def _parts(parts: Sequence[Type], words: Sequence[Word]) -> Iterator[tuple[Type, list[Word]]]:
    remaining = iter(words)
    return ((each, list(islice(remaining, each.width))) for each in parts)


class _Encoder:
    def __init__(
        self,
        c: Compiler,
        is_ascii: bool,
        allows_nan: bool,
        sorts: bool,
        margin: int | str | None,
        comma: str,
        colon: str,
    ) -> None:
        self._c, self._b, self.out = c, c.b, TextWriter(c)
        self._is_ascii, self._allows_nan, self._sorts = is_ascii, allows_nan, sorts
        self._margin = " " * margin if isinstance(margin, int) else margin
        self._comma, self._colon = comma, colon

    def _constant(self, thing: Any) -> None:
        try:
            options = {"ensure_ascii": self._is_ascii, "allow_nan": self._allows_nan}
            self.out.constant(json.dumps(thing, **options))  # type: ignore[arg-type]
        except ValueError:
            raise NotCompilable("gives json.dumps a float that is not finite") from None

    def _new_line(self, depth: int) -> str:
        return "" if self._margin is None else "\n" + self._margin * depth

    def _alternatives(self, type_: Type, words: Sequence[Word]) -> Iterator[tuple[Type, Any]]:
        """What the loop's body writes for an alternative is written only if the value is one."""
        if not isinstance(type_, types.Union):
            yield type_, words
            return
        for tag, (each, own) in enumerate(_parts(type_.alternatives, words[1:])):
            if each is not MISSING:
                with self.out.only_if(self._b.test("eq", words[0], tag)):
                    yield each, own

    def write(self, type_: Type, words: Sequence[Word], depth: int) -> None:
        for each, own in self._alternatives(type_, words):
            if isinstance(each, Struct):
                self._write_struct(each, own, depth)
            elif isinstance(each, ListOf):
                self._write_list(each, own, depth)
            else:
                self._write_scalar(each, own)

    def _write_scalar(self, type_: Type, words: Sequence[Word]) -> None:
        b, out = self._b, self.out
        if isinstance(type_, Only):
            self._constant(type_.value)
        elif type_ is STR:
            room = b.add(b.mul(words[1], json_writing.BYTES_PER_BYTE), 2)
            out.written(json_writing.write_string, room, *words, TRUE if self._is_ascii else FALSE)
        elif type_ is INT:
            out.written(numbers.write_int, NUMBER_BYTES, words[0])
        elif type_ is BOOL:
            for number in range(2):
                with out.only_if(b.test("eq", words[0], number)):
                    self._constant(bool(number))
        else:
            self._write_float(b.real(words[0]))

    def _write_float(self, real: str) -> None:
        c, b, out = self._c, self._b, self.out
        is_finite = arithmetic.is_finite(c, real)
        if not self._allows_nan:
            c.expect(is_finite, "gives json.dumps a float that is not finite")
        with out.only_if(is_finite):
            size = out.written(numbers.write_float, NUMBER_BYTES, real)
            with c.harmless():
                c.expect(b.test("ne", size, 0), "runs out of memory")
        with out.only_if(b.negate(is_finite)):
            for relation, text in ("uno", "NaN"), ("ogt", "Infinity"), ("olt", "-Infinity"):
                with out.only_if(b.value(f"fcmp {relation} double {real}, 0.0")):
                    out.constant(text)

    def _begin_item(self, has_items: Flag, depth: int) -> None:
        with self.out.only_if(has_items):
            self.out.constant(self._comma)
        self.out.constant(self._new_line(depth + 1))

    def _close(self, bracket: str, has_items: Flag, depth: int) -> None:
        with self.out.only_if(FALSE if self._margin is None else has_items):
            self.out.constant(self._new_line(depth))
        self.out.constant(bracket)

    def _write_struct(self, type_: Struct, words: Sequence[Word], depth: int) -> None:
        b, out, is_dict = self._b, self.out, type_.cls is dict
        names = type_.kind.names if is_dict else [""] * len(type_.items)
        fields = list(zip(names or (), _parts(type_.items, words), strict=True))
        if self._sorts:
            fields.sort(key=lambda field: field[0])
        out.constant("{" if is_dict else "[")
        has_items = FALSE
        for name, (item, own) in fields:
            if item is MISSING:
                continue
            is_there = TRUE
            if MISSING in (options := types.alternatives(item)):
                is_there = b.negate(b.test("eq", own[0], options.index(MISSING)))
            with out.only_if(is_there):
                self._begin_item(has_items, depth)
                if is_dict:
                    self._constant(name)
                    out.constant(self._colon)
                self.write(item, own, depth + 1)
            has_items = b.either(has_items, is_there)
        self._close("}" if is_dict else "]", has_items, depth)

    def _write_list(self, type_: ListOf, words: Sequence[Word], depth: int) -> None:
        b, item, (start, count, _) = self._b, type_.item, words

        def write_item(index: Word) -> None:
            own = b.load_all(b.add(start, b.mul(index, item.width * WORD)), item.width)
            self._begin_item(b.test("ne", index, 0), depth)
            if type_.cls is list:
                self.write(item, own, depth + 1)
            elif isinstance(item, Struct):
                key, value = _parts(item.items, own)
                self._write_key(*key)
                self.write(*value, depth + 1)

        self.out.constant("[" if type_.cls is list else "{")
        self.out.repeat(count, write_item)
        self._close("]" if type_.cls is list else "}", b.test("ne", count, 0), depth)

    def _write_key(self, type_: Type, words: Sequence[Word]) -> None:
        for each, own in self._alternatives(type_, words):
            if not _is_scalar(each):
                raise NotCompilable(f"gives json.dumps a key that is a {each}")
            quote = "" if issubclass(each.cls, str) else '"'  # type: ignore[attr-defined]
            self.out.constant(quote)
            self._write_scalar(each, own)
            self.out.constant(quote)
        self.out.constant(self._colon)

"""The parsers that sources may offer their bytes to.

A parser cuts a block into lines, and a compiled loop reads lines into rows until it meets one that
is not plain. The source's own Python then reads that line, its row is copied into place, and the
loop goes on. Strings point into the block, which the rows keep alive. The layout of a row follows
from the declared type alone, so every field in it may be None.
"""

import ctypes
import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from headrace._engine.core.parsing import NotPlainError, Packed, Parsers, ReadOdd
from headrace._engine.core.row import Row
from headrace._engine.core.sources import Source
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    RowTypeInfo,
    SequenceTypeInfo,
    TypeInformation,
    Types,
)
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Builder
from headrace._engine.native.backend.machine import Program, compiled
from headrace._engine.native.backend.memory import Arena, Region, Words, words_at
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.compiler.json_reading import write_reading
from headrace._engine.native.descriptors import unbox_all
from headrace._engine.native.library import fields, json_rows, records, text
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.types import NoNativeType, Type

Scale = tuple[int, ...]
"""A decimal's precision and scale, or nothing."""

_SCALARS: dict[TypeInformation, tuple[Type, int, int]] = {
    Types.BYTE(): (types.INT, fields.WHOLE, 8),
    Types.SHORT(): (types.INT, fields.WHOLE, 16),
    Types.INT(): (types.INT, fields.WHOLE, 32),
    Types.LONG(): (types.INT, fields.WHOLE, 64),
    Types.BIG_INT(): (types.INT, fields.WHOLE, 64),
    Types.FLOAT(): (types.FLOAT, fields.REAL, 32),
    Types.DOUBLE(): (types.FLOAT, fields.REAL, 64),
    Types.BOOLEAN(): (types.BOOL, fields.TRUTH, 1),
    Types.STRING(): (types.STR, fields.TEXT, 0),
    BYTES: (types.BYTES, fields.TEXT, 0),
    Types.BIG_DEC(): (types.DECIMAL, fields.DECIMAL, 0),
    **dict.fromkeys((Types.SQL_DATE(), LOCAL_DATE), (types.DATE, fields.DATE, 32)),
    **dict.fromkeys((Types.SQL_TIMESTAMP(), LOCAL_DATE_TIME), (types.DATETIME, fields.MOMENT, 64)),
}
_STORED_AS = {fields.REAL: "float64", fields.MOMENT: "timestamp[us]", fields.DECIMAL: "string"}
_LINES = Columns(types.STR)
_MAX_JSON_DEPTH = 32
_DEEPEST_VALUE = 64
"""No document that is read by a type from samples has more levels."""
_ROOM_PER_BYTE = 16
"""For lists and for strings that have escapes. Pages that are never written cost nothing."""
_FEW_ODD_LINES, _LINES_PER_ODD_ONE = 8, 8


def takes_parsers(source: Source) -> bool:
    info, is_offering = (
        source.get_produced_type(),
        type(source).use_parsers is not Source.use_parsers,
    )
    return is_offering and (info is Parsers.JSON_VALUES or parsed_type(info) is not None)


def parsed_type(info: TypeInformation | None) -> Type | None:
    if info == Types.STRING():
        return types.STR
    plan = _plan(info) if isinstance(info, RowTypeInfo) else None
    return plan.columns.value if plan else None


def routines_for(source: Source) -> list[Callable[..., Any]]:
    for_lines = text.count_lines, text.cut_lines, records.is_utf8_block, records.count_up
    return [*for_lines] if takes_parsers(source) else []


class _RowPlan:
    """A row type as `library.fields` describes it. Raises NoNativeType if it cannot."""

    def __init__(self, info: RowTypeInfo, places: Sequence[int], scales: Sequence[Scale]) -> None:
        self._kept: list[object] = []
        self.scalars: set[TypeInformation] = set()
        self.is_flat = all(each in _SCALARS for each in info.get_field_types())
        type_, self.address = self._row(info, places, scales)
        self.columns = Columns(type_)

    def _row(
        self, info: RowTypeInfo, places: Sequence[int] = (), scales: Sequence[Scale] = ()
    ) -> tuple[Type, int]:
        if not (names := info.get_field_names()):
            raise NoNativeType("a row without fields")
        items, blank, words = list[Type](), list[int](), list[int]()
        for n, (name, each) in enumerate(zip(names, info.get_field_types(), strict=True)):
            type_, field = self._field(each, scales[n] if scales else ())
            key = f"{json.dumps(name, ensure_ascii=False)}:"
            words += *field, len(blank) * WORD, places[n] if places else n
            words += *self._text(name), *self._text(key)
            blank += 1 - field[fields.TAG], *[0] * (type_.width - 1)
            items.append(type_)
        address = self._words([self._words(blank), len(blank) * WORD, len(names), *words])
        return types.struct(types.Kind(Row, tuple(names)), items), address

    def _field(self, info: TypeInformation, scale: Scale) -> tuple[Type, list[int]]:
        """Return a field's type, and the words that describe it, up to `INNER`."""
        bits = inner = 0
        if info in _SCALARS:
            present, kind, bits = _SCALARS[info]
            self.scalars.add(info)
        elif isinstance(info, RowTypeInfo):
            kind, (present, inner) = fields.ROW, self._row(info)
        elif isinstance(info, SequenceTypeInfo):
            item, words = self._field(info._element_type, ())
            kind, present, inner = fields.LIST, types.list_of(item), self._words(words)
        else:
            raise NoNativeType(f"a {info}")
        type_ = types.join(types.NONE, present)
        sizes = scale if kind == fields.DECIMAL and scale else (bits, 0)
        return type_, [
            kind,
            types.alternatives(type_).index(present),
            type_.width * WORD,
            *sizes,
            inner,
        ]

    def _words(self, words: list[int]) -> int:
        self._kept.append(kept := Words(words))
        return kept.address

    def _text(self, name: str) -> tuple[int, int]:
        data = name.encode(errors="surrogatepass")
        self._kept.append(kept := Region.copy_of(data, len(data)))
        return kept.address, kept.size


@cache
def _plan(
    info: RowTypeInfo, places: tuple[int, ...] = (), scales: tuple[Scale, ...] = ()
) -> _RowPlan | None:
    try:
        return _RowPlan(info, places, scales)
    except NoNativeType:
        return None


@cache
def _value_reader(type_: Type) -> Callable[..., int]:
    """Compile a reader like `json_rows.read_rows`, for a type that was learnt from samples.

    It is one loop over the lines, which stops at the first that it cannot read and returns how many
    it has read.
    """
    b = Builder("read_values", ["i64"] * 5)
    lines, count, out, stride, arena = b.parameters
    counter, head, stopped = b.variable(), b.new_block(), b.new_block()
    b.set(counter, 0)
    b.jump(head)
    b.block = head
    b.unless(b.test("slt", index := b.get(counter), count), stopped)
    start, size = b.load_all(b.add(lines, b.mul(index, _LINES.stride)), 2)
    row = b.add(out, b.mul(index, stride))
    b.unless(write_reading(b, type_, (start, size), row, arena), stopped)
    b.set(counter, b.add(index, 1))
    b.jump(head)
    b.block = stopped
    b.close(f"ret i64 {b.get(counter)}")
    return Program({b: b.text()}).function(b)


class NativeParsers(Parsers):
    """`sampled` is the type that the source's records have had so far."""

    def __init__(self, sampled: Type | None = None) -> None:
        self._sampled = sampled

    def lines(self, data: bytes) -> Rows | None:
        if not data.endswith(b"\n"):
            return None
        # Routines read past a string's end. So the last lines get a copy with padding, and those
        # lines are the padding of all others, which stay where they are.
        size = data.rfind(b"\n", 0, -PADDING) + 1
        start, last = _address_of(data), Region.copy_of(data[size:], len(data) - size)
        count_lines, cut_lines = compiled(text.count_lines), compiled(text.cut_lines)
        counts = count_lines(start, size), count_lines(last.address, last.size)
        count, oddities = counts[0] // 4 + counts[1] // 4, counts[0] | counts[1]
        is_utf8 = compiled(records.is_utf8_block)
        if oddities & 1 and not (is_utf8(start, size) and is_utf8(last.address, last.size)):
            return None
        lines = Region(count * _LINES.stride)
        cut_lines(start, size, lines.address)
        cut_lines(last.address, last.size, lines.address + counts[0] // 4 * _LINES.stride)
        if oddities & 2 and not compiled(text.drop_returns)(lines.address, count):
            return None
        return Rows(_LINES, lines.address, count, data, last, lines)

    def _rows(
        self,
        data: bytes,
        columns: Columns,
        read_odd: ReadOdd | None,
        run: Callable[..., int],
        *more: Any,
    ) -> Rows | None:
        """`run` takes the lines and the rows, and then `more`, of which the rows keep the last."""
        if not (lines := self.lines(data)):
            return None
        stride, words = columns.stride, words_at(lines.address)
        rows, arena = (
            Region(lines.size * stride),
            Arena(_ROOM_PER_BYTE * len(data) * bool(read_odd)),
        )
        addresses = [getattr(each, "address", each) for each in more]
        line = count = odd = 0
        while True:
            rest = lines.address + line * _LINES.stride, lines.size - line
            taken = run(*rest, rows.address + count * stride, stride, *addresses)
            line, count, odd = line + taken, count + taken, odd + 1
            if line == lines.size:
                return Rows(columns, rows.address, count, rows, lines, arena, more[-1])
            if not read_odd or odd > _FEW_ODD_LINES + line // _LINES_PER_ODD_ONE:
                return None
            start, size = words[text.LINE_WORDS * line : text.LINE_WORDS * line + 2]
            try:
                row = read_odd(line, ctypes.string_at(start, size))
            except NotPlainError:
                return None
            if row is not None:
                out = rows.address + count * stride
                if not unbox_all(columns.value, [row], 0, 1, out, stride, arena)[0]:
                    return None
                count += 1
            line += 1

    def cells(
        self,
        data: bytes,
        row_type: RowTypeInfo,
        separator: str,
        places: Sequence[int],
        width: int,
        null: str | None = None,
        quote: str | None = None,
        read_odd: ReadOdd | None = None,
        decimals: Sequence[Scale] = (),
    ) -> Packed | None:
        plan = _plan(row_type, tuple(places), tuple(decimals))
        if not (plan and plan.is_flat) or BYTES in plan.scalars:
            return None
        if not all(len(each.encode()) == 1 for each in (separator, quote or separator)):
            return None
        if max(places) >= width:
            return None
        null_text = Region.copy_of((null or "").encode(), len((null or "").encode()))
        layout = Words(
            [
                *(ord(separator), width),
                *(null_text.address, -1 if null is None else null_text.size),
                ord(quote) if quote and quote.encode() in data else -1,
            ]
        )
        cells = Region((len(data) + 1) * types.STR.width * WORD)
        run = compiled(records.read_cells)
        return self._rows(data, plan.columns, read_odd, run, plan, layout, cells)

    def json_rows(
        self, data: bytes, row_type: RowTypeInfo, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        if not (plan := _plan(row_type)) or BYTES in plan.scalars:
            return None
        more = plan, min(max_depth, _MAX_JSON_DEPTH), Arena(_ROOM_PER_BYTE * len(data))
        return self._rows(data, plan.columns, read_odd, compiled(json_rows.read_rows), *more)

    def json_values(
        self, data: bytes, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        type_ = self._sampled
        if not type_ or max_depth < _DEEPEST_VALUE or types.NONE in types.alternatives(type_):
            return None
        arena = Arena(_ROOM_PER_BYTE * len(data))
        return self._rows(data, Columns(type_), read_odd, _value_reader(type_), arena)

    def columns(self, batch: Any, row_type: RowTypeInfo) -> Packed | None:
        if not ((plan := _plan(row_type)) and plan.is_flat and len(batch)):
            return None
        stride, texts = plan.columns.stride, []
        rows = Region(len(batch) * stride, zeroed=True)
        infos = row_type.get_field_types()
        for number, (column, info) in enumerate(zip(batch.columns, infos, strict=True)):
            field = plan.address + (fields.PLAN_WORDS + number * fields.FIELD_WORDS) * WORD
            if stored := _STORED_AS.get(_SCALARS[info][1]):
                column = column.cast(stored)
            valid, data, *referred = column.buffers()
            start = 0
            if referred:  # Arrow's buffers have no padding to rely on
                offsets = memoryview(data).cast("B").cast("i")
                first, last = offsets[column.offset], offsets[column.offset + len(column)]
                texts.append(
                    Region.copy_of(
                        referred[0].address + first if last > first else b"", last - first
                    )
                )
                start = texts[-1].address - first
            buffers = valid.address if valid else 0, data.address, start
            place = column.offset, len(column), rows.address, stride
            if not compiled(records.read_column)(field, *buffers, *place):
                return None
        return Rows(plan.columns, rows.address, len(batch), rows, texts)


def _address_of(data: bytes) -> int:
    return ctypes.c_size_t.from_buffer(ctypes.c_char_p(data)).value

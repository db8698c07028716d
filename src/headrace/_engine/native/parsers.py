"""The parsers that sources may offer their bytes to."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from headrace._engine.core.parsing import NotPlainError, Packed, Parsers, ReadOdd
from headrace._engine.core.row import Row
from headrace._engine.core.sources import Source
from headrace._engine.core.typeinfo import BYTES, RowTypeInfo, TypeInformation, Types
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Arena, Region, Words, words_at
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.descriptors import unbox_all
from headrace._engine.native.library import records, text
from headrace._engine.native.library.records import REAL, TEXT, TRUTH, WHOLE
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.types import Type

_FIELDS: dict[TypeInformation, tuple[Type, int, int]] = {
    Types.BYTE(): (types.INT, WHOLE, 8),
    Types.SHORT(): (types.INT, WHOLE, 16),
    Types.INT(): (types.INT, WHOLE, 32),
    Types.LONG(): (types.INT, WHOLE, 64),
    Types.FLOAT(): (types.FLOAT, REAL, 32),
    Types.DOUBLE(): (types.FLOAT, REAL, 64),
    Types.BOOLEAN(): (types.BOOL, TRUTH, 1),
    Types.STRING(): (types.STR, TEXT, 0),
    BYTES: (types.BYTES, TEXT, 0),
}
_LINES = Columns(types.STR)
_MAX_JSON_DEPTH = 32
_MAX_FIELDS = 128
_FEW_ODD_LINES, _LINES_PER_ODD_ONE = 8, 8


def takes_parsers(source: Source) -> bool:
    is_offering = type(source).use_parsers is not Source.use_parsers
    return is_offering and parsed_type(source.get_produced_type()) is not None


def parsed_type(info: TypeInformation | None) -> Type | None:
    if info == Types.STRING():
        return types.STR
    if (
        not isinstance(info, RowTypeInfo)
        or not 0 < len(field_types := info.get_field_types()) <= _MAX_FIELDS
    ):
        return None
    if not all(each in _FIELDS for each in field_types):
        return None
    fields = (types.join(types.NONE, _FIELDS[each][0]) for each in field_types)
    return types.struct(types.Kind(Row, tuple(info.get_field_names())), fields)


def routines_for(info: TypeInformation | None) -> list[Callable[..., Any]]:
    for_lines = text.count_lines, text.cut_lines, records.is_utf8_block, records.count_up
    return [*for_lines] if parsed_type(info) else []


class _RowPlan:
    def __init__(self, info: RowTypeInfo, type_: Type, places: Sequence[int]) -> None:
        self.columns, self.field_types = Columns(type_), info.get_field_types()
        self._names = [
            Region.copy_of(name.encode(), len(name.encode())) for name in info.get_field_names()
        ]
        words, offset = list[int](), 0
        for each, name, place in zip(self.field_types, self._names, places, strict=True):
            field, kind, bits = _FIELDS[each]
            words += kind, bits, offset, place, name.address, name.size
            offset += (1 + field.width) * WORD
        self.words = Words(words)


@cache
def _plan(info: RowTypeInfo, places: tuple[int, ...] | None = None) -> _RowPlan | None:
    type_ = parsed_type(info)
    return _RowPlan(info, type_, places or range(len(info.get_field_types()))) if type_ else None


class NativeParsers(Parsers):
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
        plan: _RowPlan | None,
        read_odd: ReadOdd | None,
        read: Callable[..., Any],
        *more: Any,
    ) -> Rows | None:
        if not plan or BYTES in plan.field_types or not (lines := self.lines(data)):
            return None
        stride, words = plan.columns.stride, words_at(lines.address)
        rows, arena = Region(lines.size * stride), Arena(len(data) if read_odd else 0)
        fields, run = (plan.words.address, len(plan.field_types)), compiled(read)
        addresses = [getattr(each, "address", each) for each in more]
        line = count = odd = 0
        while True:
            rest = lines.address + line * _LINES.stride, lines.size - line
            taken = run(*rest, *fields, rows.address + count * stride, stride, *addresses)
            line, count, odd = line + taken, count + taken, odd + 1
            if line == lines.size:
                return Rows(plan.columns, rows.address, count, rows, lines, arena, more[-1])
            if not read_odd or odd > _FEW_ODD_LINES + line // _LINES_PER_ODD_ONE:
                return None
            start, size = words[text.LINE_WORDS * line : text.LINE_WORDS * line + 2]
            try:
                row = read_odd(line, ctypes.string_at(start, size))
            except NotPlainError:
                return None
            if row is not None:
                out = rows.address + count * stride
                if not unbox_all(plan.columns.value, [row], 0, 1, out, stride, arena)[0]:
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
    ) -> Packed | None:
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
        plan = _plan(row_type, tuple(places))
        return self._rows(data, plan, read_odd, records.read_cells, layout, cells)

    def json_rows(
        self, data: bytes, row_type: RowTypeInfo, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        depth = min(max_depth, _MAX_JSON_DEPTH)
        return self._rows(
            data, _plan(row_type), read_odd, records.read_objects, depth, Arena(len(data))
        )

    def columns(self, batch: Any, row_type: RowTypeInfo) -> Packed | None:
        if not (plan := _plan(row_type)) or not len(batch):
            return None
        stride, texts = plan.columns.stride, []
        rows = Region(len(batch) * stride, zeroed=True)
        for number, (column, info) in enumerate(zip(batch.columns, plan.field_types, strict=True)):
            field = plan.words.address + number * records.FIELD_WORDS * WORD
            if info == Types.FLOAT():
                column = column.cast("float64")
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
            compiled(records.read_column)(
                field, *buffers, column.offset, len(column), rows.address, stride
            )
        return Rows(plan.columns, rows.address, len(batch), rows, texts)


def _address_of(data: bytes) -> int:
    return ctypes.c_size_t.from_buffer(ctypes.c_char_p(data)).value

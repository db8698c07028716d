"""Fits a record to its declared type like `core.conversion`. Unusual records take a side exit."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from headrace._engine.core.conversion import converter
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    ExternalTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace._engine.native import types
from headrace._engine.native.compiler import arithmetic, dicts, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NONE, Items, Known, Value
from headrace._engine.native.library.calendar import NAIVE
from headrace._engine.native.types import Kind, Type

_BITS = {Types.BYTE(): 8, Types.SHORT(): 16, Types.INT(): 32, Types.LONG(): 64, Types.BIG_INT(): 64}
_ATOMS: dict[TypeInformation, Type] = {
    Types.STRING(): types.STR,
    Types.BOOLEAN(): types.BOOL,
    Types.DOUBLE(): types.FLOAT,
    Types.SQL_DATE(): types.DATE,
    LOCAL_DATE: types.DATE,
    LOCAL_DATE_TIME: types.DATETIME,
    Types.BIG_DEC(): types.DECIMAL,
    BYTES: types.BYTES,
}
_OTHER_ATOMS = {Types.FLOAT(): types.FLOAT, Types.SQL_TIMESTAMP(): types.DATETIME}


def declared_type(info: TypeInformation | None) -> Type | None:
    """The type of a usual record of this type, if it has one. A usual record holds no None."""
    while isinstance(info, ExternalTypeInfo):
        info = info._type_info
    if isinstance(info, SequenceTypeInfo):
        return (item := declared_type(info._element_type)) and types.list_of(item)
    if isinstance(info, (TupleTypeInfo, RowTypeInfo)):
        fields = [type_ for each in info.get_field_types() if (type_ := declared_type(each))]
        kind = Kind(Row, tuple(info.get_field_names())) if isinstance(info, RowTypeInfo) else None
        is_whole = len(fields) == len(info.get_field_types())
        return types.struct(kind or types.TUPLE, fields) if is_whole else None
    return {**_ATOMS, **_OTHER_ATOMS, **dict.fromkeys(_BITS, types.INT)}.get(info) if info else None


def fitted(c: Compiler, value: Value, info: TypeInformation | None) -> Value:
    while isinstance(info, ExternalTypeInfo):
        info = info._type_info
    if info is None or (convert := converter(info)) is None:
        return value

    def write(each: Value) -> Value:
        assert info is not None
        if each == NONE:
            return each
        return _fitted(c, each, info) or c.ask_python(convert, [each], c.type_of(each))

    return c.split(value, write)


def _has_plain_fields(c: Compiler, value: Value) -> bool:
    type_ = c.type_of(value)
    assert isinstance(type_, types.Struct)
    return type_.cls is dict or (types.is_plain_class(type_.cls) and not types.has_code(type_))


def _fitted(c: Compiler, value: Value, info: TypeInformation) -> Value | None:
    """None leaves it to Python, whose result must then have the type that the value has."""
    b, cls, contents = c.b, c.class_of(value), c.view(value)
    if info in _ATOMS and _ATOMS[info] is types.ATOMS.get(cls):
        return value
    if info in _BITS and cls in (int, bool):
        word, half = c.whole(value), 2 ** (_BITS[info] - 1)
        if _BITS[info] < 64:
            c.expect(b.test("ult", b.op("add", word, half), 2 * half), f"has too large a {info}")
        return c.an_int(word)
    if info in (Types.DOUBLE(), Types.FLOAT()) and cls in arithmetic.NUMBERS:
        real = c.real(value)
        if info == Types.FLOAT():
            real = b.value(f"fpext float {b.value(f'fptrunc double {real} to float')} to double")
            c.expect(arithmetic.is_finite(c, real), "has a Float that is not finite")
        return c.a_float(real)
    if info == Types.SQL_TIMESTAMP() and c.type_of(value) is types.DATETIME:
        micros, offset = c.words(value, datetime)
        fits = b.both(b.test("eq", offset, NAIVE), b.test("eq", b.op("srem", micros, 1000), 0))
        convert: Any = converter(info)
        return c.choose(fits, lambda: value, lambda: c.ask_python(convert, [value], types.DATETIME))
    if info == Types.BIG_DEC() and cls in (int, float, str):
        return c.call(Known(Decimal), c.call(Known(str), value))
    if info == Types.DOUBLE() and cls is Decimal:
        return c.call(Known(float), value)
    if isinstance(info, SequenceTypeInfo) and cls in (list, tuple):
        result, element = c.a_list(()), info._element_type
        iteration.iterate(c, value, lambda item: lists.append(c, result, fitted(c, item, element)))
        return result
    if not isinstance(info, (TupleTypeInfo, RowTypeInfo)):
        return None
    field_types = info.get_field_types()
    names = tuple(info.get_field_names()) if isinstance(info, RowTypeInfo) else None
    own = contents.kind.names if isinstance(contents, Items) else None
    if names and own and _has_plain_fields(c, value) and set(own) == set(names):
        named = dict(zip(own, contents.items, strict=True))  # type: ignore[attr-defined]
        items = [dicts.present_or(c, named[name], lambda: Known(None)) for name in names]
    elif iteration.is_sequence(cls) and not (names and cls is Row and own not in (None, names)):
        c.expect(
            b.test("eq", lists.length(c, value), len(field_types)), "has a record of another length"
        )
        items = [lists.item(c, value, n) for n in range(len(field_types))]
    else:
        return None
    fields = [fitted(c, item, each) for item, each in zip(items, field_types, strict=True)]
    change = contents.kind.row_kind if isinstance(contents, Items) else RowKind.INSERT
    return c.a_struct(Kind(Row, names, change) if names is not None else types.TUPLE, fields)

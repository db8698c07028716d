"""Fitting a record to its declared type, as `core.conversion` does. Unusual records bail."""

from headrace._engine.core.conversion import converter
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import (
    BYTES,
    ExternalTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace._engine.native import shapes
from headrace._engine.native.compiler import arithmetic, dicts, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NONE, Items, Known, Value
from headrace._engine.native.shapes import Kind, Shape

_BITS = {Types.BYTE(): 8, Types.SHORT(): 16, Types.INT(): 32, Types.LONG(): 64, Types.BIG_INT(): 64}
_ATOMS: dict[TypeInformation, Shape] = {
    Types.STRING(): shapes.STR,
    Types.BOOLEAN(): shapes.BOOL,
    Types.DOUBLE(): shapes.FLOAT,
    Types.SQL_DATE(): shapes.DATE,
    BYTES: shapes.BYTES,
}
_OTHER_ATOMS = {Types.FLOAT(): shapes.FLOAT, Types.SQL_TIMESTAMP(): shapes.DATETIME}


def declared_shape(info: TypeInformation | None) -> Shape | None:
    """The shape of a usual record of this type, if it has one. A usual record holds no None."""
    while isinstance(info, ExternalTypeInfo):
        info = info._type_info
    if isinstance(info, SequenceTypeInfo):
        return (item := declared_shape(info._element_type)) and shapes.list_of(item)
    if isinstance(info, (TupleTypeInfo, RowTypeInfo)):
        fields = [shape for each in info.get_field_types() if (shape := declared_shape(each))]
        kind = Kind(Row, tuple(info.get_field_names())) if isinstance(info, RowTypeInfo) else None
        is_whole = len(fields) == len(info.get_field_types())
        return shapes.struct(kind or shapes.TUPLE, fields) if is_whole else None
    return (
        {**_ATOMS, **_OTHER_ATOMS, **dict.fromkeys(_BITS, shapes.INT)}.get(info) if info else None
    )


def fitted(c: Compiler, value: Value, info: TypeInformation | None) -> Value:
    while isinstance(info, ExternalTypeInfo):
        info = info._type_info
    if info is None or (convert := converter(info)) is None:
        return value

    def write(each: Value) -> Value:
        assert info is not None
        if each == NONE:
            return each
        return _fitted(c, each, info) or c.ask_python(convert, [each], c.shape_of(each))

    return c.split(value, write)


def _has_plain_fields(c: Compiler, value: Value) -> bool:
    shape = c.shape_of(value)
    assert isinstance(shape, shapes.Struct)
    return shape.cls is dict or (shapes.is_plain_class(shape.cls) and not shapes.has_code(shape))


def _fitted(c: Compiler, value: Value, info: TypeInformation) -> Value | None:
    """None leaves it to Python, whose result must then have the shape that the value has."""
    b, cls, contents = c.b, c.class_of(value), c.view(value)
    if info in _ATOMS and _ATOMS[info] is shapes.ATOMS.get(cls):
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
    if isinstance(info, SequenceTypeInfo) and cls in (list, tuple):
        result, element = c.a_list(()), info._element_type
        iteration.iterate(c, value, lambda item: lists.append(c, result, fitted(c, item, element)))
        return result
    if not isinstance(info, (TupleTypeInfo, RowTypeInfo)):
        return None
    types = info.get_field_types()
    names = tuple(info.get_field_names()) if isinstance(info, RowTypeInfo) else None
    own = contents.kind.names if isinstance(contents, Items) else None
    if names and own and _has_plain_fields(c, value) and set(own) == set(names):
        named = dict(zip(own, contents.items, strict=True))  # type: ignore[attr-defined]
        items = [dicts.present_or(c, named[name], lambda: Known(None)) for name in names]
    elif iteration.is_sequence(cls) and not (names and cls is Row and own not in (None, names)):
        c.expect(b.test("eq", lists.length(c, value), len(types)), "has a record of another length")
        items = [lists.item(c, value, n) for n in range(len(types))]
    else:
        return None
    fields = [fitted(c, item, each) for item, each in zip(items, types, strict=True)]
    return c.a_struct(Kind(Row, names) if names is not None else shapes.TUPLE, fields)

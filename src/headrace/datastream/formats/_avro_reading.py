"""Turns the datums of one Avro schema into the values of another, by Avro's schema resolution.

Where the specification is silent, the rule in `_exact` decides: a timestamp keeps its moment and a
decimal its value, whatever unit or scale each schema gives it.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import make_row
from headrace._engine.core.typeinfo import Types
from headrace.datastream.formats._avro_schema import (
    NAMED_KINDS,
    NO_DEFAULT,
    NULL,
    AvroType,
    Field,
)
from headrace.datastream.formats._avro_unions import class_of, in_branch
from headrace.datastream.formats._avro_writing import Change, Chooser
from headrace.datastream.formats._exact import (
    NANO,
    SECOND,
    datetime_at,
    decimal_fitter,
    nearest_single,
    time_at,
    whole,
)
from headrace.datastream.formats._rows import bad_value

_PROMOTIONS: dict[tuple[str, str], Change | None] = {
    ("int", "long"): None,
    ("float", "double"): None,
    **{(kind, "float"): nearest_single for kind in ("int", "long")},
    **{(kind, "double"): float for kind in ("int", "long")},
    ("string", "bytes"): str.encode,
    ("bytes", "string"): bytes.decode,
}
_JSON_CLASSES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    **dict.fromkeys(("int", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (int, float)),
    **dict.fromkeys(("string", "enum", "bytes", "fixed"), (str,)),
    "array": (list,),
    **dict.fromkeys(("map", "record"), (dict,)),
}


class Style(NamedTuple):
    has_rows: bool
    """Whether records are rows, and not dicts."""
    is_in_union: bool = False
    """No type is declared there, so a timestamp has its zone and a uuid is a UUID."""


def reader(written: AvroType, wanted: AvroType, style: Style) -> Change:
    """The function raises ValueError for a datum that cannot be resolved."""
    return _reader(written, wanted, style) or _same


def _same(datum: Any) -> Any:
    return datum


def _failing(problem: str) -> Change:
    def fail(datum: Any) -> Any:
        raise ValueError(problem)

    return fail


def _chained(first: Change | None, then: Change | None) -> Change | None:
    return (lambda datum: then(first(datum))) if first and then else first or then


def _reader(written: AvroType, wanted: AvroType, style: Style) -> Change | None:
    """None if each datum is its own value."""
    if written.kind == "union":
        return _from_union(written, wanted, style)
    if wanted.kind == "union":
        return _into_union(written, wanted, style)
    if not _matches(written, wanted):
        return _failing(f"it was written as {written}")
    if wanted.kind == "record":
        return _record_reader(written, wanted, style)
    if wanted.kind == "enum":
        return _enum_reader(written, wanted)
    if not wanted.parts:
        promote = _PROMOTIONS.get((written.kind, wanted.kind))
        return _chained(promote, _logical_reader(written, wanted, style))
    if not (item := _reader(written.parts[0], wanted.parts[0], style)):
        return None
    if wanted.kind == "array":
        return lambda datums: list(map(item, datums))
    return lambda pairs: dict(zip(pairs, map(item, pairs.values()), strict=True))


def _matches(written: AvroType, wanted: AvroType) -> bool:
    if written.logical and wanted.logical and written.logical.family != wanted.logical.family:
        return False
    if written.kind != wanted.kind:
        return (written.kind, wanted.kind) in _PROMOTIONS
    return written.kind not in NAMED_KINDS or (
        wanted.answers_to(written.name) and written.node.get("size") == wanted.node.get("size")
    )


def _from_union(written: AvroType, wanted: AvroType, style: Style) -> Change | None:
    read_null = _reader(NULL, wanted, style) if written.choices != written.parts else None
    if written.is_choice:
        reads = {f"_{n}": reader(each, wanted, style) for n, each in enumerate(written.parts)}

        def read_branch(datum: dict[str, Any]) -> Any:
            [(key, inner)] = datum.items()
            return reads[key](inner)

        read: Change | None = read_branch
    elif not ((read := _reader(written.choices[0], wanted, style)) or read_null):
        return None
    null, present = read_null or _same, read or _same
    return lambda datum: null(None) if datum is None else present(datum)


def _into_union(written: AvroType, union: AvroType, style: Style) -> Change | None:
    if not (matching := [each for each in union.parts if _matches(written, each)]):
        return _failing(f"it was written as {written}")
    # As in Avro's own library, the same type comes before one that it could be promoted to.
    branch = min(matching, key=lambda each: (each.kind != written.kind, each.name != written.name))
    if not union.is_choice or branch.kind == "null":
        return _reader(written, branch, style)
    return _chained(_reader(written, branch, Style(False, True)), _marker(union, branch))


def _marker(union: AvroType, branch: AvroType) -> Change | None:
    """Makes a value remember its branch, if the value alone would not show it."""
    cls = class_of(branch)
    if [class_of(each) for each in union.choices].count(cls) == 1:
        return None
    if cls is dict:
        return lambda value: in_branch(branch.name, value)
    choose = Chooser(union).choose

    def mark(value: Any) -> Any:
        with suppress(ValueError):
            if choose(value)[0] is branch:
                return value
        return in_branch(branch.name, value)

    return mark


def _enum_reader(written: AvroType, wanted: AvroType) -> Change | None:
    symbols, default = set(wanted.node["symbols"]), wanted.node.get("default")
    if symbols.issuperset(written.node["symbols"]):
        return None
    fail = _failing(f"it is no symbol of {wanted.name}")
    return lambda symbol: symbol if symbol in symbols else default or fail(symbol)


def _logical_reader(written: AvroType, wanted: AvroType, style: Style) -> Change | None:
    """The reader's schema says what the value is, and the writer's in which unit it is stored."""
    if not wanted.logical:
        return None
    family, stored = wanted.logical.family, written.logical or wanted.logical
    unit = stored.unit
    if family == "date":
        return lambda days: datetime_at(days * 86_400 * SECOND).date()
    if family == "time":
        return lambda count: time_at(count * unit)
    if family == "decimal":
        fit, exponent = decimal_fitter(*wanted.logical.sizes), f"e-{stored.sizes[1]}"
        return lambda data: fit(Decimal(f"{int.from_bytes(data, signed=True)}{exponent}"))
    if family == "uuid" and wanted.kind == "fixed":
        return _chained(lambda data: UUID(bytes=data), None if style.is_in_union else str)
    if family == "uuid":
        return UUID if style.is_in_union else None
    if wanted.logical.unit == NANO:
        return lambda count: whole(count * unit, Types.LONG())
    if style.is_in_union and not wanted.logical.is_local:
        return lambda count: datetime_at(count * unit).replace(tzinfo=UTC)
    return lambda count: datetime_at(count * unit)


def _record_reader(written: AvroType, wanted: AvroType, style: Style) -> Change | None:
    names = [field.name for field in wanted.fields]
    stored = {field.name: field.type for field in written.fields}
    sources, changes = [], []
    for place, field in enumerate(wanted.fields):
        aliases = [alias for alias in field.aliases if alias not in names]
        source = next((name for name in (field.name, *aliases) if name in stored), "")
        sources.append(source)
        change = _reader(stored[source], field.type, style) if source else _default(field, style)
        if change:
            changes.append((place, change))
    if not (changes or style.has_rows) and sources == names == list(stored):
        return None
    has_rows = style.has_rows

    def read(datum: dict[str, Any]) -> Any:
        values = list(map(datum.get, sources))
        try:
            for place, change in changes:
                values[place] = change(values[place])
        except BadRecordError:
            raise
        except ValueError as error:
            field = wanted.fields[place]
            raise bad_value("field", field.name, field.type, values[place], error) from None
        return make_row(values, names) if has_rows else dict(zip(names, values, strict=True))

    return read


def _default(field: Field, style: Style) -> Change:
    if field.default is NO_DEFAULT:
        return _failing("the writer's schema lacks it, and it has no default")
    make = default_of(field, style)
    return lambda _: make()


def default_of(field: Field, style: Style) -> Callable[[], Any]:
    """Makes the field's default anew at each call, since records must not share a list."""
    read = reader(field.type, field.type, style)
    return lambda: read(_default_datum(field.type, field.default))


def _default_datum(avro: AvroType, default: Any) -> Any:
    if avro.kind == "union":
        for index, branch in enumerate(avro.parts):
            if type(default) in _JSON_CLASSES[branch.kind]:
                with suppress(ValueError):
                    datum = _default_datum(branch, default)
                    return {f"_{index}": datum} if avro.is_choice and datum is not None else datum
    elif avro.kind in ("float", "double"):
        return nearest_single(default) if avro.kind == "float" else float(default)
    elif type(default) not in _JSON_CLASSES[avro.kind]:
        pass
    elif avro.kind == "record":
        fields = avro.fields
        return {f.name: _default_datum(f.type, default.get(f.name, f.default)) for f in fields}
    elif avro.kind == "array":
        return [_default_datum(avro.parts[0], item) for item in default]
    elif avro.kind == "map":
        return {key: _default_datum(avro.parts[0], item) for key, item in default.items()}
    elif avro.kind != "enum" or default in avro.node["symbols"]:
        return default.encode("latin-1") if avro.kind in ("bytes", "fixed") else default
    raise ValueError(f"its default is no {avro}")

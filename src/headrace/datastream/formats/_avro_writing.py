"""Turns values into the datums of an Avro schema, and encodes them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Context, Decimal
from io import BytesIO
from itertools import pairwise
from typing import Any
from uuid import UUID

from headrace._engine.core.arguments import describe
from headrace._engine.core.conversion import converter
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.core.text import unwritable
from headrace._engine.core.typeinfo import Types
from headrace.datastream.formats._avro_schema import NAMED_KINDS, AvroType, Schema, fastavro
from headrace.datastream.formats._avro_unions import InBranch, class_of
from headrace.datastream.formats._exact import EPOCH, count_of, decimal_fitter, nanos_of, whole
from headrace.datastream.formats._fitting import WRITING_RULES, RowFitter
from headrace.datastream.formats._rows import bad_value, require_row_type

Change = Callable[[Any], Any]

_NO_VALUE = "it must have a value"


class AvroWriter:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.fitter = RowFitter(require_row_type("Avro", schema.root.type_info(to_write=True)))
        self._to_datum: Any = _writer(schema.root)

    def __reduce__(self) -> tuple[Any, ...]:
        return AvroWriter, (self.schema,)

    def datums(self, records: Sequence[Any]) -> Iterator[Any]:
        return map(self._to_datum, self.fitter.rows(records))

    def encoded(self, records: Sequence[Any]) -> list[bytes]:
        write, plain = fastavro().schemaless_writer, self.schema.plain
        file, ends = BytesIO(), [0]
        try:
            for datum in self.datums(records):
                write(file, plain, datum)
                ends.append(file.tell())
        except UnicodeEncodeError as error:
            raise unwritable(error, "utf-8") from None
        data = file.getvalue()
        return [data[start:end] for start, end in pairwise(ends)]


def _takes_none(avro: AvroType) -> bool:
    return avro.kind == "null" or (avro.kind == "union" and len(avro.choices) < len(avro.parts))


def _writer(avro: AvroType) -> Change | None:
    """For a value that is not None and has been fitted. None if the value is its own datum."""
    if avro.kind == "record":
        return _record_writer(avro)
    if avro.kind == "union":
        return Chooser(avro).datum if avro.is_choice else _writer(avro.choices[0])
    if avro.parts:
        return _collection_writer(avro)
    if avro.logical:
        return _logical_writer(avro)
    if avro.kind == "enum":
        return _only(set(avro.node["symbols"]).__contains__, f"it is no symbol of {avro.name}")
    if avro.kind == "fixed":
        size = avro.node["size"]
        return _only(lambda data: len(data) == size, f"its length is not {size}")
    return _only(lambda _: False, "it must be None") if avro.kind == "null" else None


def _only(fits: Callable[[Any], bool], problem: str) -> Change:
    def check(value: Any) -> Any:
        if not fits(value):
            raise ValueError(problem)
        return value

    return check


def _record_writer(avro: AvroType) -> Change:
    names = [field.name for field in avro.fields]
    required = [field for field in avro.fields if not _takes_none(field.type)]
    changes = [(field, change) for field in avro.fields if (change := _writer(field.type))]

    def write(row: Row) -> dict[str, Any]:
        datum = dict(zip(names, row._values))  # noqa: B905 (strict is slow)
        try:
            # fastavro would write None as false.
            for field in required:
                if (value := datum[field.name]) is None:
                    raise ValueError(_NO_VALUE)
            for field, change in changes:
                if (value := datum[field.name]) is not None:
                    datum[field.name] = change(value)
        except BadRecordError:
            raise
        except ValueError as error:
            raise bad_value(
                "field", f"{avro.name}.{field.name}", field.type, value, error
            ) from None
        return datum

    return write


def _collection_writer(avro: AvroType) -> Change | None:
    change, takes_none = _writer(avro.parts[0]), _takes_none(avro.parts[0])

    def each(values: Collection[Any]) -> Any:
        if not takes_none and None in values:
            raise ValueError("none of its elements may be None")
        return [None if v is None else change(v) for v in values] if change else values

    if avro.kind == "array":
        return each
    return lambda pairs: dict(zip(pairs, each(pairs.values()), strict=True))


def _logical_writer(avro: AvroType) -> Change:
    assert avro.logical
    family, unit = avro.logical.family, avro.logical.unit
    if family == "date":
        return lambda day: day.toordinal() - EPOCH.toordinal()
    if family == "time":
        return lambda clock: count_of(nanos_of(datetime.combine(EPOCH, clock)), unit)
    if family == "decimal":
        precision, scale = avro.logical.sizes
        return _decimal_writer(precision, scale, avro.node.get("size"))

    def timestamp(moment: Any) -> int:
        if isinstance(moment, datetime | Instant):
            moment = count_of(nanos_of(moment), unit)
        elif not isinstance(moment, int) or isinstance(moment, bool):
            raise ValueError(f"a timestamp must be a datetime, not {describe(moment)}")
        return whole(moment, Types.LONG())

    def uuid(value: Any) -> str | bytes:
        parsed = UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value))
        if avro.kind == "fixed":
            return parsed.bytes
        return value if isinstance(value, str) else str(parsed)

    return timestamp if family == "timestamp" else uuid


def _decimal_writer(precision: int, scale: int, size: int | None) -> Change:
    fit, context = decimal_fitter(precision, scale), Context(prec=precision)

    def write(number: Decimal) -> bytes:
        unscaled = int(context.scaleb(fit(number), scale))
        needed = max(unscaled, ~unscaled).bit_length() // 8 + 1
        if size and needed > size:
            raise ValueError(f"it does not fit in {size} bytes")
        return unscaled.to_bytes(size or needed, signed=True)

    return write


# Unions

_STAND_INS: dict[type, tuple[type, ...]] = {
    int: (float, Decimal),
    float: (int, Decimal),
    Decimal: (int, float),
    UUID: (str,),
    date: (datetime,),
}
"""For the class of a branch, the other classes that it takes if no branch of their own does."""


def _class_of_value(value: Any) -> type:
    if type(value) in (int, float, str, dict, list):
        return type(value)
    if isinstance(value, Instant):
        return datetime
    if isinstance(value, bytearray | memoryview):
        return bytes
    if hasattr(value, "dtype") and not value.shape:  # a scalar of NumPy
        value = value.item()
    for cls in (bool, int, float, str, bytes, Decimal, UUID, datetime, date, time):
        if isinstance(value, cls):
            return cls
    return list if _named_fields(value) is None and isinstance(value, Collection) else dict


def _named_fields(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Row | tuple):
        names = getattr(value, "_fields", None)
        return None if names is None else dict(zip(names, value, strict=False))
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", None)


def _is_natural(avro: AvroType, value: Any) -> bool:
    """Whether the value has just the form that a reader gives, with nothing to convert or add."""
    if avro.kind == "union":
        return any(_is_natural(branch, value) for branch in avro.parts)
    if value is None or avro.kind == "null":
        return value is None and avro.kind == "null"
    if _class_of_value(value) is not class_of(avro):
        return False
    if avro.kind == "record":
        named = _named_fields(value) or {}
        return len(named) == len(avro.fields) and all(
            field.name in named and _is_natural(field.type, named[field.name])
            for field in avro.fields
        )
    if avro.kind == "map":
        return isinstance(value, Mapping) and all(
            _is_natural(avro.parts[0], v) for v in value.values()
        )
    return True


class Chooser:
    """Chooses the branch of a union for each value, and never guesses between named types."""

    def __init__(self, union: AvroType) -> None:
        self._union = union
        # A float would round what a double holds, and a map would take any record.
        self._branches = sorted(union.choices, key=lambda each: each.kind in ("float", "map"))
        self._steps = {
            branch: (converter(branch.type_info(to_write=True), WRITING_RULES), _writer(branch))
            for branch in self._branches
        }

    def datum(self, value: Any) -> tuple[str, dict[str, Any]]:
        branch, datum = self.choose(value)
        index = self._union.parts.index(branch)
        return f"{self._union.name}_{index}", {f"_{index}": datum}

    def choose(self, value: Any) -> tuple[AvroType, Any]:
        """The branch and its datum. Raises ValueError."""
        if isinstance(value, InBranch):
            if branch := self._named(value.branch):
                return branch, self._written(branch, value.plain())
            if isinstance(value, dict):
                raise ValueError(f"it is a {value.branch}, which the union does not have")
            value = value.plain()
        # These two ways to name a branch are fastavro's.
        elif type(value) is tuple and len(value) == 2 and (branch := self._named(value[0])):
            return branch, self._written(branch, value[1])
        elif isinstance(value, dict) and (branch := self._named(value.get("-type"))):
            return branch, self._written(branch, value)
        cls, problems = _class_of_value(value), list[str]()
        natural = [each for each in self._branches if _is_natural(each, value)]
        if found := self._first_fit(natural, value, problems):
            return found
        others = [
            each
            for each in self._branches
            if each not in natural and (cls is class_of(each) or cls in _stand_ins(each))
        ]
        # An int is better off as a decimal or a double than as a count of time.
        others.sort(key=lambda each: (class_of(each) is datetime, class_of(each) is float))
        if found := self._first_fit(others, value, problems):
            return found
        raise ValueError(f"it fits no branch of the union{''.join(problems[:1])}")

    def _named(self, name: Any) -> AvroType | None:
        if not isinstance(name, str):
            return None
        found = [each for each in self._branches if each.name == name]
        found = found or [each for each in self._branches if each.answers_to(name)]
        return found[0] if len(found) == 1 else None

    def _first_fit(
        self, branches: list[AvroType], value: Any, problems: list[str]
    ) -> tuple[AvroType, Any] | None:
        fits: list[tuple[AvroType, Any]] = []
        for branch in branches:
            if fits and not (branch.kind == fits[0][0].kind and branch.kind in NAMED_KINDS):
                continue
            try:
                if branch.kind == "record":
                    _require_no_other_fields(branch, value)
                fits.append((branch, self._written(branch, value)))
            except ValueError as error:
                problems.append(f". As {branch}, {error}")
        if len(fits) > 1:
            first, second = fits[0][0].name, fits[1][0].name
            raise ValueError(
                f"it fits both {first} and {second}. Name one, as in in_branch({first!r}, value)"
            )
        return fits[0] if fits else None

    def _written(self, branch: AvroType, value: Any) -> Any:
        if value is None:
            raise ValueError(_NO_VALUE)
        for step in filter(None, self._steps[branch]):
            value = step(value)
        return value


def _stand_ins(branch: AvroType) -> tuple[type, ...]:
    if branch.logical and branch.logical.family == "timestamp":
        return int, datetime
    return (list,) if branch.kind == "record" else _STAND_INS.get(class_of(branch), ())


def _require_no_other_fields(record: AvroType, value: Any) -> None:
    """Dropping them would let the record pass for one of another branch."""
    if others := set(_named_fields(value) or ()).difference(field.name for field in record.fields):
        raise ValueError(f"it has the further field {min(others, key=str)!r}")

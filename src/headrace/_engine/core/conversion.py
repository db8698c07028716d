"""Makes a record fit its declared type, as a trip through PyFlink's coders would.

A converter runs for every record, so the ones for containers are generated: each field is tested
inline, and only a field that fails its test costs a call. A converter never changes its input,
but returns that same object if it already fits. None fits every type.
"""

import math
import struct
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from headrace._engine.core.arguments import describe
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind, make_row
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    ExternalTypeInfo,
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)

Converter = Callable[[Any], Any]


class Scalar(NamedTuple):
    """An instance of exactly `cls` that meets `condition` fits. Others go through `coerce`."""

    cls: type
    coerce: Converter
    condition: str = ""


class Rules(NamedTuple):
    """What a converter does with values that are not yet of their type. Formats have their own."""

    scalars: Mapping[TypeInformation | None, Scalar]
    fields_of_row: Callable[[Any, list[str], bool], list[Any]]
    check_map: Callable[[Any, dict[Any, Any]], dict[Any, Any]] | None = None
    """Gets a map and its converted form, and returns the latter."""


def converter(type_info: TypeInformation | None, rules: Rules | None = None) -> Converter | None:
    """The function that fits a value to `type_info`, or None if every value fits."""
    return _converter(type_info, "", rules or STREAM_RULES)


def exact_class(type_info: TypeInformation | None) -> type | None:
    """A class whose direct instances always fit `type_info` unchanged, if there is one."""
    scalar = _SCALARS.get(type_info)
    return scalar.cls if scalar and not scalar.condition else None


def to_float32(number: float) -> float:
    """The nearest 32-bit float. Raises OverflowError for a finite number beyond their range."""
    rounded: float = _FLOAT32.unpack(_FLOAT32.pack(number))[0]
    return rounded


def nearest_float32(exact: Any, double: float) -> float:
    """The same as `to_float32`, for a number or its text whose nearest double is `double`."""
    # Rounding twice goes wrong only if the double lies halfway between two 32-bit floats. Such a
    # double has at most 25 significant bits.
    if type(exact) is not float and (math.frexp(double)[0] * 2**25).is_integer() and double:
        exact = Decimal(exact) if type(exact) is str else exact
        if exact != double:
            double = math.nextafter(double, math.inf if exact > double else -math.inf)
    return to_float32(double)


_FLOAT32 = struct.Struct("<f")


class _Misfit(Exception):
    """A value cannot be converted. The argument says why, if its type alone does not."""


def _bad_record(info: TypeInformation, path: str, value: Any, why: object = "") -> BadRecordError:
    place = f"field {path!r}" if path else "the record"
    message = f"{place} is declared as {info}, but is {describe(value)}"
    return BadRecordError(f"{message}: {why}" if str(why) else message)


# Scalars. Each function takes a value other than None, and converts it if that loses nothing.


def instance(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise _Misfit
    return value


def number(value: Any) -> Any:
    # By protocol, so that Decimal and NumPy's scalars count. NumPy's strings have __float__ too.
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise _Misfit
    return value


def _string(value: Any) -> str:
    # str() would give the member's name for an enum of strings.
    return str.__str__(instance(value, str))


def _char(value: Any) -> str:
    if len(text := _string(value)) != 1:
        raise _Misfit("it must be one character")
    return text


def _boolean(value: Any) -> bool:
    if number(value) not in (0, 1):
        raise _Misfit
    return bool(value)


def _whole(value: Any) -> int:
    if (whole := int(number(value))) != value:
        raise _Misfit("it is not a whole number")
    return whole


def _double(value: Any) -> float:
    return float(number(value))


def _float(value: Any) -> float:
    return to_float32(value if type(value) is float else _double(value))


def _decimal(value: Any) -> Decimal:
    try:
        # Through text, so that 0.1 stays 0.1.
        return Decimal(str(value if isinstance(value, str) else number(value)))
    except ArithmeticError:
        raise _Misfit from None


def _date(value: Any) -> date:
    if isinstance(value, datetime) and value.time() != time():
        raise _Misfit("its time of day would be lost, so call .date() on it")
    return date.fromordinal(instance(value, date).toordinal())


def _sql_time(value: Any) -> time:
    instance(value, time)
    return time(value.hour, value.minute, value.second, value.microsecond // 1000 * 1000)


def _sql_timestamp(value: Any) -> datetime:
    if instance(value, datetime).utcoffset():  # dropping the zone would make it another moment
        value = value.astimezone(UTC)
    return datetime.combine(value.date(), _sql_time(value.time()))


def _bytes(value: Any) -> bytes:
    return bytes(instance(value, bytes, bytearray, memoryview))


def _integer(bits: int) -> Scalar:
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1

    def coerce(value: Any) -> int:
        if not low <= (whole := _whole(value)) <= high:
            raise _Misfit(f"it is outside the range {low} to {high}")
        return whole

    return Scalar(int, coerce, f"{low} <= {{0}} <= {high}")


def _only(cls: type) -> Scalar:
    return Scalar(cls, lambda value: instance(value, cls))


_NAIVE_MILLIS = "{0}.tzinfo is None and not {0}.microsecond % 1000"
_SCALARS: dict[TypeInformation | None, Scalar] = {
    Types.STRING(): Scalar(str, _string),
    Types.CHAR(): Scalar(str, _char, "len({0}) == 1"),
    Types.BOOLEAN(): Scalar(bool, _boolean),
    Types.BYTE(): _integer(8),
    Types.SHORT(): _integer(16),
    Types.INT(): _integer(32),
    Types.LONG(): _integer(64),
    Types.BIG_INT(): Scalar(int, _whole),
    Types.DOUBLE(): Scalar(float, _double),
    # Finding out whether a float needs rounding costs as much as rounding it.
    Types.FLOAT(): Scalar(float, _float, "False"),
    Types.BIG_DEC(): Scalar(Decimal, _decimal),
    Types.INSTANT(): _only(Instant),
    Types.SQL_DATE(): Scalar(date, _date),
    Types.SQL_TIME(): Scalar(time, _sql_time, _NAIVE_MILLIS),
    Types.SQL_TIMESTAMP(): Scalar(datetime, _sql_timestamp, _NAIVE_MILLIS),
    LOCAL_DATE: Scalar(date, _date),
    LOCAL_TIME: _only(time),
    LOCAL_DATE_TIME: _only(datetime),
    BYTES: Scalar(bytes, _bytes),
}


# Containers. Each function finds the parts of a value that is not in the expected form.


def _elements(value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Collection):
        raise _Misfit
    return list(value)


def fields_by_position(value: Any, count: int) -> list[Any]:
    if isinstance(value, set | frozenset | bytes):
        raise _Misfit
    if len(fields := _elements(value)) != count:
        raise _Misfit(f"its length is {len(fields)}, not {count}")
    return fields


def fields_of_row(value: Any, names: list[str], declared: bool) -> list[Any]:
    """`declared` is false if the type has only the names f0, f1 and so on."""
    if isinstance(value, Row) and value._fields is not None:
        named: Mapping[str, Any] = value.as_dict()
        if not declared and named.keys() != set(names):
            return fields_by_position(value, len(names))
    elif isinstance(value, Mapping):
        # A dict may leave fields out, unless a stray key suggests a misspelling.
        named = {**dict.fromkeys(names), **value} if set(value) <= set(names) else value
    elif not isinstance(value, Collection) and hasattr(value, "__dict__"):
        named = vars(value)
    else:
        return fields_by_position(value, len(names))
    try:
        return [named[name] for name in names]
    except KeyError as error:
        raise _Misfit(f"it has no field {error}") from None


STREAM_RULES = Rules(_SCALARS, fields_of_row)

_SCALAR = """
def convert(value):
    if {fits} or value is None:
        return value
    return coerce(value)
"""

_SEQUENCE = """
def convert(value):
    if type(value) is not list:
        if value is None:
            return None
        value = coerce(value)
    return [{converted} for v0 in value]
"""

_MAP = """
def convert(value):
    if type(value) is not dict:
        if value is None:
            return None
        value = coerce(value)
    return {converted}
"""

_TUPLE = """
def convert(value):
    if type(value) is tuple and len(value) == {count}:
        [{variables}] = value
        if {all_fit}:
            return value
    elif value is None:
        return None
    else:
        [{variables}] = coerce(value)
    return ({converted})
"""

_ROW = """
def convert(value):
    if (
        type(value) is Row
        and ((fields := value._fields) is None or fields is names or fields == names)
        and len(values := value._values) == {count}
    ):
        [{variables}] = values
        if fields is not None and {all_fit}:
            return value
        kind = value._row_kind
    elif type(value) is tuple and len(value) == {count}:
        [{variables}] = value
        kind = INSERT
    elif value is None:
        return None
    else:
        [{variables}] = coerce(value)
        kind = value._row_kind if isinstance(value, Row) else INSERT
    return make_row([{converted}], names, kind)
"""


class _Generator:
    """Writes the converter for one type. Its parts are held in the variables v0, v1 and so on."""

    def __init__(self, info: TypeInformation, path: str, rules: Rules) -> None:
        self._info = info
        self._rules = rules
        self._path = path
        self._globals: dict[str, Any] = {"Row": Row, "make_row": make_row, "INSERT": RowKind.INSERT}

    def fits(self, info: TypeInformation, variable: str) -> str:
        """An expression that is true only if `variable` needs no conversion."""
        if (scalar := self._rules.scalars.get(info)) is None:
            return "True" if info == Types.PICKLED_BYTE_ARRAY() else "False"
        self._globals[scalar.cls.__name__] = scalar.cls
        test = f"type({variable}) is {scalar.cls.__name__}"
        return f"{test} and {scalar.condition.format(variable)}" if scalar.condition else test

    def converted(self, info: TypeInformation, variable: str, step: str) -> str:
        """An expression for `variable` converted. `step` extends the path in messages."""
        convert = _converter(info, (self._path + step).removeprefix("."), self._rules)
        if convert is None:
            return variable
        self._globals[f"convert_{variable}"] = convert
        return f"({variable} if {self.fits(info, variable)} else convert_{variable}({variable}))"

    def fill(self, template: str, types: list[TypeInformation], steps: list[str]) -> str:
        """The source for a tuple or a row."""
        variables = [f"v{i}" for i in range(len(types))]
        return template.format(
            count=len(types),
            variables=", ".join(variables),
            all_fit=" and ".join(map(self.fits, types, variables)) or "True",
            converted="".join(f"{part}, " for part in map(self.converted, types, variables, steps)),
        )

    def reporting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with errors that name the field and its value, the first argument."""
        info, path = self._info, self._path

        def call_or_report(value: Any, other: Any = None) -> Any:
            try:
                return function(value) if other is None else function(value, other)
            except (_Misfit, TypeError, ValueError, ArithmeticError) as error:
                raise _bad_record(info, path, value, error) from None

        return call_or_report

    def compile(self, source: str, coerce: Converter, **constants: Any) -> Converter:
        self._globals.update(constants, coerce=self.reporting(coerce))
        exec(compile(source, f"<conversion to {type(self._info).__name__}>", "exec"), self._globals)
        convert: Converter = self._globals["convert"]
        return convert


def _converter(info: TypeInformation | None, path: str, rules: Rules) -> Converter | None:
    if info is None:
        return None
    if isinstance(info, ExternalTypeInfo):
        return _converter(info._type_info, path, rules)
    code = _Generator(info, path, rules)
    if scalar := rules.scalars.get(info):
        return code.compile(_SCALAR.format(fits=code.fits(info, "value")), scalar.coerce)
    if isinstance(info, SequenceTypeInfo):
        element = code.converted(info._element_type, "v0", "[*]")
        return code.compile(_SEQUENCE.format(converted=element), _elements)
    if isinstance(info, MapTypeInfo):
        key = code.converted(info._key_type_info, "v0", "[key]")
        item = code.converted(info._value_type_info, "v1", "[*]")
        entries = f"{{{key}: {item} for v0, v1 in value.items()}}"
        check = rules.check_map and code.reporting(rules.check_map)
        source = _MAP.format(converted=f"check(value, {entries})" if check else entries)
        return code.compile(source, lambda value: instance(value, Mapping), check=check)
    if isinstance(info, TupleTypeInfo):
        types = info.get_field_types()
        source = code.fill(_TUPLE, types, [f"[{i}]" for i in range(len(types))])
        return code.compile(source, lambda value: fields_by_position(value, len(types)))
    if isinstance(info, RowTypeInfo):
        names, declared = info.get_field_names(), info._field_names is not None
        source = code.fill(_ROW, info.get_field_types(), [f".{name}" for name in names])
        return code.compile(
            source, lambda value: rules.fields_of_row(value, names, declared), names=names
        )
    return None

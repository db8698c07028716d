"""Declared types of records and state. `conversion.py` and `rendering.py` give them effect."""

from collections.abc import Sequence
from enum import Enum

from headrace._engine.core.arguments import describe, require_instance
from headrace._engine.core.naming import public

_public = public("headrace.common.typeinfo")


@_public
class TypeInformation:
    """Describes the declared type of records or of state. The methods of `Types` build these."""

    def _identity(self) -> object:
        """What two types of one class must share to be equal."""
        return None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((type(self).__name__, self._identity()))

    def __repr__(self) -> str:
        return type(self).__name__


def _require_type(call: str, value: TypeInformation) -> TypeInformation:
    if isinstance(value, TypeInformation):
        return value
    name = getattr(value, "__qualname__", "")
    if name.startswith("Types."):
        raise TypeError(f"{call}() needs a type, not the method {name}: write {name}()")
    raise TypeError(f"{call}() needs a type such as Types.STRING(), not {describe(value)}")


def _require_types(call: str, values: Sequence[TypeInformation]) -> list[TypeInformation]:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{call}() needs a list of types, not {describe(values)}")
    return [_require_type(call, value) for value in values]


def _require_names(call: str, names: Sequence[str], count: int) -> list[str]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{call}() needs a list of field names, not {describe(names)}")
    if len(names) != count:
        raise ValueError(f"{call}() got {len(names)} field names for {count} types")
    if len(set(names)) != count:
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{call}() got the field name {repeated!r} more than once")
    return list(names)


@_public
class BasicType(Enum):
    """Lists the scalar types. Each member's value is the type's name in Java."""

    STRING = "String"
    BYTE = "Byte"
    BOOLEAN = "Boolean"
    SHORT = "Short"
    INT = "Integer"
    LONG = "Long"
    FLOAT = "Float"
    DOUBLE = "Double"
    CHAR = "Char"
    BIG_INT = "BigInteger"
    BIG_DEC = "BigDecimal"
    INSTANT = "Instant"


@_public
class BasicTypeInfo(TypeInformation):
    """Describes a scalar type. The methods of `Types` are the shorter way to build one."""

    def __init__(self, basic_type: BasicType) -> None:
        self._basic_type = require_instance("BasicTypeInfo", basic_type, BasicType)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BasicTypeInfo) and self._basic_type is other._basic_type

    def __hash__(self) -> int:
        return hash(self._basic_type)

    def __repr__(self) -> str:
        return self._basic_type.value

    @staticmethod
    def STRING_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of text, as `Types.STRING` does."""
        return BasicTypeInfo(BasicType.STRING)

    @staticmethod
    def BYTE_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 8-bit integers, as `Types.BYTE` does."""
        return BasicTypeInfo(BasicType.BYTE)

    @staticmethod
    def BOOLEAN_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of True and False, as `Types.BOOLEAN` does."""
        return BasicTypeInfo(BasicType.BOOLEAN)

    @staticmethod
    def SHORT_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 16-bit integers, as `Types.SHORT` does."""
        return BasicTypeInfo(BasicType.SHORT)

    @staticmethod
    def INT_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 32-bit integers, as `Types.INT` does."""
        return BasicTypeInfo(BasicType.INT)

    @staticmethod
    def LONG_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 64-bit integers, as `Types.LONG` does."""
        return BasicTypeInfo(BasicType.LONG)

    @staticmethod
    def FLOAT_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 32-bit floats, as `Types.FLOAT` does."""
        return BasicTypeInfo(BasicType.FLOAT)

    @staticmethod
    def DOUBLE_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of 64-bit floats, as `Types.DOUBLE` does."""
        return BasicTypeInfo(BasicType.DOUBLE)

    @staticmethod
    def CHAR_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of single characters, as `Types.CHAR` does."""
        return BasicTypeInfo(BasicType.CHAR)

    @staticmethod
    def BIG_INT_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type that `Types.BIG_INT` returns."""
        return BasicTypeInfo(BasicType.BIG_INT)

    @staticmethod
    def BIG_DEC_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of `Decimal` values, as `Types.BIG_DEC` does."""
        return BasicTypeInfo(BasicType.BIG_DEC)

    @staticmethod
    def INSTANT_TYPE_INFO() -> "BasicTypeInfo":
        """Return the type of `Instant` values, as `Types.INSTANT` does."""
        return InstantTypeInfo(BasicType.INSTANT)


@_public
class InstantTypeInfo(BasicTypeInfo):
    """Describes values that are an `Instant`."""


@_public
class DateTypeInfo(TypeInformation):
    """Describes values that are a `datetime.date`."""


@_public
class TimeTypeInfo(TypeInformation):
    """Describes a `datetime.time` in whole milliseconds, without a time zone."""


@_public
class TimestampTypeInfo(TypeInformation):
    """Describes a `datetime.datetime` in whole milliseconds, without a time zone."""


@_public
class SqlTimeTypeInfo(TypeInformation):
    """Builds the SQL date and time types."""

    @staticmethod
    def DATE() -> DateTypeInfo:
        """Return the type of dates, as `Types.SQL_DATE` does."""
        return DateTypeInfo()

    @staticmethod
    def TIME() -> TimeTypeInfo:
        """Return the type of times of day, as `Types.SQL_TIME` does."""
        return TimeTypeInfo()

    @staticmethod
    def TIMESTAMP() -> TimestampTypeInfo:
        """Return the type of dates with times, as `Types.SQL_TIMESTAMP` does."""
        return TimestampTypeInfo()


@_public
class LocalTimeTypeInfo(TypeInformation):
    """Describes a date, a time or a datetime at Python's full precision."""

    @_public
    class TimeType(Enum):
        """Says whether the values are dates, times of day or both."""

        LOCAL_DATE = 0
        LOCAL_TIME = 1
        LOCAL_DATE_TIME = 2

    def __init__(self, time_type: TimeType) -> None:
        self._time_type = require_instance("LocalTimeTypeInfo", time_type, self.TimeType)

    def _identity(self) -> object:
        return self._time_type

    def __repr__(self) -> str:
        return f"LocalTimeTypeInfo<{self._time_type.name}>"


@_public
class PickledBytesTypeInfo(TypeInformation):
    """Describes any picklable value. It is the type of a stream that declares none."""

    def __repr__(self) -> str:
        return "PickledByteArrayTypeInfo"


class SequenceTypeInfo(TypeInformation):
    """What lists and the three kinds of array share. In Python they are all lists."""

    _call: str

    def __init__(self, element_type: TypeInformation) -> None:
        self._element_type = _require_type(self._call, element_type)

    def _identity(self) -> object:
        return self._element_type

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{self._element_type}>"


@_public
class PrimitiveArrayTypeInfo(SequenceTypeInfo):
    """Describes a list of scalars, or `bytes` if the elements are `Types.BYTE()`."""

    _call = "Types.PRIMITIVE_ARRAY"


@_public
class BasicArrayTypeInfo(SequenceTypeInfo):
    """Describes a list of scalars that all have one type."""

    _call = "Types.BASIC_ARRAY"


@_public
class ObjectArrayTypeInfo(SequenceTypeInfo):
    """Describes a list of values that all have one type, which may be a row or a container."""

    _call = "Types.OBJECT_ARRAY"


@_public
class ListTypeInfo(SequenceTypeInfo):
    """Describes a list of values that all have one type."""

    _call = "Types.LIST"

    @property
    def elem_type(self) -> TypeInformation:
        """This is the type of the list's elements."""
        return self._element_type


@_public
class MapTypeInfo(TypeInformation):
    """Describes a dict whose keys have one type, and whose values have another."""

    def __init__(self, key_type_info: TypeInformation, value_type_info: TypeInformation) -> None:
        self._key_type_info = _require_type("Types.MAP", key_type_info)
        self._value_type_info = _require_type("Types.MAP", value_type_info)

    def _identity(self) -> object:
        return self._key_type_info, self._value_type_info

    def __repr__(self) -> str:
        return f"MapTypeInfo<{self._key_type_info}, {self._value_type_info}>"


@_public
class TupleTypeInfo(TypeInformation):
    """Describes a tuple of fixed length, with a type for each position."""

    def __init__(self, field_types: Sequence[TypeInformation]) -> None:
        self._field_types = _require_types("Types.TUPLE", field_types)

    def get_field_types(self) -> list[TypeInformation]:
        """Return the types of the tuple's fields, in order."""
        return list(self._field_types)

    def _identity(self) -> object:
        return tuple(self._field_types)

    def __repr__(self) -> str:
        return f"TupleTypeInfo({', '.join(map(repr, self._field_types))})"


@_public
class RowTypeInfo(TypeInformation):
    """Describes a `Row`. As in Flink, two row types are equal even if their field names differ."""

    def __init__(
        self, field_types: Sequence[TypeInformation], field_names: Sequence[str] | None = None
    ) -> None:
        call = "Types.ROW" if field_names is None else "Types.ROW_NAMED"
        self._field_types = _require_types(call, field_types)
        self._field_names = (
            None if field_names is None else _require_names(call, field_names, len(field_types))
        )

    def get_field_names(self) -> list[str]:
        """Return the declared names of the fields, or else `f0`, `f1` and so on."""
        return list(self._field_names or (f"f{i}" for i in range(len(self._field_types))))

    def get_field_index(self, field_name: str) -> int:
        """Return a field's position, counting from 0.

        An unknown name raises `ValueError`, or gives -1 if the type has no declared names.
        """
        names = self.get_field_names()
        if field_name in names:
            return names.index(field_name)
        if self._field_names is None:
            return -1
        raise ValueError(f"get_field_index() found no field {field_name!r} among {names}")

    def get_field_types(self) -> list[TypeInformation]:
        """Return the types of the row's fields, in order."""
        return list(self._field_types)

    def _identity(self) -> object:
        return tuple(self._field_types)

    def __repr__(self) -> str:
        if self._field_names is None:
            return f"RowTypeInfo({', '.join(map(repr, self._field_types))})"
        fields = zip(self._field_names, self._field_types, strict=True)
        return f"RowTypeInfo({', '.join(f'{name}: {kind}' for name, kind in fields)})"


@_public
class ExternalTypeInfo(TypeInformation):
    """Wraps another type, and behaves just as that type does."""

    def __init__(self, type_info: TypeInformation) -> None:
        self._type_info = _require_type("ExternalTypeInfo", type_info)

    def _identity(self) -> object:
        return self._type_info

    def __repr__(self) -> str:
        return f"ExternalTypeInfo<{self._type_info}>"


@_public
class Types:
    """Builds the types that `output_type`, `type_info` and state descriptors take.

    Streams need no declared type, except for formats and tables that must know their columns. If a
    stream has one, its records are converted to it. None fits every type.

    Examples:
        >>> Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
        RowTypeInfo(site: String, level: Integer)
    """

    @staticmethod
    def STRING() -> TypeInformation:
        """Return the type of text, whose values are `str`."""
        return BasicTypeInfo.STRING_TYPE_INFO()

    @staticmethod
    def BYTE() -> TypeInformation:
        """Return the type of signed 8-bit integers."""
        return BasicTypeInfo.BYTE_TYPE_INFO()

    @staticmethod
    def BOOLEAN() -> TypeInformation:
        """Return the type whose values are True and False."""
        return BasicTypeInfo.BOOLEAN_TYPE_INFO()

    @staticmethod
    def SHORT() -> TypeInformation:
        """Return the type of signed 16-bit integers."""
        return BasicTypeInfo.SHORT_TYPE_INFO()

    @staticmethod
    def INT() -> TypeInformation:
        """Return the type of signed 32-bit integers."""
        return BasicTypeInfo.INT_TYPE_INFO()

    @staticmethod
    def LONG() -> TypeInformation:
        """Return the type of signed 64-bit integers."""
        return BasicTypeInfo.LONG_TYPE_INFO()

    @staticmethod
    def FLOAT() -> TypeInformation:
        """Return the type of 32-bit floats, which are less precise than Python's `float`."""
        return BasicTypeInfo.FLOAT_TYPE_INFO()

    @staticmethod
    def DOUBLE() -> TypeInformation:
        """Return the type of 64-bit floats, which are the same as Python's `float`."""
        return BasicTypeInfo.DOUBLE_TYPE_INFO()

    @staticmethod
    def CHAR() -> TypeInformation:
        """Return the type of single characters, whose values are `str`."""
        return BasicTypeInfo.CHAR_TYPE_INFO()

    @staticmethod
    def BIG_INT() -> TypeInformation:
        """Return the type that stands for Java's `BigInteger`, whose values are `int`."""
        return BasicTypeInfo.BIG_INT_TYPE_INFO()

    @staticmethod
    def BIG_DEC() -> TypeInformation:
        """Return the type of exact decimal numbers, whose values are `Decimal`."""
        return BasicTypeInfo.BIG_DEC_TYPE_INFO()

    @staticmethod
    def INSTANT() -> TypeInformation:
        """Return the type of points in time, whose values are `Instant`."""
        return BasicTypeInfo.INSTANT_TYPE_INFO()

    @staticmethod
    def SQL_DATE() -> TypeInformation:
        """Return the type of calendar days, whose values are `datetime.date`."""
        return DateTypeInfo()

    @staticmethod
    def SQL_TIME() -> TypeInformation:
        """Return the type of `datetime.time` values in whole milliseconds, without a zone."""
        return TimeTypeInfo()

    @staticmethod
    def SQL_TIMESTAMP() -> TypeInformation:
        """Return the type of `datetime.datetime` values in whole milliseconds, without a zone."""
        return TimestampTypeInfo()

    @staticmethod
    def PICKLED_BYTE_ARRAY() -> TypeInformation:
        """Return the type that accepts any picklable value, and converts nothing."""
        return PickledBytesTypeInfo()

    @staticmethod
    def ROW(field_types: Sequence[TypeInformation]) -> RowTypeInfo:
        """Return the type of a `Row` whose fields have these types, and no names of their own."""
        return RowTypeInfo(field_types)

    @staticmethod
    def ROW_NAMED(
        field_names: Sequence[str], field_types: Sequence[TypeInformation]
    ) -> RowTypeInfo:
        """Return the type of a `Row` whose fields have these names and types."""
        return RowTypeInfo(field_types, field_names)

    @staticmethod
    def TUPLE(field_types: Sequence[TypeInformation]) -> TupleTypeInfo:
        """Return the type of a tuple that has one field of each of these types."""
        return TupleTypeInfo(field_types)

    @staticmethod
    def PRIMITIVE_ARRAY(element_type: TypeInformation) -> PrimitiveArrayTypeInfo:
        """Return the type of a list of scalars. With `Types.BYTE()`, the values are `bytes`."""
        return PrimitiveArrayTypeInfo(element_type)

    @staticmethod
    def BASIC_ARRAY(element_type: TypeInformation) -> BasicArrayTypeInfo:
        """Return the type of a list of scalars, such as strings."""
        return BasicArrayTypeInfo(element_type)

    @staticmethod
    def OBJECT_ARRAY(element_type: TypeInformation) -> ObjectArrayTypeInfo:
        """Return the type of a list whose elements may be rows or containers."""
        return ObjectArrayTypeInfo(element_type)

    @staticmethod
    def LIST(element_type_info: TypeInformation) -> ListTypeInfo:
        """Return the type of a list whose elements all have this type."""
        return ListTypeInfo(element_type_info)

    @staticmethod
    def MAP(key_type_info: TypeInformation, value_type_info: TypeInformation) -> MapTypeInfo:
        """Return the type of a dict with keys and values of these types."""
        return MapTypeInfo(key_type_info, value_type_info)


BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
"""The one array type whose values are `bytes`, not lists."""

LOCAL_DATE, LOCAL_TIME, LOCAL_DATE_TIME = map(LocalTimeTypeInfo, LocalTimeTypeInfo.TimeType)

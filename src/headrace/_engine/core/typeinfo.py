"""Declared types of records and state. `conversion.py` and `rendering.py` give them effect."""

from collections.abc import Sequence
from enum import Enum

from headrace._engine.core.arguments import describe, require_instance
from headrace._engine.core.naming import public

_public = public("headrace.common.typeinfo")


@_public
class TypeInformation:
    """A declared type. `Types` builds them."""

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
    """The scalar types, with their names in Java."""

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
    """A scalar type."""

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
        return BasicTypeInfo(BasicType.STRING)

    @staticmethod
    def BYTE_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.BYTE)

    @staticmethod
    def BOOLEAN_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.BOOLEAN)

    @staticmethod
    def SHORT_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.SHORT)

    @staticmethod
    def INT_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.INT)

    @staticmethod
    def LONG_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.LONG)

    @staticmethod
    def FLOAT_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.FLOAT)

    @staticmethod
    def DOUBLE_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.DOUBLE)

    @staticmethod
    def CHAR_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.CHAR)

    @staticmethod
    def BIG_INT_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.BIG_INT)

    @staticmethod
    def BIG_DEC_TYPE_INFO() -> "BasicTypeInfo":
        return BasicTypeInfo(BasicType.BIG_DEC)

    @staticmethod
    def INSTANT_TYPE_INFO() -> "BasicTypeInfo":
        return InstantTypeInfo(BasicType.INSTANT)


@_public
class InstantTypeInfo(BasicTypeInfo):
    """An `Instant`."""


@_public
class DateTypeInfo(TypeInformation):
    """A `datetime.date`."""


@_public
class TimeTypeInfo(TypeInformation):
    """A `datetime.time` in whole milliseconds, without a time zone."""


@_public
class TimestampTypeInfo(TypeInformation):
    """A `datetime.datetime` in whole milliseconds, without a time zone."""


@_public
class SqlTimeTypeInfo(TypeInformation):
    """Builds the SQL date and time types."""

    @staticmethod
    def DATE() -> DateTypeInfo:
        return DateTypeInfo()

    @staticmethod
    def TIME() -> TimeTypeInfo:
        return TimeTypeInfo()

    @staticmethod
    def TIMESTAMP() -> TimestampTypeInfo:
        return TimestampTypeInfo()


@_public
class LocalTimeTypeInfo(TypeInformation):
    """A date, time or datetime at full precision."""

    @_public
    class TimeType(Enum):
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
    """Any picklable value: the type of a stream that declares none."""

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
    """A list of scalars, or `bytes` when the elements are `Types.BYTE()`."""

    _call = "Types.PRIMITIVE_ARRAY"


@_public
class BasicArrayTypeInfo(SequenceTypeInfo):
    """A list of scalars."""

    _call = "Types.BASIC_ARRAY"


@_public
class ObjectArrayTypeInfo(SequenceTypeInfo):
    """A list of values of any one type."""

    _call = "Types.OBJECT_ARRAY"


@_public
class ListTypeInfo(SequenceTypeInfo):
    """A list of values of any one type."""

    _call = "Types.LIST"

    @property
    def elem_type(self) -> TypeInformation:
        return self._element_type


@_public
class MapTypeInfo(TypeInformation):
    """A dict."""

    def __init__(self, key_type_info: TypeInformation, value_type_info: TypeInformation) -> None:
        self._key_type_info = _require_type("Types.MAP", key_type_info)
        self._value_type_info = _require_type("Types.MAP", value_type_info)

    def _identity(self) -> object:
        return self._key_type_info, self._value_type_info

    def __repr__(self) -> str:
        return f"MapTypeInfo<{self._key_type_info}, {self._value_type_info}>"


@_public
class TupleTypeInfo(TypeInformation):
    """A tuple of fixed length."""

    def __init__(self, field_types: Sequence[TypeInformation]) -> None:
        self._field_types = _require_types("Types.TUPLE", field_types)

    def get_field_types(self) -> list[TypeInformation]:
        return list(self._field_types)

    def _identity(self) -> object:
        return tuple(self._field_types)

    def __repr__(self) -> str:
        return f"TupleTypeInfo({', '.join(map(repr, self._field_types))})"


@_public
class RowTypeInfo(TypeInformation):
    """A `Row`. As in Flink, two row types are equal even if their field names differ."""

    def __init__(
        self, field_types: Sequence[TypeInformation], field_names: Sequence[str] | None = None
    ) -> None:
        call = "Types.ROW" if field_names is None else "Types.ROW_NAMED"
        self._field_types = _require_types(call, field_types)
        self._field_names = (
            None if field_names is None else _require_names(call, field_names, len(field_types))
        )

    def get_field_names(self) -> list[str]:
        """The declared names, or else `f0`, `f1` and so on."""
        return list(self._field_names or (f"f{i}" for i in range(len(self._field_types))))

    def get_field_index(self, field_name: str) -> int:
        """The position of a field. A type without declared names gives -1 for an unknown one."""
        names = self.get_field_names()
        if field_name in names:
            return names.index(field_name)
        if self._field_names is None:
            return -1
        raise ValueError(f"get_field_index() found no field {field_name!r} among {names}")

    def get_field_types(self) -> list[TypeInformation]:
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
    """A wrapper that behaves as the type inside it."""

    def __init__(self, type_info: TypeInformation) -> None:
        self._type_info = _require_type("ExternalTypeInfo", type_info)

    def _identity(self) -> object:
        return self._type_info

    def __repr__(self) -> str:
        return f"ExternalTypeInfo<{self._type_info}>"


@_public
class Types:
    """Builds the types that `output_type`, `type_info` and state descriptors take."""

    @staticmethod
    def STRING() -> TypeInformation:
        return BasicTypeInfo.STRING_TYPE_INFO()

    @staticmethod
    def BYTE() -> TypeInformation:
        return BasicTypeInfo.BYTE_TYPE_INFO()

    @staticmethod
    def BOOLEAN() -> TypeInformation:
        return BasicTypeInfo.BOOLEAN_TYPE_INFO()

    @staticmethod
    def SHORT() -> TypeInformation:
        return BasicTypeInfo.SHORT_TYPE_INFO()

    @staticmethod
    def INT() -> TypeInformation:
        return BasicTypeInfo.INT_TYPE_INFO()

    @staticmethod
    def LONG() -> TypeInformation:
        return BasicTypeInfo.LONG_TYPE_INFO()

    @staticmethod
    def FLOAT() -> TypeInformation:
        return BasicTypeInfo.FLOAT_TYPE_INFO()

    @staticmethod
    def DOUBLE() -> TypeInformation:
        return BasicTypeInfo.DOUBLE_TYPE_INFO()

    @staticmethod
    def CHAR() -> TypeInformation:
        return BasicTypeInfo.CHAR_TYPE_INFO()

    @staticmethod
    def BIG_INT() -> TypeInformation:
        return BasicTypeInfo.BIG_INT_TYPE_INFO()

    @staticmethod
    def BIG_DEC() -> TypeInformation:
        return BasicTypeInfo.BIG_DEC_TYPE_INFO()

    @staticmethod
    def INSTANT() -> TypeInformation:
        return BasicTypeInfo.INSTANT_TYPE_INFO()

    @staticmethod
    def SQL_DATE() -> TypeInformation:
        return DateTypeInfo()

    @staticmethod
    def SQL_TIME() -> TypeInformation:
        return TimeTypeInfo()

    @staticmethod
    def SQL_TIMESTAMP() -> TypeInformation:
        return TimestampTypeInfo()

    @staticmethod
    def PICKLED_BYTE_ARRAY() -> TypeInformation:
        return PickledBytesTypeInfo()

    @staticmethod
    def ROW(field_types: Sequence[TypeInformation]) -> RowTypeInfo:
        return RowTypeInfo(field_types)

    @staticmethod
    def ROW_NAMED(
        field_names: Sequence[str], field_types: Sequence[TypeInformation]
    ) -> RowTypeInfo:
        return RowTypeInfo(field_types, field_names)

    @staticmethod
    def TUPLE(field_types: Sequence[TypeInformation]) -> TupleTypeInfo:
        return TupleTypeInfo(field_types)

    @staticmethod
    def PRIMITIVE_ARRAY(element_type: TypeInformation) -> PrimitiveArrayTypeInfo:
        return PrimitiveArrayTypeInfo(element_type)

    @staticmethod
    def BASIC_ARRAY(element_type: TypeInformation) -> BasicArrayTypeInfo:
        return BasicArrayTypeInfo(element_type)

    @staticmethod
    def OBJECT_ARRAY(element_type: TypeInformation) -> ObjectArrayTypeInfo:
        return ObjectArrayTypeInfo(element_type)

    @staticmethod
    def LIST(element_type_info: TypeInformation) -> ListTypeInfo:
        return ListTypeInfo(element_type_info)

    @staticmethod
    def MAP(key_type_info: TypeInformation, value_type_info: TypeInformation) -> MapTypeInfo:
        return MapTypeInfo(key_type_info, value_type_info)


BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
"""The one array type whose values are `bytes`, not lists."""

LOCAL_DATE, LOCAL_TIME, LOCAL_DATE_TIME = map(LocalTimeTypeInfo, LocalTimeTypeInfo.TimeType)

"""The types of columns, in a table or in a format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace._engine.core import row
from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    TypeInformation,
    Types,
)
from headrace._engine.core.unsupported import unsupported_class
from headrace.table import _absent

__all__ = ["DataType", "DataTypes", "RowField"]


def __getattr__(name: str) -> Any:
    """PyFlink's module also has `Row` and `RowKind`."""
    return getattr(row, name) if name in ("Row", "RowKind") else _absent.stand_in(name)


_MAX_LENGTH = 2**31 - 1


@dataclass(frozen=True, repr=False)
class DataType:
    """Describes the type of a column. The methods of `DataTypes` build these."""

    _name: str
    _type_info: TypeInformation
    """The type of the column's values in a stream."""
    _nullable: bool
    _sizes: tuple[int, ...] = ()
    """The length, or the precision and scale."""
    _parts: "tuple[DataType | RowField, ...]" = ()

    def not_null(self) -> "DataType":
        """Return a copy of this type that does not allow NULL."""
        return replace(self, _nullable=False)

    def nullable(self) -> "DataType":
        """Return a copy of this type that allows NULL."""
        return replace(self, _nullable=True)

    def __repr__(self) -> str:
        sizes = f"({', '.join(map(str, self._sizes))})" if self._sizes else ""
        parts = f"<{', '.join(map(str, self._parts))}>" if self._parts else ""
        return f"{self._name}{sizes}{parts}{'' if self._nullable else ' NOT NULL'}"


@dataclass(frozen=True)
class RowField:
    """Holds the name and the type of one field of a row type. `DataTypes.FIELD` builds it."""

    name: str
    data_type: DataType
    description: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.data_type}"


def _sized(name: str, info: TypeInformation, length: int, nullable: bool) -> DataType:
    require_int(f"DataTypes.{name}", length, 1, _MAX_LENGTH)
    return DataType(name, info, nullable, (length,))


def _timed(name: str, info: TypeInformation, precision: int, nullable: bool) -> DataType:
    require_int(f"DataTypes.{name}", precision, 0, 9)
    return DataType(name, info, nullable, (precision,))


def _info(name: str, data_type: DataType) -> TypeInformation:
    return require_instance(f"DataTypes.{name}", data_type, DataType)._type_info


class DataTypes:
    """Builds the types of columns. Each type allows NULL unless `nullable` is False.

    Examples:
        >>> DataTypes.ARRAY(DataTypes.DECIMAL(10, 2)).not_null()
        ARRAY<DECIMAL(10, 2)> NOT NULL
    """

    @staticmethod
    def STRING(nullable: bool = True) -> DataType:
        """Return the type of text of any length, whose values are `str`."""
        return DataType("STRING", Types.STRING(), nullable)

    @staticmethod
    def BOOLEAN(nullable: bool = True) -> DataType:
        """Return the type whose values are True and False."""
        return DataType("BOOLEAN", Types.BOOLEAN(), nullable)

    @staticmethod
    def TINYINT(nullable: bool = True) -> DataType:
        """Return the type of signed 8-bit integers."""
        return DataType("TINYINT", Types.BYTE(), nullable)

    @staticmethod
    def SMALLINT(nullable: bool = True) -> DataType:
        """Return the type of signed 16-bit integers."""
        return DataType("SMALLINT", Types.SHORT(), nullable)

    @staticmethod
    def INT(nullable: bool = True) -> DataType:
        """Return the type of signed 32-bit integers."""
        return DataType("INT", Types.INT(), nullable)

    @staticmethod
    def BIGINT(nullable: bool = True) -> DataType:
        """Return the type of signed 64-bit integers."""
        return DataType("BIGINT", Types.LONG(), nullable)

    @staticmethod
    def FLOAT(nullable: bool = True) -> DataType:
        """Return the type of 32-bit floating-point numbers."""
        return DataType("FLOAT", Types.FLOAT(), nullable)

    @staticmethod
    def DOUBLE(nullable: bool = True) -> DataType:
        """Return the type of 64-bit floating-point numbers, like Python's `float`."""
        return DataType("DOUBLE", Types.DOUBLE(), nullable)

    @staticmethod
    def DECIMAL(precision: int, scale: int, nullable: bool = True) -> DataType:
        """Return the type of `Decimal` values with `precision` digits, `scale` after the point.

        The precision is at most 38.
        """
        require_int("DataTypes.DECIMAL", precision, 1, 38)
        require_int("DataTypes.DECIMAL", scale, 0, precision)
        return DataType("DECIMAL", Types.BIG_DEC(), nullable, (precision, scale))

    @staticmethod
    def BYTES(nullable: bool = True) -> DataType:
        """Return the type of binary data of any length."""
        return DataType("BYTES", BYTES, nullable)

    @staticmethod
    def CHAR(length: int, nullable: bool = True) -> DataType:
        """Return the type of text that has exactly `length` characters."""
        return _sized("CHAR", Types.STRING(), length, nullable)

    @staticmethod
    def VARCHAR(length: int, nullable: bool = True) -> DataType:
        """Return the type of text that has at most `length` characters."""
        return _sized("VARCHAR", Types.STRING(), length, nullable)

    @staticmethod
    def BINARY(length: int, nullable: bool = True) -> DataType:
        """Return the type of binary data that has exactly `length` bytes."""
        return _sized("BINARY", BYTES, length, nullable)

    @staticmethod
    def VARBINARY(length: int, nullable: bool = True) -> DataType:
        """Return the type of binary data that has at most `length` bytes."""
        return _sized("VARBINARY", BYTES, length, nullable)

    @staticmethod
    def DATE(nullable: bool = True) -> DataType:
        """Return the type of calendar days, whose values are `datetime.date`."""
        return DataType("DATE", LOCAL_DATE, nullable)

    @staticmethod
    def TIME(precision: int = 0, nullable: bool = True) -> DataType:
        """Return the type of times of day, with `precision` digits after the seconds."""
        return _timed("TIME", LOCAL_TIME, precision, nullable)

    @staticmethod
    def TIMESTAMP(precision: int = 6, nullable: bool = True) -> DataType:
        """Return the type of a date and time with no zone, and `precision` fractional digits."""
        return _timed("TIMESTAMP", LOCAL_DATE_TIME, precision, nullable)

    @staticmethod
    def TIMESTAMP_LTZ(precision: int = 6, nullable: bool = True) -> DataType:
        """Return the type of points in time, which are shown in the session's time zone."""
        return _timed("TIMESTAMP_LTZ", Types.INSTANT(), precision, nullable)

    TIMESTAMP_WITH_LOCAL_TIME_ZONE = TIMESTAMP_LTZ

    @staticmethod
    def ARRAY(element_type: DataType, nullable: bool = True) -> DataType:
        """Return the type of lists whose elements all have `element_type`."""
        info = Types.LIST(_info("ARRAY", element_type))
        return DataType("ARRAY", info, nullable, (), (element_type,))

    @staticmethod
    def MAP(key_type: DataType, value_type: DataType, nullable: bool = True) -> DataType:
        """Return the type of dicts with keys and values of these types."""
        info = Types.MAP(_info("MAP", key_type), _info("MAP", value_type))
        return DataType("MAP", info, nullable, (), (key_type, value_type))

    @staticmethod
    def ROW(row_fields: Sequence[RowField] = (), nullable: bool = True) -> DataType:
        """Return the type of a `Row` with these fields, which `DataTypes.FIELD` builds."""
        fields = tuple(require_instance("DataTypes.ROW", field, RowField) for field in row_fields)
        info = Types.ROW_NAMED([f.name for f in fields], [f.data_type._type_info for f in fields])
        return DataType("ROW", info, nullable, (), fields)

    @staticmethod
    def MULTISET(element_type: DataType, nullable: bool = True) -> DataType:
        """Return the type of a set with repeats. Its values are dicts from element to count."""
        info = Types.MAP(_info("MULTISET", element_type), Types.INT())
        return DataType("MULTISET", info, nullable, (), (element_type,))

    LIST_VIEW = ARRAY
    MAP_VIEW = MAP

    @staticmethod
    def FIELD(name: str, data_type: DataType, description: str | None = None) -> RowField:
        """Return a named field, for use in `DataTypes.ROW`."""
        require_instance("DataTypes.FIELD", name, str)
        return RowField(name, require_instance("DataTypes.FIELD", data_type, DataType), description)


for _name in (
    *("NULL", "INTERVAL"),
    *("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"),
):
    setattr(DataTypes, _name, unsupported_class(f"DataTypes.{_name}", _absent.ADVICE))

"""Rows: records whose fields are read by position or by name."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from headrace._engine.core.naming import public

_KIND_SYMBOLS = ("+I", "-U", "+U", "-D")


@public("headrace.common.types")
class RowKind(Enum):
    """Says which change a row stands for in a changelog.

    An update is an `UPDATE_BEFORE` row with the old values, and an `UPDATE_AFTER` row with the new.
    """

    INSERT = 0
    UPDATE_BEFORE = 1
    UPDATE_AFTER = 2
    DELETE = 3

    def __str__(self) -> str:
        return _KIND_SYMBOLS[self._value_]


_INSERT = RowKind.INSERT


@public("headrace.common.types")
class Row:
    """Holds the fields of a record by position, and optionally by name. It is mutable.

    A row is not a tuple, and never equals one. Named rows are equal whatever the order of their
    fields.

    Examples:
        >>> row = Row(site="weir", level=3)
        >>> row.site, row["level"], row[0]
        ('weir', 3, 'weir')
    """

    __slots__ = ("_fields", "_row_kind", "_values")

    _values: list[Any]
    # Rows of one type share this list, so it is replaced and never changed in place.
    _fields: list[str] | None
    _row_kind: RowKind

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        if not kwargs:
            self._values = [*args]
            self._fields = None
        elif args:
            raise ValueError("Row() takes its fields by position or by name, not both")
        else:
            self._values = [*kwargs.values()]
            self._fields = [*kwargs]
        self._row_kind = _INSERT

    @staticmethod
    def of_kind(row_kind: RowKind, *args: Any, **kwargs: Any) -> "Row":
        """Return a row of these fields that stands for the given kind of change."""
        row = Row(*args, **kwargs)
        row.set_row_kind(row_kind)
        return row

    def get_row_kind(self) -> RowKind:
        """Return the change that the row stands for, which by default is `RowKind.INSERT`."""
        return self._row_kind

    def set_row_kind(self, row_kind: RowKind) -> None:
        """Set the change that the row stands for."""
        if not isinstance(row_kind, RowKind):
            raise TypeError(f"the kind of a Row is a RowKind, not {row_kind!r}")
        self._row_kind = row_kind

    def set_field_names(self, field_names: Sequence[str] | None) -> None:
        """Give the fields these names, in order. None removes the names."""
        self._fields = None if field_names is None else list(field_names)

    def get_fields_by_names(self, names: Sequence[str]) -> list[Any]:
        """Return the values in the order of `names`. A row without names gives all its values."""
        if self._fields is None or self._fields == names:
            return self._values
        return [self[name] for name in names]

    def as_dict(self, recursive: bool = False) -> dict[str, Any]:
        """Return a dict of the fields by name. `recursive` also turns rows inside it into dicts."""
        if self._fields is None:
            raise TypeError(f"as_dict() needs a row with field names, not {self!r}")
        values = map(_without_rows, self._values) if recursive else self._values
        return dict(zip(self._fields, values, strict=False))

    def _no_field(self, name: object) -> str:
        known = "no field names" if self._fields is None else f"the fields {self._fields}"
        return f"no field {name!r} in a row with {known}"

    def __getitem__(self, item: int | slice | str) -> Any:
        if not isinstance(item, str):
            return self._values[item]
        try:
            return self._values[(self._fields or ()).index(item)]
        except ValueError:
            raise ValueError(self._no_field(item)) from None
        except IndexError:
            raise KeyError(item) from None

    def __setitem__(self, key: int | slice | str, value: Any) -> None:
        if not isinstance(key, str):
            self._values[key] = value
        elif self._fields is None:
            raise KeyError(self._no_field(key))
        elif key in self._fields:
            self._values[self._fields.index(key)] = value
        else:
            raise ValueError(self._no_field(key))

    def __getattr__(self, item: str) -> Any:
        if item.startswith("_"):
            raise AttributeError(item)
        try:
            return self._values[(self._fields or ()).index(item)]
        except (ValueError, IndexError):
            raise AttributeError(self._no_field(item)) from None

    def __call__(self, *args: Any) -> "Row":
        """Use a row of names as a factory: `Row("site", "level")("weir", 3)`."""
        if len(args) > len(self._values):
            raise ValueError(f"{self!r} names {len(self)} fields, but got {len(args)} values")
        return make_row([*args], self._values.copy(), self._row_kind)

    def __contains__(self, item: object) -> bool:
        return item in (self._values if self._fields is None else self._fields)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or self._row_kind is not other._row_kind:
            return False
        if self._fields == other._fields:
            return self._values == other._values
        if self._fields is None or other._fields is None:
            return False
        return self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        if self._fields is None:
            return hash(tuple(self._values))
        return hash(frozenset(self.as_dict().items()))

    def __repr__(self) -> str:
        if self._fields is None:
            return f"<Row({', '.join(map(repr, self._values))})>"
        pairs = zip(self._fields, self._values, strict=False)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"

    def __copy__(self) -> "Row":
        return make_row(self._values.copy(), self._fields, self._row_kind)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        if self._row_kind is _INSERT:
            return make_row, (self._values, self._fields)
        return make_row, (self._values, self._fields, self._row_kind)


_allocate = object.__new__


@public("headrace.common.types")
def make_row(values: list[Any], fields: list[str] | None, kind: RowKind = _INSERT) -> Row:
    """A row that owns `values` and shares `fields`, with no checks.

    Pickled rows call this function, so its name and parameters are part of the checkpoint format.
    """
    row = _allocate(Row)
    row._values = values
    row._fields = fields
    row._row_kind = kind
    return row


def _without_rows(value: Any) -> Any:
    if isinstance(value, Row):
        return value.as_dict(recursive=True)
    if isinstance(value, list):
        return [_without_rows(element) for element in value]
    if isinstance(value, dict):
        return {key: _without_rows(element) for key, element in value.items()}
    return value

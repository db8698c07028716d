"""The older form of a table's schema."""

from collections.abc import Sequence

from headrace.table.types import DataType, DataTypes

__all__ = ["TableSchema"]


class TableSchema:
    """Holds the names and the types of a table's columns. It is the older `ResolvedSchema`."""

    def __init__(self, field_names: Sequence[str], data_types: Sequence[DataType]) -> None:
        self._types = dict(zip(field_names, data_types, strict=True))

    def get_field_count(self) -> int:
        """Return the number of columns."""
        return len(self._types)

    def get_field_names(self) -> list[str]:
        """Return the names of the columns, in order."""
        return list(self._types)

    def get_field_data_types(self) -> list[DataType]:
        """Return the types of the columns, in order."""
        return list(self._types.values())

    def get_field_name(self, field_index: int) -> str | None:
        """Return the name of the column at this position from 0, or None if there is none."""
        return dict(enumerate(self._types)).get(field_index)

    def get_field_data_type(self, field: int | str) -> DataType | None:
        """Return the type of the column with this name or position, or None if there is none."""
        return self._types.get(
            field if isinstance(field, str) else self.get_field_name(field) or ""
        )

    def to_row_data_type(self) -> DataType:
        """Return a ROW type that has a field for each column."""
        return DataTypes.ROW([DataTypes.FIELD(*each) for each in self._types.items()])

    def __repr__(self) -> str:
        return "root\n" + "".join(
            f" |-- {name}: {type_!r}\n" for name, type_ in self._types.items()
        )

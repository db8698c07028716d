"""The older form of a table's schema."""

from collections.abc import Sequence

from headrace.table.types import DataType, DataTypes

__all__ = ["TableSchema"]


class TableSchema:
    def __init__(self, field_names: Sequence[str], data_types: Sequence[DataType]) -> None:
        self._types = dict(zip(field_names, data_types, strict=True))

    def get_field_count(self) -> int:
        return len(self._types)

    def get_field_names(self) -> list[str]:
        return list(self._types)

    def get_field_data_types(self) -> list[DataType]:
        return list(self._types.values())

    def get_field_name(self, field_index: int) -> str | None:
        return dict(enumerate(self._types)).get(field_index)

    def get_field_data_type(self, field: int | str) -> DataType | None:
        return self._types.get(
            field if isinstance(field, str) else self.get_field_name(field) or ""
        )

    def to_row_data_type(self) -> DataType:
        return DataTypes.ROW([DataTypes.FIELD(*each) for each in self._types.items()])

    def __repr__(self) -> str:
        return "root\n" + "".join(
            f" |-- {name}: {type_!r}\n" for name, type_ in self._types.items()
        )

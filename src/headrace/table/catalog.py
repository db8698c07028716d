"""The schema of a table whose columns are known. There is no catalog but the one in memory."""

from collections.abc import Sequence

from headrace._sql.commands import extras_of, time_mark
from headrace._sql.data_types import data_type
from headrace._sql.plan import Field
from headrace._sql.syntax import tree
from headrace._sql.types import quoted, row_of
from headrace.table import _absent
from headrace.table.types import DataType

__all__ = ["ResolvedSchema"]

__getattr__ = _absent.stand_in

_BARE_NAMES = {"STRING": "VARCHAR", "BYTES": "VARBINARY", "TIMESTAMP_LTZ": "LOCALZONEDTIMESTAMP"}


class _ColumnType(DataType):
    """As in PyFlink, `str` of a column's type is only its name."""

    def __str__(self) -> str:
        return _BARE_NAMES.get(self._name, self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataType) and vars(self) == vars(other)

    __hash__ = DataType.__hash__


class ResolvedSchema:
    """Describes a table whose column types are all known. `str` of it lists the columns."""

    def __init__(
        self, fields: Sequence[Field], definition: tree.TableDefinition | None = None
    ) -> None:
        self._fields = fields
        plain = tuple(tree.ColumnDefinition(each.name, each.type) for each in fields)
        self._definition = definition or tree.TableDefinition(plain)

    def get_column_count(self) -> int:
        """Return the number of columns, including computed and metadata columns."""
        return len(self._fields)

    def get_column_names(self) -> list[str]:
        """Return the names of the columns, in order."""
        return [each.name for each in self._fields]

    def get_column_data_types(self) -> list[DataType]:
        """Return the types of the columns, in order."""
        return [_ColumnType(**vars(data_type(each.type))) for each in self._fields]

    def get_primary_key_indexes(self) -> list[int]:
        """Return the positions of the primary key's columns, which count from 0."""
        return [self.get_column_names().index(each) for each in self._definition.primary_key]

    def to_physical_row_data_type(self) -> DataType:
        """Return a ROW type of the stored columns, without the computed and metadata ones."""
        stored = [c for c in self._definition.columns if c.type and not c.metadata_key]
        return data_type(
            row_of([c.name for c in stored], [c.type for c in stored if c.type]).not_null
        )

    def __str__(self) -> str:
        definition = self._definition
        lines = [
            f"{quoted(field.name)} {field.type}{time_mark(field)} {extras_of(column)}".rstrip()
            for field, column in zip(self._fields, definition.columns, strict=True)
        ]
        if mark := definition.watermark:
            type_ = self._fields[self.get_column_names().index(mark.column)].type
            lines.append(f"WATERMARK FOR {quoted(mark.column)}: {type_} AS {mark.text}")
        if key := definition.primary_key:
            name = quoted("PK_" + "_".join(key))
            lines.append(
                f"CONSTRAINT {name} PRIMARY KEY ({', '.join(map(quoted, key))}) NOT ENFORCED"
            )
        return "(\n  " + ",\n  ".join(lines) + "\n)"

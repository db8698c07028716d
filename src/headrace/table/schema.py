"""The columns, the watermark and the key of a table, as the Table API declares them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from headrace._sql.data_types import sql_type
from headrace._sql.syntax import tree
from headrace.table.catalog import ResolvedSchema
from headrace.table.expression import Expression
from headrace.table.types import DataType

__all__ = ["Schema"]


def _expression(given: str | Expression) -> tuple[tree.Expression, str]:
    if isinstance(given, Expression):
        return given._node, str(given)
    from headrace._sql.syntax.statements import parse_expression

    return parse_expression(given)


class Schema:
    """Declares the columns, the watermark and the primary key of a table.

    Start with `Schema.new_builder()`.
    """

    def __init__(self, definition: tree.TableDefinition) -> None:
        self._definition = definition

    @staticmethod
    def new_builder() -> Schema.Builder:
        """Return a builder that has no columns yet."""
        return Schema.Builder()

    class Builder:
        """Collects the parts of a schema. Columns keep the order in which they are added."""

        def __init__(self) -> None:
            self._definition = tree.TableDefinition()

        def _with(self, *columns: tree.ColumnDefinition, **changes: Any) -> Self:
            self._definition = replace(
                self._definition, columns=(*self._definition.columns, *columns), **changes
            )
            return self

        def from_schema(self, unresolved_schema: Schema | ResolvedSchema) -> Self:
            """Add the columns of another schema, and take over its watermark and primary key."""
            other, own = unresolved_schema._definition, self._definition
            key, watermark = other.primary_key or own.primary_key, other.watermark or own.watermark
            return self._with(*other.columns, primary_key=key, watermark=watermark)

        def from_resolved_schema(self, resolved_schema: ResolvedSchema) -> Self:
            """Add the columns, the watermark and the primary key of an existing table."""
            return self.from_schema(resolved_schema)

        def from_row_data_type(self, data_type: DataType) -> Self:
            """Add a column for each field of a ROW type."""
            row = sql_type(data_type)
            return self._with(*map(tree.ColumnDefinition, row.names, row.parts))

        def from_fields(
            self, field_names: Sequence[str], field_data_types: Sequence[DataType]
        ) -> Self:
            """Add a column for each name, with the type at the same position."""
            for name, data_type in zip(field_names, field_data_types, strict=True):
                self.column(name, data_type)
            return self

        def column(self, column_name: str, data_type: DataType | str) -> Self:
            """Add a stored column. The type is a `DataType`, or SQL such as `"DECIMAL(10, 2)"`."""
            return self._with(tree.ColumnDefinition(column_name, sql_type(data_type)))

        def column_by_expression(self, column_name: str, expr: str | Expression) -> Self:
            """Add a column that is computed from the stored ones."""
            value, text = _expression(expr)
            return self._with(tree.ColumnDefinition(column_name, computed=value, text=text))

        def column_by_metadata(
            self,
            column_name: str,
            data_type: DataType | str,
            metadata_key: str | None = None,
            is_virtual: bool = False,
        ) -> Self:
            """Add a column that the connector provides, such as a message's `timestamp`.

            `metadata_key` is the column's name by default. A virtual column is read and never
            written.
            """
            key = metadata_key or column_name
            return self._with(
                tree.ColumnDefinition(column_name, sql_type(data_type), None, key, is_virtual)
            )

        def watermark(self, column_name: str, watermark_expr: str | Expression) -> Self:
            """Make the column the table's event time, with the expression as its watermark."""
            return self._with(
                watermark=tree.WatermarkDefinition(column_name, *_expression(watermark_expr))
            )

        def primary_key(self, *column_names: str) -> Self:
            """Declare that these columns identify a row. The data is not checked against it."""
            return self._with(primary_key=column_names)

        def primary_key_named(self, constraint_name: str, *column_names: str) -> Self:
            """Declare the primary key, as `primary_key` does. The constraint's name is not kept."""
            return self.primary_key(*column_names)

        def build(self) -> Schema:
            """Return the schema. It is checked when a table is made from it."""
            return Schema(self._definition)

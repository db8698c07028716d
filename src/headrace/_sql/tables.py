"""A table's definition, with its columns typed and its expressions bound."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from headrace._sql.expressions import Expr
from headrace._sql.plan import Field
from headrace._sql.syntax.tree import ColumnDefinition, TableDefinition
from headrace._sql.types import SqlType, row_of

if TYPE_CHECKING:
    from headrace._sql.connectors.base import Connector


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    definition: TableDefinition
    fields: tuple[Field, ...]
    exprs: tuple[Expr, ...]
    """The value of each column. They read only columns that are not computed."""
    rowtime: int | None = None
    watermark: Expr | None = None
    """Over all the columns. With a `rowtime` and no expression, the source makes watermarks."""
    new_connector: Callable[[Table], Connector] | None = field(default=None, repr=False)
    """For a table that is a data stream, and so has no options."""

    @property
    def columns(self) -> tuple[ColumnDefinition, ...]:
        return self.definition.columns

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.fields]

    @property
    def physical(self) -> list[int]:
        """The columns that a format reads and writes."""
        return [i for i, c in enumerate(self.columns) if not (c.computed or c.metadata_key)]

    @property
    def metadata(self) -> dict[int, str]:
        return {i: c.metadata_key for i, c in enumerate(self.columns) if c.metadata_key}

    @property
    def writable(self) -> list[int]:
        return [i for i, c in enumerate(self.columns) if not (c.computed or c.is_virtual)]

    @property
    def primary_key(self) -> list[int]:
        return [self.names.index(each) for each in self.definition.primary_key]

    def row_type(self, columns: Sequence[int]) -> SqlType:
        fields = [self.fields[each] for each in columns]
        return row_of([each.name for each in fields], [each.type for each in fields]).not_null

    def label(self, column: int) -> str:
        """For an error about one of the column's values."""
        return f"the column {self.fields[column].name!r} of {self.name}"

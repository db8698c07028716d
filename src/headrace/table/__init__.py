"""`DataTypes`, which file formats need. The Table API and SQL are out of scope."""

from headrace._engine.core.row import Row, RowKind
from headrace.table import _out_of_scope
from headrace.table.types import DataTypes

__all__ = ["DataTypes", "Row", "RowKind"]

__getattr__ = _out_of_scope.stand_in
_out_of_scope.register_modules()

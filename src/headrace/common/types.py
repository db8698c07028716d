"""Rows: records whose fields are read by position or by name."""

from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.row import make_row as make_row  # Pickled rows look for it here.

__all__ = ["Row", "RowKind"]

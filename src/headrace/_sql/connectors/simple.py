"""The connectors `print` and `blackhole`."""

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.rendering import java_format
from headrace._engine.core.row import RowKind
from headrace._engine.operators.client_sinks import PrintSink
from headrace._sql.connectors.base import Changes, Connector, Writer
from headrace._sql.connectors.options import Options
from headrace._sql.data_types import type_information
from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.external import to_python
from headrace._sql.functions.casts import row_from
from headrace._sql.tables import Table
from headrace._sql.types import RAW
from headrace.datastream.connectors.base import Column, Encoding, Sink, SinkContext, SinkWriter


def as_row(values: Sequence[Expr], names: Sequence[str] | None, kind: Expr) -> Expr:
    """A `Row` of values that are Python's objects already."""
    args = (
        row_from(values),
        constant(None if names is None else tuple(names)),
        constant(tuple(RowKind)),
        kind,
    )
    code = f"make_row(list({{0}}), {'{1}' if names is None else 'list({1})'}, {{2}}[{{3}}])"
    return Call("ROW_OBJECT", args, RAW.not_null, code, strict=False)


class Print(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._identifier = options.text("print-identifier")
        options.only("standard-error", "false")

    def accepted_changes(self) -> Changes:
        return Changes.ALL

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        row = as_row([to_python(each, uses_instants=True) for each in columns], None, kind)
        spell = java_format(type_information(self.table.row_type(self.table.writable)))
        return Writer(Call("PRINTED", (row,), RAW.not_null, spell), PrintSink(self._identifier))


class Blackhole(Connector):
    needs_old_rows = False

    def accepted_changes(self) -> Changes:
        return Changes.ALL

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        return Writer(kind, _Discarding())


class _Discarding(Sink, SinkWriter):
    _only_reads_records = True

    def create_writer(self, context: SinkContext) -> SinkWriter:
        return self

    def write(self, record: Any, timestamp: int | None) -> None:
        pass

    def get_encoding(self) -> Encoding:
        return Encoding(lambda kind, _: (kind,), (int,))

    def write_columns(self, columns: Sequence[Column]) -> None:
        pass

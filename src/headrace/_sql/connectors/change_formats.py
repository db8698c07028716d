"""The formats `debezium-json` and `canal-json`, whose records say what has changed in a table."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._sql.connectors.options import Options
from headrace._sql.connectors.text_formats import Json
from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.functions.casts import row_from
from headrace._sql.operators.base import DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE
from headrace._sql.types import RAW, STRING, SqlType, array_of, row_of

Change = tuple[Any, int]


def _chosen(kind: Expr, if_added: Expr, if_taken_back: Expr) -> Expr:
    return Call("BY_KIND", (kind, if_added, if_taken_back), RAW, "{2} if {0} & 1 else {1}", False)


def _refuse(is_lenient: bool, problem: str) -> None:
    if not is_lenient:
        raise BadRecordError(problem)


class Debezium(Json):
    """As in Flink, an update is written as a delete and an insert."""

    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self._has_schema = options.flag("schema-include")
        self.changes_of = partial(_debezium_changes, self._has_schema, self.skips_bad_records)

    def _envelope(self, row: SqlType) -> SqlType:
        return row_of(("before", "after", "op"), (row.or_null, row.or_null, STRING))

    @property
    def read(self) -> SqlType:
        envelope = self._envelope(self.row)
        return row_of(["payload"], [envelope]) if self._has_schema else envelope

    @property
    def written(self) -> SqlType:
        return self._envelope(super().written)

    def encoded(self, columns: Sequence[Expr], kind: Expr) -> list[Expr]:
        row, none = row_from(super().encoded(columns, kind)), constant(None)
        return [
            _chosen(kind, none, row),
            _chosen(kind, row, none),
            _chosen(kind, constant("c"), constant("d")),
        ]


def _debezium_changes(has_schema: bool, is_lenient: bool, record: Any) -> Iterator[Change]:
    if has_schema and record[0] is None:
        return
    before, after, op = record[0] if has_schema else record
    if op not in ("c", "r", "u", "d"):
        _refuse(is_lenient, f"a Debezium record has the unknown op {shorten(op)}")
    elif op in "ud" and before is None:
        _refuse(
            is_lenient,
            "a Debezium record lacks `before`. In Postgres, set REPLICA IDENTITY FULL",
        )
    elif op != "d" and after is None:
        _refuse(is_lenient, "a Debezium record lacks `after`")
    elif op == "u":
        yield before, UPDATE_BEFORE
        yield after, UPDATE_AFTER
    else:
        yield (before, DELETE) if op == "d" else (after, INSERT)


class Canal(Json):
    """It is only written. An update becomes a delete and an insert."""

    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self.changes_of = list

    @property
    def read(self) -> SqlType:
        raise self._lacks("be read")

    @property
    def written(self) -> SqlType:
        return row_of(("data", "type"), (array_of(super().written), STRING))

    def encoded(self, columns: Sequence[Expr], kind: Expr) -> list[Expr]:
        data = Call("ARRAY", (row_from(super().encoded(columns, kind)),), RAW, "[{0}]")
        return [data, _chosen(kind, constant("INSERT"), constant("DELETE"))]

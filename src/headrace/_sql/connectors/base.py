"""What a connector gives the planner."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from headrace._engine.core.option_values import duration, whole
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, suggestion
from headrace._sql.expressions import Call, Column, Expr
from headrace._sql.external import required
from headrace._sql.functions.casts import cast
from headrace._sql.operators.calls import Finder
from headrace._sql.tables import Table
from headrace._sql.types import RAW
from headrace.common import WatermarkStrategy
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Sink, Source

RECORD = Column(0, RAW.not_null)
"""In the expressions of a `Reader` or a `Lookup`, the source's record."""


def item(container: Expr, index: int, nullable: bool = True) -> Expr:
    """An item of a Python tuple or `Row`. It is NULL if the container is None."""
    return Call("ITEM", (container,), RAW.with_nullable(nullable), f"{{0}}[{index}]")


class Changes(Enum):
    """What a sink takes."""

    INSERTS = auto()
    UPSERTS = auto()
    ALL = auto()


class Reader(NamedTuple):
    records: DataStream
    columns: Mapping[int, Expr]
    """The value of each of the table's columns that is not computed."""
    source: DataStream | None = None
    """The stream straight from the source, if the connector made one."""
    is_bounded: bool = True
    kind: Expr | None = None
    """The kind of change, unless all records are inserts."""
    is_upsert: bool = False


class Writer(NamedTuple):
    record: Expr
    sink: Sink


class Lookup(NamedTuple):
    finder: Finder
    columns: Mapping[int, Expr]
    cache_rows: int = 0
    cache_ms: int = 60_000


class Connector:
    """A subclass reads all of its options in `__init__`, so that unknown ones can be refused."""

    has_own_watermarks = False
    needs_old_rows = True
    """Whether a sink that takes all changes has any use for UPDATE_BEFORE."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table = table
        self.sink_parallelism = options.get("sink.parallelism", whole(1))
        self.idle_timeout_ms = options.get("scan.watermark.idle-timeout", duration(0))
        self._scan_parallelism = options.get("scan.parallelism", whole(1))

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        raise SqlError(f"The connector of {self.table.name} can only write.")

    def accepted_changes(self) -> Changes:
        return Changes.INSERTS

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        """`columns` are the table's writable ones. The INSERT has values for those in `given`."""
        raise SqlError(f"The connector of {self.table.name} can only read.")

    def lookup(self, key: Sequence[int]) -> Lookup:
        raise SqlError(
            f"The connector of {self.table.name} cannot look rows up. Those of jdbc and "
            "filesystem can."
        )

    def stream_from(self, env: StreamExecutionEnvironment, source: Source) -> DataStream:
        stream = env.from_source(source, WatermarkStrategy.no_watermarks(), self.table.name)
        return stream.set_parallelism(self._scan_parallelism or -1)

    def metadata_columns(self, available: Mapping[str, Expr]) -> dict[int, Expr]:
        table, columns = self.table, {}
        self.require_metadata(table.metadata, list(available))
        for index, key in table.metadata.items():
            value = cast(available[key], table.fields[index].type)
            columns[index] = (
                value if table.fields[index].type.nullable else required(value, table.label(index))
            )
        return columns

    def require_metadata(self, used: Mapping[int, str], known: Sequence[str]) -> None:
        for index, key in used.items():
            if key not in known:
                hint = suggestion(key, known) or " If it is only to be read, add VIRTUAL."
                place = self.table.columns[index].place
                raise SqlError(f"The connector has no metadata '{key}' for this use.{hint}", place)

    def by_column(self, columns: Sequence[Expr], metadata: Sequence[str] = ()) -> dict[int, Expr]:
        """The values that are to be written, by their position in the table."""
        values = dict(zip(self.table.writable, columns, strict=True))
        self.require_metadata(
            {i: k for i, k in self.table.metadata.items() if i in values}, metadata
        )
        return values

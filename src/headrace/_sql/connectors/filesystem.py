"""The connector `filesystem`. Partition columns are folders such as `day=2025-01-31`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO
from urllib.parse import unquote

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.option_values import duration
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace._sql.connectors.base import RECORD, Changes, Connector, Lookup, Reader, Writer, item
from headrace._sql.connectors.formats import format_of
from headrace._sql.connectors.options import Options
from headrace._sql.errors import unsupported
from headrace._sql.expressions import Expr, constant
from headrace._sql.external import required
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import cast, retyped, row_from
from headrace._sql.lowering.streams import stateless
from headrace._sql.operators.calls import Finder
from headrace._sql.tables import Table
from headrace._sql.types import INT, STRING
from headrace.common import Duration
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors._partitions import Partitions
from headrace.datastream.connectors.file_system import BucketAssigner, FileSink, FileSource

_ESCAPED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{}\[\]^]""")


class FileSystem(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._path = options.required("path")
        self._partitions = [table.names.index(each) for each in table.definition.partition_keys]
        self._in_files = [each for each in table.physical if each not in self._partitions]
        self._format = format_of(options, "format", table, self._in_files)
        self._null_name = options.text("partition.default-name") or "__DEFAULT_PARTITION__"
        self._interval_ms = options.get("source.monitor-interval", duration(1))
        # Each checkpoint ends the open files, as it does in Flink for every format but text.
        rolling = ("file-size", "rollover-interval", "check-interval", "inactivity-interval")
        options.without_effect(*(f"sink.rolling-policy.{each}" for each in rolling))
        options.without_effect(
            "auto-compaction", "compaction.file-size", "source.report-statistics"
        )
        options.without_effect("sink.shuffle-by-partition.enable")
        options.only("sink.partition-commit.policy.kind")

    def _source(self) -> tuple[FileSource, dict[int, Expr]]:
        table, format_ = self.table, self._format.file_reader()
        needs_path = bool(self._partitions or table.metadata)
        if needs_path and self._format.changes_of:
            raise unsupported(f"partitions or metadata with the format '{self._format.name}'")
        builder = FileSource.for_record_stream_format(
            _WithPath(format_) if needs_path else format_, self._path
        )
        if self._interval_ms:
            builder.monitor_continuously(Duration.of_millis(self._interval_ms))
        is_pair = needs_path or self._format.changes_of
        record, path = (
            item(RECORD, 0, False) if is_pair else RECORD,
            retyped(item(RECORD, 1), STRING.not_null),
        )
        columns = dict(zip(self._in_files, self._format.decoded(record), strict=True))
        name = strict("FILE_NAME", "{0}.rpartition('/')[2]", STRING.not_null, path)
        columns |= self.metadata_columns({"file.path": path, "file.name": name})
        for index in self._partitions:
            key, type_ = constant(table.names[index]), table.fields[index].type
            text = strict(
                "PARTITION", _partition_value, STRING, path, key, constant(self._null_name)
            )
            columns[index] = (
                cast(text, type_)
                if type_.nullable
                else required(cast(text, type_), table.label(index))
            )
        return builder.build(), columns

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        source, columns = self._source()
        records = stream = self.stream_from(env, source)
        if self._format.skips_bad_records:
            stream.skip_bad_records()
        kind = None
        if self._format.changes_of:
            records = stateless(stream, "flat_map", self._format.changes_of, (), "Changes")
            kind = retyped(item(RECORD, 1), INT.not_null)
        return Reader(records, columns, stream, source.is_bounded(), kind)

    def lookup(self, key: Sequence[int]) -> Lookup:
        if self._interval_ms or self._format.changes_of:
            raise unsupported("a look-up in files that are watched or that hold changes")
        source, columns = self._source()
        return Lookup(_WholeInput(source, self._format.skips_bad_records), columns)

    def accepted_changes(self) -> Changes:
        return Changes.ALL if self._format.changes_of else Changes.INSERTS

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        values = self.by_column(columns)
        sink = FileSink.for_bulk_format(self._path, self._format.file_writer())
        fields = self._format.encoded([values[each] for each in self._in_files], kind)
        if not self._partitions:
            sink.with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
            return Writer(row_from(fields), sink.build())
        if self._format.changes_of:
            raise unsupported(f"partitions with the format '{self._format.name}'")
        texts = row_from([cast(values[each], STRING) for each in self._partitions])
        folders = _Folders(self.table.definition.partition_keys, self._null_name)
        return Writer(
            row_from([row_from(fields), texts]), sink.with_bucket_assigner(folders).build()
        )


class _Folders(Partitions):
    def __init__(self, names: Sequence[str], null_name: str) -> None:
        super().__init__(len(names))
        self._names, self._null_name = names, null_name

    def folder_of(self, values: Sequence[str | None]) -> str:
        texts = (self._null_name if each is None else _escaped(each) for each in values)
        return "/".join(f"{_escaped(n)}={text}" for n, text in zip(self._names, texts, strict=True))


@lru_cache(maxsize=1024)
def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)


@lru_cache(maxsize=1024)
def _partition_value(path: str, name: str, null_name: str) -> str | None:
    for folder in reversed(path.split("/")[:-1]):
        key, found, value = folder.partition("=")
        if found and unquote(key) == name:
            return None if value == null_name else unquote(value)
    raise BadRecordError(
        f"{path} is in no folder named {name}=..., though the table is partitioned so"
    )


class _WithPath(FileFormat):
    """Pairs each record with the path of its file."""

    def __init__(self, inner: FileFormat) -> None:
        self._inner, self._unpacks_itself = inner, inner._unpacks_itself

    def get_produced_type(self) -> TypeInformation:
        return Types.PICKLED_BYTE_ARRAY()

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Any]:
        for records, *rest in self._inner.read(file, path, position):
            yield [(each, path) for each in records], *rest


class _WholeInput(Finder):
    finds_all = True

    def __init__(self, source: FileSource, skips_bad_records: bool) -> None:
        self._source, self._skips_bad_records = source, skips_bad_records

    def find(self, keys: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        for path in self._source.list_splits(1):
            for reading in self._source.read(path, None):
                if len(reading) == 3 and reading[2] and not self._skips_bad_records:
                    raise BadRecordError(str(reading[2][0]))
                yield from reading[0]

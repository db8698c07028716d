"""Parquet files. `docs/formats.md` has the rules."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace._engine.core.columns import Encoding
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import MAX_RECORD_SIZE
from headrace._engine.core.sources import Reading
from headrace._engine.core.typeinfo import TypeInformation
from headrace.common.serialization import RowDataBulkWriterFactory
from headrace.datastream.connectors.file_system import BulkFormat, StreamFormat
from headrace.datastream.formats._avro_columns import data_type_of
from headrace.datastream.formats._fitting import RowFitter
from headrace.datastream.formats._rows import require_row_type
from headrace.datastream.formats.avro import AvroSchema, GenericRecordAvroTypeInfo
from headrace.table.types import DataType

__all__ = [
    "AvroParquetReaders",
    "AvroParquetWriters",
    "ParquetBulkWriters",
    "ParquetColumnarRowInputFormat",
]

_GROUP_BYTES = 2**25
_CODECS = "UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD", "BROTLI", "LZ4_RAW"
_WRITER_SETTINGS = (
    "parquet.block.size",
    "parquet.compression",
    "parquet.enable.dictionary",
    "parquet.page.size",
)


def _checked(call: str, row_type: DataType) -> DataType:
    require_row_type(call, require_instance(call, row_type, DataType))
    import_extra("pyarrow", "parquet", "Parquet")
    return row_type


def _settings(call: str, config: Configuration | None, known: tuple[str, ...]) -> Configuration:
    """Hadoop's other keys are not about the format."""
    config = Configuration() if config is None else require_instance(call, config, Configuration)
    for key in sorted(config.key_set()):
        if key.startswith("parquet.") and key not in known:
            takes = f". It takes {', '.join(known)}" if known else ""
            raise UnsupportedError(f"{call}() does not support the setting {key!r}{takes}")
    return config


class ParquetColumnarRowInputFormat(BulkFormat):
    """Reads the columns that `row_type` names: pass it to `FileSource.for_bulk_file_format`.

    With `is_utc_timestamp=False`, an INT96 timestamp is given in the machine's zone, not in UTC.
    """

    _unpacks_itself = True

    def __init__(
        self,
        row_type: DataType,
        hadoop_config: Configuration | None = None,
        batch_size: int = 2048,
        is_utc_timestamp: bool = True,
        is_case_sensitive: bool = True,
        *,
        max_record_size: int = MAX_RECORD_SIZE,
    ) -> None:
        call = "ParquetColumnarRowInputFormat"
        self._row_type = _checked(call, row_type)
        _settings(call, hadoop_config, ())
        self._batch_size = require_int(call, batch_size, 1)
        self._is_utc_timestamp = require_instance(call, is_utc_timestamp, bool)
        self._is_case_sensitive = require_instance(call, is_case_sensitive, bool)
        self._max_record_size = require_int(call, max_record_size, 1)

    def get_produced_type(self) -> TypeInformation:
        return self._row_type._type_info

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        from headrace.datastream.formats._parquet_reading import ParquetFileReader

        return ParquetFileReader(self, path).read(file, position)


class ParquetBulkWriters:
    """Makes the format with which a `FileSink` writes rows as Parquet files."""

    @staticmethod
    def for_row_type(
        row_type: DataType, hadoop_config: Configuration | None = None, utc_timestamp: bool = False
    ) -> BulkWriterFactory:
        """Return a format that writes rows of this type, to pass to `FileSink.for_bulk_format`.

        `utc_timestamp` has no effect, since the file says that a TIMESTAMP has no zone.
        """
        require_instance("for_row_type", utc_timestamp, bool)
        return _WriterFactory("for_row_type", row_type, hadoop_config)


class _WriterFactory(RowDataBulkWriterFactory):
    _compresses_itself = True
    _suffix = ".parquet"

    def __init__(self, call: str, row_type: DataType, config: Configuration | None) -> None:
        super().__init__(_checked(call, row_type))
        config = _settings(call, config, _WRITER_SETTINGS)
        if (codec := config.get_string("parquet.compression", "SNAPPY").upper()) not in _CODECS:
            raise ValueError(
                f"{call}() needs one of {_CODECS} as parquet.compression, not {codec!r}"
            )
        self._fitter = RowFitter(require_row_type(call, row_type))
        self._group_bytes = config.get_integer("parquet.block.size", _GROUP_BYTES)
        self._options = {
            "compression": {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec),
            "use_dictionary": config.get_boolean("parquet.enable.dictionary", True),
            "data_page_size": config.get_integer("parquet.page.size", None),
        }

    def _encoding(self) -> Encoding | None:
        from headrace.datastream.formats._arrow_columns import arrow_encoding

        return arrow_encoding(self._row_type)

    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        from headrace.datastream.formats._parquet_writing import ParquetFileWriter

        return ParquetFileWriter(
            stream, self._row_type, self._fitter, self._group_bytes, self._options
        )


class AvroParquetReaders:
    """Makes the format with which a `FileSource` reads Parquet files by an Avro schema."""

    @staticmethod
    def for_generic_record(schema: AvroSchema) -> StreamFormat:
        """Return a format that reads each row as a dict of the schema's fields."""
        return _GenericRecords(require_instance("for_generic_record", schema, AvroSchema))


class _GenericRecords(StreamFormat):
    _unpacks_itself = True

    def __init__(self, schema: AvroSchema) -> None:
        self._schema = schema
        self._rows = ParquetColumnarRowInputFormat(data_type_of(schema._parsed.root))

    def get_produced_type(self) -> TypeInformation:
        return GenericRecordAvroTypeInfo(self._schema)

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        for reading in self._rows.read(file, path, position):
            records = [row.as_dict(recursive=True) for row in reading[0]]
            yield records, reading[1], reading[2] if len(reading) == 3 else ()


class AvroParquetWriters:
    """Makes the format with which a `FileSink` writes Parquet files by an Avro schema."""

    @staticmethod
    def for_generic_record(schema: AvroSchema) -> BulkWriterFactory:
        """Return a format that writes dicts of the schema's fields."""
        call = "for_generic_record"
        parsed = require_instance(call, schema, AvroSchema)._parsed
        return _WriterFactory(call, data_type_of(parsed.root), None)

"""PyFlink's Parquet classes. They import, and raise UnsupportedError when used."""

from headrace.datastream.formats._missing import declare_missing

__all__ = declare_missing(
    __name__,
    "AvroParquetReaders",
    "AvroParquetWriters",
    "ParquetBulkWriters",
    "ParquetColumnarRowInputFormat",
)

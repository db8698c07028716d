"""PyFlink's ORC classes. They import, and raise UnsupportedError when used."""

from headrace._engine.core.unsupported import unsupported_names

__all__ = ["OrcBulkWriters"]  # noqa: F822

unsupported_names(
    __name__,
    __all__,
    "Use ParquetBulkWriters, or subclass Sink in headrace.datastream.connectors.base.",
)

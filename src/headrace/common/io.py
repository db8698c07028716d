"""PyFlink's handle on Java input formats. It imports, and raises UnsupportedError when used."""

from headrace._engine.core.unsupported import unsupported_class

__all__ = ["InputFormat"]

InputFormat = unsupported_class(
    "InputFormat", "Subclass Source in headrace.datastream.connectors.base instead."
)

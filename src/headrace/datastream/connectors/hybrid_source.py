"""PyFlink's hybrid source connector, which headrace lacks: the names import, and fail when used."""

# ruff: noqa: F822

from headrace._engine.core.unsupported import unsupported_names

__all__ = ["HybridSource", "HybridSourceBuilder"]

unsupported_names(
    __name__, __all__, "Subclass Source in headrace.datastream.connectors.base instead."
)

"""PyFlink's RabbitMQ connector, which headrace lacks: the names import, and fail when used."""

# ruff: noqa: F822

from headrace._engine.core.unsupported import unsupported_names

__all__ = ["RMQConnectionConfig", "RMQSink", "RMQSource"]

unsupported_names(
    __name__, __all__, "Subclass Source or Sink in headrace.datastream.connectors.base instead."
)

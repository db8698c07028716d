"""PyFlink's Cassandra connector, which headrace lacks: the names import, and fail when used."""

# ruff: noqa: F822

from headrace._engine.core.unsupported import unsupported_names

__all__ = [
    "CassandraCommitter",
    "CassandraFailureHandler",
    "CassandraSink",
    "ClusterBuilder",
    "ConsistencyLevel",
    "MapperOptions",
]

unsupported_names(
    __name__, __all__, "Subclass Sink in headrace.datastream.connectors.base instead."
)

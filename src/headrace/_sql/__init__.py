"""Flink SQL, as a layer above the DataStream API. `docs/sql-internals.md` describes its steps."""

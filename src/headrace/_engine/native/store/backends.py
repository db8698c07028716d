"""The typed store that goes with each state backend."""

from headrace._engine.native.compiler.values import NotCompilable
from headrace._engine.native.store.base import TypedStore
from headrace._engine.native.store.heap import HeapStore
from headrace._engine.state.tables import HeapTables, Tables


def typed_store_for(tables: Tables) -> TypedStore:
    if not isinstance(tables, HeapTables):
        raise NotCompilable("keeps its state in RocksDB")
    return HeapStore(tables)

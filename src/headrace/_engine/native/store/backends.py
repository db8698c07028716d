"""The typed store that goes with each state backend."""

from typing import TYPE_CHECKING, cast

from headrace._engine.native.store.base import TypedStore
from headrace._engine.native.store.heap import HeapStore
from headrace._engine.state.tables import HeapTables, Tables

if TYPE_CHECKING:
    from headrace._engine.state.disk.tables import DiskTables


def typed_store_for(tables: Tables) -> TypedStore:
    if isinstance(tables, HeapTables):
        return HeapStore(tables)
    from headrace._engine.native.store.disk.store import DiskStore

    return DiskStore(cast("DiskTables", tables))

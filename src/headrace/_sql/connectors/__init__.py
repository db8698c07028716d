"""Flink's connectors and formats by name, on the sources and sinks of the DataStream API."""

from dataclasses import replace
from importlib import import_module

from headrace._sql.connectors.base import Connector
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, located, suggestion, unsupported
from headrace._sql.syntax.tree import TableDefinition
from headrace._sql.tables import Table

# Each is imported only when a table uses it.
_CONNECTORS = {
    "blackhole": ("simple", "Blackhole"),
    "datagen": ("datagen", "DataGenerator"),
    "filesystem": ("filesystem", "FileSystem"),
    "iceberg": ("iceberg", "Iceberg"),
    "jdbc": ("jdbc", "Jdbc"),
    "kafka": ("kafka", "Kafka"),
    "postgres-cdc": ("postgres_cdc", "PostgresCdc"),
    "print": ("simple", "Print"),
    "upsert-kafka": ("kafka", "UpsertKafka"),
}


# Flink still reads CSV files by these, and can look rows up in files only so.
_OLDER_OPTIONS = {
    "connector.type": "connector",
    "connector.path": "path",
    "format.type": "format",
    "format.field-delimiter": "csv.field-delimiter",
}


def _in_present_form(table: TableDefinition) -> TableDefinition:
    if ("connector.type", "filesystem") not in table.options:
        return table
    return replace(table, options=tuple((_OLDER_OPTIONS.get(k, k), v) for k, v in table.options))


def connector_of(table: Table) -> Connector:
    if table.new_connector:
        return table.new_connector(table)
    options = Options(table.name, _in_present_form(table.definition))
    with located(table.definition.place):
        name = options.required("connector")
        if name not in _CONNECTORS:
            known = f"The connectors are {', '.join(_CONNECTORS)}."
            if hint := suggestion(name, _CONNECTORS) if not name.endswith("-cdc") else "":
                raise SqlError(f"There is no connector '{name}'.{hint}", options.place("connector"))
            raise unsupported(f"the connector '{name}'", options.place("connector"), known)
        module, class_name = _CONNECTORS[name]
        connector: Connector = getattr(import_module(f"{__name__}.{module}"), class_name)(
            table, options
        )
        options.refuse_unknown()
    return connector

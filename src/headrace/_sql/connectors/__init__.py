"""Flink's connectors and formats by name, on the sources and sinks of the DataStream API."""

from importlib import import_module

from headrace._sql.connectors.base import Connector
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, located, suggestion, unsupported
from headrace._sql.tables import Table

# Each is imported only when a table uses it.
_CONNECTORS = {
    "blackhole": ("simple", "Blackhole"),
    "datagen": ("datagen", "DataGenerator"),
    "filesystem": ("filesystem", "FileSystem"),
    "jdbc": ("jdbc", "Jdbc"),
    "kafka": ("kafka", "Kafka"),
    "print": ("simple", "Print"),
    "upsert-kafka": ("kafka", "UpsertKafka"),
}


def connector_of(table: Table) -> Connector:
    if table.new_connector:
        return table.new_connector(table)
    options = Options(table.name, table.definition)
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

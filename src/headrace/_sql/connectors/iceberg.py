"""The connector `iceberg`, and catalogs of that type, whose tables can be created and written."""

import re
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from headrace._engine.core.extras import import_extra
from headrace._sql.catalog import Database, Entry, View
from headrace._sql.connectors.base import Connector, Writer
from headrace._sql.connectors.options import Options
from headrace._sql.data_types import data_type, sql_type
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Expr
from headrace._sql.external import to_python
from headrace._sql.functions.casts import row_from
from headrace._sql.syntax.tree import ColumnDefinition, TableDefinition
from headrace._sql.tables import Table
from headrace._sql.types import row_of
from headrace.datastream.connectors.iceberg import IcebergSink

_TYPES = {"rest": "rest", "hive": "hive", "glue": "glue", "jdbc": "sql", "sql": "sql"}
_PASSED_ON = "uri", "warehouse", "credential", "token", "scope", "oauth2-server-uri", "prefix"
_PREFIXES = "s3.", "gcs.", "adls.", "glue.", "client.", "header.", "rest."


def _catalog_properties(name: str, options: Options) -> dict[str, str]:
    """pyiceberg's properties, from the options that Iceberg has for Flink."""
    import_extra("pyiceberg", "iceberg", "Iceberg")
    in_java = re.search(r"(\w+?)(Catalog)?$", options.text("catalog-impl") or "hive")
    kind = (options.text("catalog-type") or (in_java[1] if in_java else "")).lower()
    if kind not in _TYPES:
        advice = (
            "The types are rest, hive, glue and jdbc, with a 'uri' such as jdbc:sqlite:lake.db."
        )
        raise unsupported(f"an Iceberg catalog of the type '{kind}'", advice=advice)
    properties = {key: value for key in _PASSED_ON if (value := options.text(key))}
    for prefix in _PREFIXES:
        properties |= {prefix + key: value for key, value in options.starting_with(prefix).items()}
    login = ":".join(quote(options.text(f"jdbc.{k}") or "", safe="") for k in ("user", "password"))
    if _TYPES[kind] == "sql":
        uri = re.sub("^jdbc:sqlite:", "sqlite:///", options.required("uri"))
        start = f"postgresql+psycopg://{login}@" if login != ":" else "postgresql+psycopg://"
        properties["uri"] = uri.replace("jdbc:postgresql://", start)
    options.without_effect("io-impl", "property-version", "cache-enabled", "clients")
    return properties | {"name": name, "type": _TYPES[kind]}


def _table_properties(options: Options) -> dict[str, str]:
    options.only("format-version", "1", "2")
    options.only("write.format.default", "parquet")
    options.only("write.upsert.enabled", "false")
    prefixes = "write.", "commit.", "read.", "history."
    return {p + key: value for p in prefixes for key, value in options.starting_with(p).items()}


class Iceberg(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._catalog = _catalog_properties(options.required("catalog-name"), options)
        database = options.text("catalog-database") or "default_database"
        self._name = f"{database}.{options.text('catalog-table') or table.name}"
        _table_properties(options)

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        table, values = self.table, self.by_column(columns).values()
        partitions = dict.fromkeys(table.definition.partition_keys, "identity")
        row_type = data_type(table.row_type(table.writable))
        sink = IcebergSink(self._catalog, self._name, row_type, partition_by=partitions)
        return Writer(row_from([to_python(each, uses_instants=True) for each in values]), sink)


class Lake(MutableMapping[str, Database]):
    """The namespaces of an Iceberg catalog. The default one comes first, and always counts."""

    def __init__(self, name: str, definition: TableDefinition) -> None:
        options = Options(name, definition)
        self.properties = _catalog_properties(name, options)
        self._default = options.text("default-database") or "default"
        options.without_effect("type")
        options.refuse_unknown()
        own = (pair for pair in definition.options if pair[0] not in ("type", "default-database"))
        self.table_options = ("connector", "iceberg"), ("catalog-name", name), *own
        self._opened: dict[str, Database] = {}

    @cached_property
    def client(self) -> Any:
        from pyiceberg.catalog import load_catalog

        return load_catalog(**self.properties)

    def __iter__(self) -> Iterator[str]:
        yield self._default
        names = (".".join(each) for each in self.client.list_namespaces())
        yield from (each for each in names if each != self._default)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Database:
        if name not in iter(self):
            raise KeyError(name)
        return self._opened.setdefault(name, Database(_Tables(self, name)))

    def __setitem__(self, name: str, database: Database) -> None:
        self.client.create_namespace(name)

    def __delitem__(self, name: str) -> None:
        if self[name].permanent:
            raise SqlError(f"The database '{name}' is not empty. Drop its tables first.")
        self.client.drop_namespace(name)


class _Tables(MutableMapping[str, Entry]):
    def __init__(self, lake: Lake, namespace: str) -> None:
        self._lake, self._namespace = lake, namespace

    def __iter__(self) -> Iterator[str]:
        client = self._lake.client
        exists = client.namespace_exists(self._namespace)
        return (each[-1] for each in (client.list_tables(self._namespace) if exists else ()))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _destination(self, name: str, row_type: Any, partitions: Mapping[str, str]) -> Any:
        from headrace.datastream.connectors._iceberg.tables import Destination

        path = f"{self._namespace}.{name}"
        return Destination(self._lake.properties, path, row_type, dict(partitions))

    def __contains__(self, name: object) -> bool:
        return any(name == each for each in self)

    def __getitem__(self, name: str) -> Entry:
        if name not in self:
            raise KeyError(name)
        destination = self._destination(name, None, {})
        row = sql_type(destination.written_type(destination.load()))
        options = *self._lake.table_options, ("catalog-database", self._namespace)
        return TableDefinition(tuple(map(ColumnDefinition, row.names, row.parts)), options=options)

    def __setitem__(self, name: str, entry: Entry) -> None:
        if isinstance(entry, View) or "connector" in dict(entry.options):
            advice = "Use a TEMPORARY table or view, or another catalog."
            raise unsupported("views and other connectors in an Iceberg catalog", advice=advice)
        types = [each.type for each in entry.columns if each.type and not each.metadata_key]
        if entry.watermark or len(types) < len(entry.columns):
            raise unsupported("computed columns, metadata and watermarks in an Iceberg table")
        options = Options(name, entry)
        properties = _table_properties(options)
        options.refuse_unknown()
        row_type = data_type(row_of([each.name for each in entry.columns], types))
        partitions = dict.fromkeys(entry.partition_keys, "identity")
        table = self._destination(name, row_type, partitions).load_or_create()
        if properties:
            table.transaction().set_properties(properties).commit_transaction()

    def __delitem__(self, name: str) -> None:
        self._lake.client.drop_table((self._namespace, name))

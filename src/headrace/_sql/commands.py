"""The statements that change or show the catalog."""

import re
from collections.abc import MutableMapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from headrace._sql.binder.definitions import bind_table, merged_like
from headrace._sql.binder.queries import QueryBinder
from headrace._sql.catalog import Catalog, Database, View
from headrace._sql.errors import SqlError, unsupported, without_secrets
from headrace._sql.functions import FUNCTIONS
from headrace._sql.functions.aggregates import AGGREGATES, RANKINGS
from headrace._sql.functions.python import PythonFunction
from headrace._sql.plan import EVENT_TIMES, Field, Role
from headrace._sql.results import Result, listing
from headrace._sql.syntax import tree
from headrace._sql.types import quoted


def create(binder: QueryBinder, node: tree.Create) -> None:
    catalog, path = binder.catalog, node.path
    if node.kind == "FUNCTION":
        if not (node.if_absent and path[-1].upper() in catalog.functions):
            add_function(catalog, path[-1], _imported(node.python_name))
    elif node.kind == "CATALOG":
        _add(catalog.catalogs, path[-1], _new_catalog(path[-1], node.definition), node)
    elif node.kind == "DATABASE":
        owner, name = catalog.full_name(path)
        _add(catalog.databases(owner), name, Database(), node)
    elif not (node.if_absent and catalog.has(path, node.is_temporary)):
        entry: View | tree.TableDefinition = node.definition
        if node.kind == "VIEW" and node.query:
            binder.query(node.query)
            entry = View(node.query, catalog.current)
        else:
            if node.like:
                base = binder.table(tree.TableName(node.like)).definition
                entry = merged_like(node.definition, base, node.like_options)
            assert isinstance(entry, tree.TableDefinition)
            bind_table(path[-1], entry, catalog.functions)
        if node.replaces:
            catalog.remove(path, node.kind, node.is_temporary)
        catalog.add(path, entry, node.is_temporary)


def _new_catalog(name: str, definition: tree.TableDefinition) -> MutableMapping[str, Database]:
    options = dict(definition.options)
    if options.get("type") == "iceberg":
        from headrace._sql.connectors.iceberg import Lake

        return Lake(name, definition)
    if options.get("type") != "generic_in_memory":
        raise unsupported("any type of catalog but 'generic_in_memory' and 'iceberg'")
    return {options.get("default-database", "default"): Database()}


def _add(shelf: MutableMapping[str, Any], name: str, entry: object, node: tree.Create) -> None:
    if name in shelf and not node.if_absent:
        raise SqlError(f"There is a {node.kind.lower()} '{name}' already.")
    shelf.setdefault(name, entry)


def _imported(name: str) -> PythonFunction:
    module, _, attribute = name.rpartition(".")
    try:
        function: PythonFunction = getattr(import_module(module), attribute)._function
    except (ImportError, AttributeError, ValueError) as error:
        raise SqlError(f"'{name}' is not a function made by udf() in a module: {error}.") from None
    return function


def add_function(catalog: Catalog, name: str, function: PythonFunction) -> None:
    if name.upper() in catalog.functions:
        raise SqlError(f"There is a function '{name}' already.")
    catalog.functions[name.upper()] = replace(function, name=name)


def drop(catalog: Catalog, node: tree.Drop) -> bool:
    """Returns whether it was there."""
    name = node.path[-1]
    if node.kind == "FUNCTION":
        was_there = catalog.functions.pop(name.upper(), None) is not None
    elif node.kind == "CATALOG":
        if name == catalog.current[0]:
            raise SqlError("The catalog that is in use cannot be dropped.")
        was_there = catalog.catalogs.pop(name, None) is not None
    elif node.kind == "DATABASE":
        databases = catalog.databases(catalog.full_name(node.path)[0])
        if catalog.full_name(node.path) == catalog.current:
            raise SqlError("The database that is in use cannot be dropped.")
        if name in databases and databases[name].entries and not node.cascades:
            raise SqlError(f"The database '{name}' is not empty. Add CASCADE.")
        was_there = databases.pop(name, None) is not None
    else:
        was_there = catalog.remove(node.path, node.kind, node.is_temporary)
    if not (was_there or node.if_present):
        raise SqlError(
            f"There is no {'temporary ' * node.is_temporary}{node.kind.lower()} '{name}'."
        )
    return was_there


def use(catalog: Catalog, node: tree.Use) -> None:
    if node.is_catalog:
        catalog.current = node.path[-1], next(iter(catalog.databases(node.path[-1])))
    else:
        catalog.database(node.path)
        catalog.current = catalog.full_name(node.path)


def names_of(catalog: Catalog, subject: str, path: tree.Path = ()) -> list[str]:
    if subject in ("TABLES", "VIEWS"):
        entries = catalog.database(path).entries
        return sorted(n for n in entries if subject == "TABLES" or isinstance(entries[n], View))
    own = [name.lower() for name in catalog.functions]
    built_in = [name for name in (*FUNCTIONS, *AGGREGATES, *RANKINGS) if name[0].isalpha()]
    names = {
        "CATALOGS": list(catalog.catalogs),
        "DATABASES": list(catalog.databases(path[0] if path else catalog.current[0])),
        "CURRENT CATALOG": [catalog.current[0]],
        "CURRENT DATABASE": [catalog.current[1]],
        "FUNCTIONS": [*own, *built_in],
        "USER FUNCTIONS": own,
        "MODULES": ["core"],
    }
    return sorted(names.get(subject, []))


def show(binder: QueryBinder, node: tree.Show) -> Result:
    if node.subject == "CREATE TABLE":
        return listing(["result"], [[_definition_text(binder, node.path)]])._replace(is_text=True)
    if node.subject == "COLUMNS":
        if not node.path:
            raise SqlError("SHOW COLUMNS needs FROM and a table.")
        result = _described(binder, node.path)
    else:
        title = node.subject.lower().removeprefix("user ").removesuffix("s")
        result = listing([f"{title} name"], zip(names_of(binder.catalog, node.subject, node.path)))
    if node.pattern is None:
        return result
    pattern = re.escape(node.pattern).replace("%", ".*").replace("_", ".")
    return result._replace(
        rows=[r for r in result.rows if bool(re.fullmatch(pattern, r[0])) != node.is_negated]
    )


def time_mark(field: Field) -> str:
    return (
        " *ROWTIME*" if field.role in EVENT_TIMES else " *PROCTIME*" * (field.role is Role.PROCTIME)
    )


def extras_of(column: tree.ColumnDefinition) -> str:
    if column.metadata_key:
        key = f" FROM '{column.metadata_key}'" * (column.metadata_key != column.name)
        return f"METADATA{key}{' VIRTUAL' * column.is_virtual}"
    return f"AS {column.text}" if column.computed else ""


def _definition_text(binder: QueryBinder, path: tree.Path) -> str:
    def names(keys: tree.Path) -> str:
        return f"({', '.join(map(quoted, keys))})"

    def string(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    table, catalog = binder.table(tree.TableName(path)).definition, binder.catalog
    parts = [
        (quoted(c.name), c.type, extras_of(c), c.comment and f"COMMENT {string(c.comment)}")
        for c in table.columns
    ]
    lines = [" ".join(str(part) for part in each if part) for each in parts]
    if watermark := table.watermark:
        lines.append(f"WATERMARK FOR {quoted(watermark.column)} AS {watermark.text}")
    if key := table.primary_key:
        constraint = quoted("_".join(["PK", *key]))
        lines.append(f"CONSTRAINT {constraint} PRIMARY KEY {names(key)} NOT ENFORCED")
    name = ".".join(map(quoted, (*catalog.full_name(path[:-1]), path[-1])))
    kind = "TEMPORARY " * catalog.has(path, is_temporary=True)
    text = f"CREATE {kind}TABLE {name} (\n  " + ",\n  ".join(lines) + "\n)\n"
    if table.partition_keys:
        text += f"PARTITIONED BY {names(table.partition_keys)}\n"
    options = (f"  {string(key)} = {string(value)}" for key, value in sorted(table.options))
    return text + "WITH (\n" + without_secrets(",\n".join(options)) + "\n)\n"


def _described(binder: QueryBinder, path: tree.Path) -> Result:
    fields, table = binder.query(tree.TableName(path)).fields, binder.catalog.find(path)
    if isinstance(table, View):
        table = tree.TableDefinition(tuple(tree.ColumnDefinition(each.name) for each in fields))
    has_comments = any(each.comment for each in table.columns)
    rows = [
        [
            field.name,
            f"{field.type.or_null}{time_mark(field)}",
            field.type.nullable,
            f"PRI({', '.join(table.primary_key)})" if field.name in table.primary_key else None,
            extras_of(column) or None,
            table.watermark.text
            if table.watermark and table.watermark.column == field.name
            else None,
            *[column.comment] * has_comments,
        ]
        for field, column in zip(fields, table.columns, strict=True)
    ]
    return listing(
        ["name", "type", "null", "key", "extras", "watermark", *["comment"] * has_comments], rows
    )

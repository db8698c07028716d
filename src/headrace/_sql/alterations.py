"""ALTER TABLE and ALTER VIEW."""

from dataclasses import replace

from headrace._sql.binder.definitions import bind_table
from headrace._sql.binder.queries import QueryBinder
from headrace._sql.catalog import Entry, View
from headrace._sql.errors import SqlError, suggestion, unsupported
from headrace._sql.syntax import tree


def alter(binder: QueryBinder, node: tree.Alter) -> None:
    catalog, name = binder.catalog, node.path[-1]
    if node.kind == "DATABASE":  # its options have no meaning in memory
        catalog.database(node.path)
        return
    if catalog.has(node.path, is_temporary=True):
        raise SqlError(f"A temporary {node.kind.lower()} cannot be altered.")
    if node.if_present and not catalog.has(node.path, is_temporary=False):
        return
    entry, shelf = catalog.find(node.path), catalog.database(node.path[:-1]).permanent
    if not isinstance(shelf, dict):
        raise unsupported("ALTER in a catalog that is not in memory")
    if node.new_path:
        catalog.add((*node.path[:-1], node.new_path[-1]), entry, is_temporary=False)
        del shelf[name]
    else:
        shelf[name] = _altered(binder, entry, node)


def _altered(binder: QueryBinder, entry: Entry, node: tree.Alter) -> Entry:
    if isinstance(entry, View) and node.query:
        binder.query(node.query)
        return View(node.query, binder.catalog.current)
    if isinstance(entry, View) or node.query:
        raise SqlError("A view takes only RENAME TO and AS, and a table does not take AS.")
    options = dict((*entry.options, *node.options)).items()
    table = replace(entry, options=tuple(each for each in options if each[0] not in node.reset))
    for change in node.changes:
        table = _changed(table, change)
    bind_table(node.path[-1], table, binder.catalog.functions)
    return table


def _position(columns: list[tree.ColumnDefinition], name: str) -> int:
    names = [each.name for each in columns]
    if name not in names:
        raise SqlError(f"There is no column '{name}'.{suggestion(name, names)}")
    return names.index(name)


def _changed(table: tree.TableDefinition, change: tree.SchemaChange) -> tree.TableDefinition:
    action, new, columns = change.action, change.element, list(table.columns)
    if action == "DROP":
        if change.name:
            del columns[_position(columns, change.name)]
        return replace(table, columns=tuple(columns))
    if action == "RENAME":
        index = _position(columns, change.name)
        columns[index] = replace(columns[index], name=change.new_name)
        key = tuple(change.new_name if each == change.name else each for each in table.primary_key)
        return replace(table, columns=tuple(columns), primary_key=key)
    for part, own, given in (
        ("WATERMARK", table.watermark, new.watermark),
        ("PRIMARY KEY", table.primary_key, new.primary_key),
    ):
        if given and own and action == "ADD":
            raise SqlError(f"The table has a {part} already. Use MODIFY.")
        if not own and (action == f"DROP {part}" or (given and action == "MODIFY")):
            raise SqlError(f"The table has no {part}.")
    for column in new.columns:
        index = len(columns)
        if action == "MODIFY":
            del columns[index := _position(columns, column.name)]
        if change.after is not None:
            index = _position(columns, change.after) + 1 if change.after else 0
        columns.insert(index, column)
    # The columns of a key stay NOT NULL when it is dropped.
    key = new.primary_key or table.primary_key
    columns = [replace(c, type=c.type.not_null) if c.type and c.name in key else c for c in columns]
    return replace(
        table,
        columns=tuple(columns),
        watermark=None if action == "DROP WATERMARK" else new.watermark or table.watermark,
        primary_key=() if action == "DROP PRIMARY KEY" else key,
    )

"""Binds the definition of a table."""

from collections.abc import Mapping
from dataclasses import replace

from headrace._sql.binder.scopes import Scope, Visible
from headrace._sql.binder.values import ValueBinder
from headrace._sql.errors import SqlError, located, suggestion
from headrace._sql.expressions import Call, Column, Expr
from headrace._sql.functions.python import PythonFunction
from headrace._sql.plan import Field, Role
from headrace._sql.syntax import tree
from headrace._sql.tables import Table

_FEATURES = "CONSTRAINTS", "PARTITIONS", "GENERATED", "METADATA", "OPTIONS", "WATERMARKS"


def bind_table(
    name: str, definition: tree.TableDefinition, functions: Mapping[str, PythonFunction]
) -> Table:
    _check_names(definition)
    stored = {
        index: Column(
            index, each.type.not_null if each.name in definition.primary_key else each.type
        )
        for index, each in enumerate(definition.columns)
        if each.type is not None
    }
    binder = ValueBinder(functions, _scope(definition, stored))
    exprs = [
        binder.bind(c.computed) if c.computed else stored[i]
        for i, c in enumerate(definition.columns)
    ]
    fields = [
        Field(column.name, expr.type, Role.PROCTIME if _is_proctime(expr) else None)
        for column, expr in zip(definition.columns, exprs, strict=True)
    ]
    table = Table(name, definition, tuple(fields), tuple(exprs))
    if definition.watermark is None:
        return table
    with located(definition.watermark.place):
        return _with_watermark(table, definition.watermark, functions)


def _scope(definition: tree.TableDefinition, columns: Mapping[int, Expr]) -> Scope:
    return Scope(tuple(Visible((), definition.columns[i].name, e) for i, e in columns.items()))


def _is_proctime(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.name == "PROCTIME"


def _check_names(definition: tree.TableDefinition) -> None:
    names: set[str] = set()
    for column in definition.columns:
        if column.name in names:
            raise SqlError(f"The table has two columns named '{column.name}'.", column.place)
        names.add(column.name)
    physical = [each.name for each in definition.columns if each.type and not each.metadata_key]
    clauses = {"PRIMARY KEY": definition.primary_key, "PARTITIONED BY": definition.partition_keys}
    for clause, keys in clauses.items():
        for name in keys:
            if name not in physical:
                hint = suggestion(name, physical)
                raise SqlError(f"{clause} names '{name}', which is not a stored column.{hint}")


def _with_watermark(
    table: Table, watermark: tree.WatermarkDefinition, functions: Mapping[str, PythonFunction]
) -> Table:
    if watermark.column not in table.names:
        hint = suggestion(watermark.column, table.names)
        raise SqlError(f"There is no column '{watermark.column}'.{hint}")
    index = table.names.index(watermark.column)
    field = table.fields[index]
    if field.role or not field.type.is_timestamp or field.type.precision > 3:
        found = "PROCTIME()" if field.role else str(field.type.or_null)
        raise SqlError(
            f"A WATERMARK needs a TIMESTAMP(3) or a TIMESTAMP_LTZ(3), but '{field.name}' is "
            f"{found}. Add a column such as `ts AS TO_TIMESTAMP_LTZ(millis, 3)`."
        )
    value = None
    if watermark.value != tree.Apply("SOURCE_WATERMARK"):
        columns = {i: Column(i, each.type) for i, each in enumerate(table.fields)}
        value = ValueBinder(functions, _scope(table.definition, columns)).bind(watermark.value)
        if not value.type.is_timestamp:
            raise SqlError(f"A watermark must be a timestamp, not {value.type.or_null}.")
    fields = [*table.fields]
    fields[index] = replace(field, role=Role.ROWTIME)
    return replace(table, fields=tuple(fields), rowtime=index, watermark=value)


def merged_like(
    own: tree.TableDefinition, base: tree.TableDefinition, options: tuple[tuple[str, str], ...]
) -> tree.TableDefinition:
    """The definition of `CREATE TABLE ... LIKE base`."""
    strategies = {**dict.fromkeys(_FEATURES, "INCLUDING"), "OPTIONS": "OVERWRITING"}
    for strategy, feature in sorted(options, key=lambda option: option[1] != "ALL"):
        strategies.update(dict.fromkeys(_FEATURES if feature == "ALL" else [feature], strategy))

    def inherits(feature: str, clashes: object) -> bool:
        if clashes and strategies[feature] == "INCLUDING":
            raise SqlError(f"Both tables define {feature}. Use OVERWRITING or EXCLUDING {feature}.")
        return strategies[feature] != "EXCLUDING" and not clashes

    names = {each.name for each in own.columns}
    columns = [
        each
        for each in base.columns
        if not (each.computed or each.metadata_key)
        or inherits("GENERATED" if each.computed else "METADATA", each.name in names)
    ]
    keys = dict(own.options)
    inherited = [pair for pair in base.options if inherits("OPTIONS", pair[0] in keys)]
    merged = replace(own, columns=(*columns, *own.columns), options=(*inherited, *own.options))
    if base.watermark and inherits("WATERMARKS", own.watermark):
        merged = replace(merged, watermark=base.watermark)
    if base.primary_key and inherits("CONSTRAINTS", own.primary_key):
        merged = replace(merged, primary_key=base.primary_key)
    if base.partition_keys and inherits("PARTITIONS", own.partition_keys):
        merged = replace(merged, partition_keys=base.partition_keys)
    return merged

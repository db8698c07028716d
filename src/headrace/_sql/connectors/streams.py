"""A table whose rows are the records of a data stream."""

from dataclasses import replace

from headrace._sql.codegen import generate
from headrace._sql.connectors.base import RECORD, Connector, Reader, item
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, suggestion
from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.external import from_python
from headrace._sql.functions.casts import retyped
from headrace._sql.lowering.streams import following
from headrace._sql.operators.calls import WithTimestamp
from headrace._sql.syntax import tree
from headrace._sql.tables import Table
from headrace._sql.types import INT, RAW, TIMESTAMP_LTZ, SqlType, row_of
from headrace.datastream import DataStream, StreamExecutionEnvironment


def columns_of_record(record: SqlType) -> SqlType:
    """A record that is not a row or a tuple is one column."""
    return record if record.name == "ROW" else row_of(["f0"], [record])


def with_stream_columns(definition: tree.TableDefinition, record: SqlType) -> tree.TableDefinition:
    """Add the stream's fields that the schema lacks, since its expressions may use them."""
    if record.name == "RAW" and has_stored_columns(definition):
        return definition
    row, declared = columns_of_record(record), {each.name for each in definition.columns}
    own = map(tree.ColumnDefinition, row.names, row.parts)
    added = (each for each in own if each.name not in declared)
    return replace(definition, columns=(*added, *definition.columns))


def has_stored_columns(definition: tree.TableDefinition) -> bool:
    return any(each.type and not each.metadata_key for each in definition.columns)


class FromStream(Connector):
    has_own_watermarks = True

    def __init__(self, data: DataStream, record: SqlType, changes: str, table: Table) -> None:
        """`changes` is `inserts`, `upserts` or `all`."""
        super().__init__(table, Options(table.name, table.definition))
        self._data, self._record, self._changes = data, record, changes
        names = columns_of_record(record).names
        self._is_untyped = record.name == "RAW" and [table.names[i] for i in table.physical] != [
            "f0"
        ]
        for name in (table.names[each] for each in table.physical):
            if name not in names and not self._is_untyped:
                raise SqlError(f"The stream has no field '{name}'.{suggestion(name, names)}")
        if changes == "upserts" and not table.primary_key:
            raise SqlError("A stream of upserts needs a schema with a primary key.")

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        table, data, record, time = self.table, self._data, RECORD, {}
        if data.get_execution_environment() is not env:
            raise SqlError(
                "The stream belongs to another environment than the table environment's."
            )
        data = DataStream(env, data._origins, data._type)  # without its key
        if table.metadata:
            pair = generate("with_time", "record, time", lambda module: "record, time")
            data = following(data, data.process(WithTimestamp(pair)).name("Timestamp"))
            time = {"rowtime": retyped(item(RECORD, 1), TIMESTAMP_LTZ)}
        value = item(record, 0, False) if table.metadata else record
        columns = self.metadata_columns(time)
        for position, column in enumerate(table.physical):
            field = self._field(value, position, table.names[column])
            columns[column] = from_python(field, table.fields[column].type, table.label(column))
        if self._changes == "inserts":
            return Reader(data, columns)
        kind = Call("KIND", (value,), INT.not_null, "{0}.get_row_kind().value")
        return Reader(data, columns, kind=kind, is_upsert=self._changes == "upserts")

    def _field(self, record: Expr, position: int, name: str) -> Expr:
        if self._is_untyped:
            return Call("FIELD", (record, constant(position, INT), constant(name)), RAW, _field_of)
        return (
            item(record, self._record.names.index(name)) if self._record.name == "ROW" else record
        )


def _field_of(record: object, position: int, name: str) -> object:
    """For a stream without a type, whose records may be tuples, rows, dicts or objects."""
    if isinstance(record, dict):
        return record.get(name)
    if hasattr(record, "__getitem__") and name not in (getattr(record, "_fields", None) or ()):
        return record[position]
    return getattr(record, name)

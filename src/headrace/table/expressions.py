"""The functions with which expressions of the Table API start."""

from collections.abc import Callable
from typing import Any

from headrace._engine.core.unsupported import unsupported_class
from headrace._sql.data_types import sql_type
from headrace._sql.syntax import tree
from headrace.table import _absent
from headrace.table.expression import Expression, JsonOnNull, applied, literal_of, node_of
from headrace.table.types import DataType
from headrace.table.udf import UserDefinedFunctionWrapper

__all__ = [
    "CURRENT_RANGE",
    "CURRENT_ROW",
    "UNBOUNDED_RANGE",
    "UNBOUNDED_ROW",
    "and_",
    "array",
    "atan2",
    "call",
    "call_sql",
    "coalesce",
    "col",
    "concat",
    "concat_ws",
    "convert_tz",
    "current_database",
    "current_date",
    "current_time",
    "current_timestamp",
    "current_watermark",
    "date_format",
    "e",
    "from_unixtime",
    "if_then_else",
    "json_array",
    "json_array_agg",
    "json_object",
    "json_object_agg",
    "json_string",
    "lag",
    "lead",
    "lit",
    "local_time",
    "local_timestamp",
    "log",
    "map_",
    "map_from_arrays",
    "negative",
    "not_",
    "null_of",
    "or_",
    "pi",
    "rand",
    "rand_integer",
    "range_",
    "row",
    "row_interval",
    "source_watermark",
    "temporal_overlaps",
    "timestamp_diff",
    "to_date",
    "to_timestamp",
    "to_timestamp_ltz",
    "unix_timestamp",
    "uuid",
    "with_all_columns",
    "with_columns",
    "without_columns",
]


def col(name: str) -> Expression:
    """Refer to the column of this name, or with `*` to all columns."""
    return Expression(tree.Star() if name == "*" else tree.Name((name,)))


def with_all_columns() -> Expression:
    """Refer to all columns of the table, as `col("*")` does."""
    return col("*")


def lit(v: Any, data_type: DataType | None = None) -> Expression:
    """Make a constant. Without `data_type`, its type follows from the Python value."""
    if data_type is None:
        return Expression(node_of(v))
    return Expression(tree.Value(literal_of(v, sql_type(data_type))))


def null_of(data_type: DataType) -> Expression:
    """Make a NULL of this type."""
    return lit(None, data_type)


def call(f: str | UserDefinedFunctionWrapper, *args: Any) -> Expression:
    """Call a Python function, or call a registered or built-in function by its name."""
    return (
        Expression(tree.Apply(f.upper(), tuple(map(node_of, args))))
        if isinstance(f, str)
        else f(*args)
    )


def call_sql(sql_expression: str) -> Expression:
    """Make an expression from SQL text, such as `"price * 1.2"`."""
    from headrace._sql.syntax.statements import parse_expression

    return Expression(parse_expression(sql_expression)[0])


def log(v: Any, base: Any = None) -> Expression:
    """Give the logarithm of `v` to this base, or the natural logarithm if there is no base."""
    return Expression(node_of(v)).log(base)


def row_interval(rows: int) -> Expression:
    """Make a number of rows, for use as a bound of an `Over` window."""
    return lit(rows)


def json_object(on_null: JsonOnNull = JsonOnNull.NULL, *args: Any) -> Expression:
    """Build a JSON object from keys and values in turn. `on_null` keeps or drops NULLs."""
    return call("JSON_OBJECT", on_null is JsonOnNull.NULL, *args)


def json_array(on_null: JsonOnNull = JsonOnNull.ABSENT, *args: Any) -> Expression:
    """Build a JSON array of the values. `on_null` keeps or drops NULLs."""
    return call("JSON_ARRAY", on_null is JsonOnNull.NULL, *args)


def json_object_agg(on_null: JsonOnNull, key_expr: Any, value_expr: Any) -> Expression:
    """Aggregate a group into a JSON object, which has an entry for each row."""
    return call("JSON_OBJECTAGG", on_null is JsonOnNull.NULL, key_expr, value_expr)


def json_array_agg(on_null: JsonOnNull, item_expr: Any) -> Expression:
    """Aggregate a group into a JSON array, which has an item for each row."""
    return call("JSON_ARRAYAGG", on_null is JsonOnNull.NULL, item_expr)


def _function(name: str) -> Callable[..., Expression]:
    def function(*args: Any) -> Expression:
        return call(name, *args)

    function.__doc__ = f"Apply SQL's `{name}` to these arguments."
    return function


and_ = _function("AND")
or_ = _function("OR")
not_ = _function("NOT")
current_date = _function("CURRENT_DATE")
current_time = _function("CURRENT_TIME")
current_timestamp = _function("CURRENT_TIMESTAMP")
local_time = _function("LOCALTIME")
local_timestamp = _function("LOCALTIMESTAMP")
to_date = _function("TO_DATE")
to_timestamp = _function("TO_TIMESTAMP")
to_timestamp_ltz = _function("TO_TIMESTAMP_LTZ")
date_format = _function("DATE_FORMAT")
timestamp_diff = _function("TIMESTAMPDIFF")
convert_tz = _function("CONVERT_TZ")
from_unixtime = _function("FROM_UNIXTIME")
unix_timestamp = _function("UNIX_TIMESTAMP")
array = _function("ARRAY")
row = _function("ROW")
map_ = _function("MAP")
map_from_arrays = _function("MAP_FROM_ARRAYS")
pi = _function("PI")
e = _function("E")
rand = _function("RAND")
rand_integer = _function("RAND_INTEGER")
atan2 = _function("ATAN2")
negative = _function("NEGATE")
concat = _function("CONCAT")
concat_ws = _function("CONCAT_WS")
uuid = _function("UUID")
source_watermark = _function("SOURCE_WATERMARK")
if_then_else = _function("CASE")
coalesce = _function("COALESCE")
json = _function("JSON")  # not in __all__, where it would hide the module of that name
json_string = _function("JSON_STRING")
lag = _function("LAG")
lead = _function("LEAD")

current_database = _function("CURRENT_DATABASE")
current_watermark = _function("CURRENT_WATERMARK")
temporal_overlaps = _function("TEMPORAL_OVERLAPS")
_ABSENT = "descriptor object_of"


def range_(start: str | int, end: str | int) -> Expression:
    """Refer to the columns from one to another, by name or by number from 1, for `with_columns`."""
    return call("COLUMN_RANGE", start, end)


def with_columns(head: Any, *tails: Any) -> Expression:
    """Refer to these columns. Each is a name, a number from 1, a column or a `range_`."""
    return call("WITH_COLUMNS", head, *tails)


def without_columns(head: Any, *tails: Any) -> Expression:
    """Refer to all the columns that `with_columns` would leave out."""
    return call("WITHOUT_COLUMNS", head, *tails)


def __getattr__(name: str) -> Any:
    if name not in _ABSENT.split():
        raise AttributeError(name)
    return unsupported_class(name, _absent.ADVICE)


# The bounds of an `Over` window.
CURRENT_ROW = applied("CURRENT_ROW")
CURRENT_RANGE = applied("CURRENT_RANGE")
UNBOUNDED_ROW = applied("UNBOUNDED_ROW")
UNBOUNDED_RANGE = applied("UNBOUNDED_RANGE")

"""Expressions of the Table API. Each method stands for the SQL function of about the same name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from typing import Any

from headrace._sql.codegen import evaluate
from headrace._sql.data_types import sql_type, type_of_values
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Literal, constant
from headrace._sql.external import from_python
from headrace._sql.functions.calls import string, whole_number
from headrace._sql.functions.temporal import interval_of
from headrace._sql.syntax import tree
from headrace._sql.types import SqlType, decimal
from headrace.table.types import DataType

__all__ = [
    "Expression",
    "JsonExistsOnError",
    "JsonOnNull",
    "JsonQueryOnEmptyOrError",
    "JsonQueryWrapper",
    "JsonType",
    "JsonValueOnEmptyOrError",
    "TimeIntervalUnit",
    "TimePointUnit",
]


class TimeIntervalUnit(Enum):
    """Names the part of a date or time that `extract`, `floor` and `ceil` work on."""

    YEAR = 1
    QUARTER = 2
    MONTH = 3
    WEEK = 4
    DAY = 5
    HOUR = 6
    MINUTE = 7
    SECOND = 8


class TimePointUnit(Enum):
    """Names the unit in which `timestamp_diff` counts."""

    YEAR = 1
    MONTH = 2
    DAY = 3
    HOUR = 4
    MINUTE = 5
    SECOND = 6
    QUARTER = 7
    WEEK = 8
    MILLISECOND = 9
    MICROSECOND = 10


class JsonType(Enum):
    """Names the kind of JSON that `is_json` tests for."""

    VALUE = 1
    SCALAR = 2
    ARRAY = 3
    OBJECT = 4


class JsonExistsOnError(Enum):
    """Says what `json_exists` gives at an error. `UNKNOWN` gives NULL, and `ERROR` raises."""

    TRUE = 1
    FALSE = 2
    UNKNOWN = 3
    ERROR = 4


class JsonValueOnEmptyOrError(Enum):
    """Says what `json_value` gives if its path finds nothing, or if there is an error."""

    NULL = 1
    ERROR = 2
    DEFAULT = 3


class JsonQueryWrapper(Enum):
    """Says whether `json_query` puts its result into a JSON array."""

    WITHOUT_ARRAY = 1
    CONDITIONAL_ARRAY = 2
    UNCONDITIONAL_ARRAY = 3


class JsonQueryOnEmptyOrError(Enum):
    """Says what `json_query` gives if its path finds nothing, or if there is an error."""

    NULL = 1
    EMPTY_ARRAY = 2
    EMPTY_OBJECT = 3
    ERROR = 4


class JsonOnNull(Enum):
    """Says whether a NULL is written as JSON's `null`, or is left out."""

    NULL = 1
    ABSENT = 2


def literal_of(value: Any, type_: SqlType | None = None) -> Literal:
    if isinstance(value, Enum):
        return string(value.name.replace("_", " "))
    if type_ is None and type(value) in (int, str):
        return whole_number(value) if isinstance(value, int) else string(value)
    if type_ is None and isinstance(value, Decimal) and value.is_finite():
        scale = max(-int(value.as_tuple().exponent), 0)
        type_ = decimal(max(value.adjusted() + 1, 1) + scale, scale)
    type_ = type_ or type_of_values([value])
    return constant(evaluate(from_python(constant(value), type_.or_null, "a literal")), type_)


def node_of(value: Any) -> tree.Expression:
    """Any other value is a literal, even a string."""
    if isinstance(value, Expression):
        return value._node
    if isinstance(value, list) and value:
        return tree.Apply("ARRAY", tuple(map(node_of, value)))
    if isinstance(value, dict) and value:
        return tree.Apply("MAP", tuple(node_of(part) for pair in value.items() for part in pair))
    return tree.Value(literal_of(value))


def applied(name: str, *args: Any) -> Expression:
    """A call. Trailing arguments that are None are left out."""
    while args and args[-1] is None:
        args = args[:-1]
    return Expression(tree.Apply(name, tuple(map(node_of, args))))


def _method(name: str) -> Callable[..., Expression]:
    def method(self: Expression, *args: Any) -> Expression:
        return applied(name, self, *args)

    method.__doc__ = f"Apply SQL's `{name}`, with this expression as its first argument."
    return method


def _operator(name: str, is_reversed: bool = False) -> Any:
    def operator(self: Expression, other: Any) -> Expression:
        args = self._node, node_of(other)
        return Expression(tree.Apply(name, args[::-1] if is_reversed else args))

    return operator


def _property(name: str) -> Any:
    return property(_method(name))


def _negation(name: str) -> Any:
    test = name.replace("_", " NOT ")
    return property(
        lambda self: applied("NOT", applied(name, self)), doc=f"Applies SQL's test `{test}`."
    )


def _interval(unit: str) -> Any:
    return property(
        lambda self: applied("*", self, Expression(tree.Value(interval_of(1, unit)))),
        doc=f"Turns this number into an interval of that many {unit.lower()}s.",
    )


class Expression:
    """Stands for a value that a query computes for each row.

    Start with `col`, `lit` or another function of `headrace.table.expressions`. Python's operators
    build larger expressions, with `&`, `|` and `~` for AND, OR and IS NOT TRUE. Most methods call
    the SQL function of about the same name.

    Examples:
        >>> orders = t_env.from_elements([("tea", 2), ("jam", 5)], ["item", "n"])
        >>> query = orders.where(col("n") > 2).select(col("item").upper_case, col("n") * 10)
        >>> [tuple(row) for row in query.execute().collect()]
        [('JAM', 50)]
    """

    def __init__(
        self, node: tree.Expression, names: tuple[str, ...] = (), descending: bool = False
    ) -> None:
        self._node, self._names, self._descending = node, names, descending

    def __bool__(self) -> bool:
        raise TypeError("an Expression has no truth value: use &, | and ~ for and, or and not")

    def __invert__(self) -> Expression:
        """As in PyFlink, this is `IS NOT TRUE`, so NULL gives TRUE. `not_` keeps NULL."""
        return applied("NOT", applied("IS_TRUE", self))

    def __str__(self) -> str:
        node = self._node
        if isinstance(node, tree.Apply):
            return f"{node.name}({', '.join(str(Expression(each)) for each in node.args)})"
        if isinstance(node, tree.Cast):
            return f"CAST({Expression(node.value)} AS {node.type})"
        return (
            ".".join(node.parts)
            if isinstance(node, tree.Name)
            else repr(getattr(getattr(node, "expr", None), "value", "*"))
        )

    __hash__ = object.__hash__
    __eq__ = _operator("=")
    __ne__ = _operator("<>")
    __lt__ = _operator("<")
    __le__ = _operator("<=")
    __gt__ = _operator(">")
    __ge__ = _operator(">=")
    __and__, __rand__ = _operator("AND"), _operator("AND", is_reversed=True)
    __or__, __ror__ = _operator("OR"), _operator("OR", is_reversed=True)
    __add__, __radd__ = _operator("PLUS"), _operator("PLUS", is_reversed=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", is_reversed=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", is_reversed=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", is_reversed=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", is_reversed=True)
    __pow__, __rpow__ = _operator("POWER"), _operator("POWER", is_reversed=True)
    __neg__, __abs__ = _method("NEGATE"), _method("ABS")
    __getitem__ = _method("ITEM")
    __iter__ = None

    exp, ln, log10, log2 = _property("EXP"), _property("LN"), _property("LOG10"), _property("LOG2")
    sin, cos, tan, cot = _property("SIN"), _property("COS"), _property("TAN"), _property("COT")
    asin, acos, atan = _property("ASIN"), _property("ACOS"), _property("ATAN")
    sinh, cosh, tanh = _property("SINH"), _property("COSH"), _property("TANH")
    degrees, radians, sqrt = _property("DEGREES"), _property("RADIANS"), _property("SQRT")
    abs, sign, bin, hex = _property("ABS"), _property("SIGN"), _property("BIN"), _property("HEX")
    unhex, is_null, is_true = _property("UNHEX"), _property("IS_NULL"), _property("IS_TRUE")
    is_false, sum, sum0 = _property("IS_FALSE"), _property("SUM"), _property("SUM0")
    min, max, count, avg = _property("MIN"), _property("MAX"), _property("COUNT"), _property("AVG")
    first_value, last_value = _property("FIRST_VALUE"), _property("LAST_VALUE")
    stddev_pop, stddev_samp = _property("STDDEV_POP"), _property("STDDEV_SAMP")
    var_pop, var_samp, collect = _property("VAR_POP"), _property("VAR_SAMP"), _property("COLLECT")
    array_agg, char_length = _property("ARRAY_AGG"), _property("CHAR_LENGTH")
    upper_case, lower_case, init_cap = _property("UPPER"), _property("LOWER"), _property("INITCAP")
    from_base64, to_base64 = _property("FROM_BASE64"), _property("TO_BASE64")
    ascii, chr, reverse = _property("ASCII"), _property("CHR"), _property("REVERSE")
    cardinality, element = _property("CARDINALITY"), _property("ELEMENT")
    map_keys, map_values = _property("MAP_KEYS"), _property("MAP_VALUES")
    map_entries, md5, sha1 = _property("MAP_ENTRIES"), _property("MD5"), _property("SHA1")
    sha224, sha256, sha384 = _property("SHA224"), _property("SHA256"), _property("SHA384")
    sha512, start, end = _property("SHA512"), _property("WINDOW_START"), _property("WINDOW_END")
    rowtime, proctime = _property("WINDOW_ROWTIME"), _property("WINDOW_PROCTIME")

    is_not_null, is_not_true = _negation("IS_NULL"), _negation("IS_TRUE")
    is_not_false = _negation("IS_FALSE")

    round, truncate, floor = _method("ROUND"), _method("TRUNCATE"), _method("FLOOR")
    ceil, concat, between = _method("CEIL"), _method("CONCAT"), _method("BETWEEN")
    then, if_null, list_agg = _method("CASE"), _method("IFNULL"), _method("LISTAGG")
    percentile, starts_with = _method("PERCENTILE"), _method("STARTSWITH")
    ends_with, substring, substr = _method("ENDSWITH"), _method("SUBSTRING"), _method("SUBSTR")
    trim_leading, trim_trailing, trim = _method("LTRIM"), _method("RTRIM"), _method("TRIM")
    ltrim, rtrim, btrim = _method("LTRIM"), _method("RTRIM"), _method("BTRIM")
    replace, translate, like = _method("REPLACE"), _method("TRANSLATE"), _method("LIKE")
    similar, position, lpad = _method("SIMILAR"), _method("POSITION"), _method("LPAD")
    rpad, overlay, regexp = _method("RPAD"), _method("OVERLAY"), _method("REGEXP")
    regexp_count, regexp_replace = _method("REGEXP_COUNT"), _method("REGEXP_REPLACE")
    regexp_extract, regexp_extract_all = _method("REGEXP_EXTRACT"), _method("REGEXP_EXTRACT_ALL")
    regexp_instr, regexp_substr = _method("REGEXP_INSTR"), _method("REGEXP_SUBSTR")
    decode, encode, left = _method("DECODE"), _method("ENCODE"), _method("LEFT")
    right, instr, locate = _method("RIGHT"), _method("INSTR"), _method("LOCATE")
    url_decode, url_encode = _method("URL_DECODE"), _method("URL_ENCODE")
    parse_url, repeat, split = _method("PARSE_URL"), _method("REPEAT"), _method("SPLIT")
    split_index, str_to_map, elt = _method("SPLIT_INDEX"), _method("STR_TO_MAP"), _method("ELT")
    sha2, get, at = _method("SHA2"), _method("FIELD"), _method("ITEM")
    array_append, array_prepend = _method("ARRAY_APPEND"), _method("ARRAY_PREPEND")
    array_contains, array_distinct = _method("ARRAY_CONTAINS"), _method("ARRAY_DISTINCT")
    array_position, array_remove = _method("ARRAY_POSITION"), _method("ARRAY_REMOVE")
    array_reverse, array_slice = _method("ARRAY_REVERSE"), _method("ARRAY_SLICE")
    array_sort, array_union = _method("ARRAY_SORT"), _method("ARRAY_UNION")
    array_concat, array_max = _method("ARRAY_CONCAT"), _method("ARRAY_MAX")
    array_min, array_join = _method("ARRAY_MIN"), _method("ARRAY_JOIN")
    array_except, array_intersect = _method("ARRAY_EXCEPT"), _method("ARRAY_INTERSECT")
    map_union, is_json = _method("MAP_UNION"), _method("IS_JSON")
    json_exists, json_quote = _method("JSON_EXISTS"), _method("JSON_QUOTE")
    json_unquote, printf = _method("JSON_UNQUOTE"), _method("PRINTF")

    year = years = _interval("YEAR")
    quarter = quarters = _interval("QUARTER")
    month = months = _interval("MONTH")
    week = weeks = _interval("WEEK")
    day = days = _interval("DAY")
    hour = hours = _interval("HOUR")
    minute = minutes = _interval("MINUTE")
    second = seconds = _interval("SECOND")
    milli = millis = _interval("MILLISECOND")

    def alias(self, name: str, *extra_names: str) -> Expression:
        """Name the column, or each of the columns of a table function."""
        return Expression(self._node, (name, *extra_names))

    @property
    def asc(self) -> Expression:
        """Sorts by this expression from the smallest value up, in an `order_by`."""
        return Expression(self._node)

    @property
    def desc(self) -> Expression:
        """Sorts by this expression from the largest value down, in an `order_by`."""
        return Expression(self._node, descending=True)

    @property
    def distinct(self) -> Expression:
        """Makes an aggregate take each value only once, as in `col("a").count.distinct`."""
        return Expression(replace(self._call("distinct"), distinct=True))

    def over(self, alias: Expression) -> Expression:
        """Compute this aggregate over the window of `Table.over_window` that has this name."""
        return Expression(replace(self._call("over"), over=str(alias)))

    def _call(self, method: str) -> tree.Apply:
        if not isinstance(self._node, tree.Apply):
            raise SqlError(f"{method} belongs after an aggregate, as in col('a').sum.{method}.")
        return self._node

    @property
    def flatten(self) -> Expression:
        """Gives a column for each field of this column, which must be a row."""
        return Expression(tree.Star(tuple(str(self).split("."))))

    def cast(self, data_type: DataType | str) -> Expression:
        """Convert the value to another type. A value that cannot be converted fails the job."""
        return Expression(tree.Cast(self._node, sql_type(data_type)))

    def try_cast(self, data_type: DataType | str) -> Expression:
        """Convert the value to another type, and give NULL where `cast` would fail."""
        return Expression(tree.Cast(self._node, sql_type(data_type), is_safe=True))

    @property
    def to_date(self) -> Expression:
        """Casts the value, such as the text `2024-03-01`, to a DATE."""
        return Expression(tree.Cast(self._node, SqlType("DATE")))

    @property
    def to_time(self) -> Expression:
        """Casts the value, such as the text `12:30:00`, to a TIME."""
        return Expression(tree.Cast(self._node, SqlType("TIME")))

    @property
    def to_timestamp(self) -> Expression:
        """Casts the value to a TIMESTAMP with milliseconds."""
        return Expression(tree.Cast(self._node, SqlType("TIMESTAMP", precision=3)))

    def log(self, base: Any = None) -> Expression:
        """Give the logarithm to this base, or the natural logarithm if there is no base."""
        return applied("LOG", self) if base is None else applied("LOG", base, self)

    def not_between(self, lower_bound: Any, upper_bound: Any) -> Expression:
        """Test whether the value is below `lower_bound` or above `upper_bound`."""
        return applied("NOT", applied("BETWEEN", self, lower_bound, upper_bound))

    def in_(self, first_element_or_table: Any, *remaining_elements: Any) -> Expression:
        """Test whether the value is one of these values, or is in a table of one column."""
        if plan := getattr(first_element_or_table, "_plan", None):
            return Expression(tree.Subquery("IN", tree.Planned(plan), (self._node,)))
        return applied("IN", self, first_element_or_table, *remaining_elements)

    def extract(self, time_interval_unit: TimeIntervalUnit) -> Expression:
        """Give one part of a date or a time, such as its month, as a number."""
        return applied("EXTRACT", time_interval_unit, self)

    def json_value(
        self,
        path: str,
        returning_type: DataType | str = "STRING",
        on_empty: JsonValueOnEmptyOrError = JsonValueOnEmptyOrError.NULL,
        default_on_empty: Any = None,
        on_error: JsonValueOnEmptyOrError = JsonValueOnEmptyOrError.NULL,
        default_on_error: Any = None,
    ) -> Expression:
        """Give the scalar at `path` in this JSON text, as `returning_type`.

        `on_empty` says what happens if the path finds nothing, and `on_error` what happens at an
        error.
        """
        returning = Expression(tree.Value(Literal(None, sql_type(returning_type).or_null)))
        args = self, path, returning, on_empty, default_on_empty, on_error, default_on_error
        return Expression(tree.Apply("JSON_VALUE", tuple(map(node_of, args))))

    def json_query(
        self,
        path: str,
        wrapping_behavior: JsonQueryWrapper = JsonQueryWrapper.WITHOUT_ARRAY,
        on_empty: JsonQueryOnEmptyOrError = JsonQueryOnEmptyOrError.NULL,
        on_error: JsonQueryOnEmptyOrError = JsonQueryOnEmptyOrError.NULL,
    ) -> Expression:
        """Give the object or array at `path` in this JSON text, as JSON text.

        `wrapping_behavior` says whether it is put into an array. `on_empty` says what happens if
        the path finds nothing, and `on_error` what happens at an error.
        """
        wrapper = wrapping_behavior.name.removesuffix("_ARRAY")
        return applied("JSON_QUERY", self, path, wrapper, on_empty, on_error)

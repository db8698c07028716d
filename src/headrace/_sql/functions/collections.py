"""Arrays, maps and rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from headrace._sql.codegen import needs_freezing
from headrace._sql.errors import SqlError, suggestion
from headrace._sql.expressions import Expr, Literal
from headrace._sql.functions.calls import Code, lenient, literal_value, strict
from headrace._sql.functions.casts import (
    cast,
    coerce,
    entries,
    field_of,
    retyped,
    row_from,
    unified,
)
from headrace._sql.functions.registry import (
    ARRAY,
    INTEGER,
    MAP,
    TEXT,
    TRUTH,
    expect,
    function,
    inline,
    like_first,
    rule,
)
from headrace._sql.runtime import frozen
from headrace._sql.types import BOOLEAN, INT, STRING, SqlType, array_of, common_type, map_of

_inline = partial(inline, "collections")


@rule("ARRAY")
def array(first: Expr, *others: Expr) -> Expr:
    items = unified([first, *others])
    code = f"[{', '.join(f'{{{index}}}' for index in range(len(items)))}]"
    type_ = array_of(common_type([each.type for each in items])).not_null
    return lenient("ARRAY", code, type_, *items)


@rule("MAP")
def map_(*parts: Expr) -> Expr:
    if not parts or len(parts) % 2:
        raise SqlError("A MAP needs a value after each key, as in MAP['a', 1, 'b', 2].")
    keys, values = array(*parts[::2]), array(*parts[1::2])
    return map_from_arrays(keys, values)


@rule("MAP_FROM_ARRAYS")
def map_from_arrays(keys: Expr, values: Expr) -> Expr:
    """A map from each key to the value at the same position."""
    key, value = ARRAY(keys).type.parts[0], ARRAY(values).type.parts[0]
    if key.parts and needs_freezing(key):
        raise SqlError(f"The keys of a map cannot have the type {key.or_null}.")
    return strict("MAP", _zipped, map_of(key, value).not_null, keys, values)


def _zipped(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    if len(keys) != len(values):
        raise ValueError(f"a map cannot be made of {len(keys)} keys and {len(values)} values")
    return dict(zip(keys, values, strict=False))


@rule("ROW")
def row(*fields: Expr) -> Expr:
    return row_from(fields)


@rule("FIELD")
def field(value: Expr, name_or_index: Expr) -> Expr:
    names = expect(value, value.type.name == "ROW", "a row").type.names
    name = literal_value(name_or_index, "The name of a field")
    if name in range(len(names)):
        return field_of(value, name)
    if name not in names:
        raise SqlError(f"The row has no field '{name}'.{suggestion(str(name), names)}")
    return field_of(value, names.index(name))


@rule("ITEM")
def item(container: Expr, key: Expr) -> Expr:
    type_ = container.type
    if type_.name == "ROW":
        return field(container, key)
    if type_.name == "MAP":
        key = coerce(key, common_type([key.type, type_.parts[0]]))
        return strict("ITEM", "{0}.get({1})", type_.parts[1].or_null, container, key)
    if isinstance(key, Literal) and key.type.is_integer and key.value == 0:
        raise SqlError("The items of an array count from 1.")
    code = "{0}[{1} - 1] if 0 < {1} <= len({0}) else None"
    return strict("ITEM", code, ARRAY(container).type.parts[0].or_null, container, INTEGER(key))


def _collection(expr: Expr) -> Expr:
    return expect(expr, expr.type.name in ("ARRAY", "MAP"), "an array or a map")


def _item_type(first: SqlType, *others: SqlType) -> SqlType:
    return first.parts[0].or_null


_inline("CARDINALITY", "len({0})", INT.not_null, "The number of items.", items=_collection)
_inline("ARRAY_REVERSE", "{0}[::-1]", like_first, "The items in reverse order.", array=ARRAY)
_inline(
    "MAP_KEYS",
    "list({0}.keys())",
    lambda each: array_of(each.parts[0]).not_null,
    "The keys, as an array.",
    map=MAP,
)
_inline(
    "MAP_VALUES",
    "list({0}.values())",
    lambda each: array_of(each.parts[1]).not_null,
    "The values, as an array.",
    map=MAP,
)


@rule("MAP_ENTRIES")
def map_entries(map_: Expr) -> Expr:
    """An array with a row of `key` and `value` for each entry."""
    pairs = entries(MAP(map_))
    return retyped(pairs, replace(pairs.type, parts=(pairs.type.parts[0].or_null,)))


@rule("MAP_UNION")
def map_union(first: Expr, *others: Expr) -> Expr:
    """The entries of all the maps. For a repeated key, the last one counts."""
    maps = _alike([MAP(each) for each in (first, *others)])
    code = f"dict([{', '.join(f'*{{{index}}}.items()' for index in range(len(maps)))}])"
    return strict("MAP_UNION", code, maps[0].type.not_null, *maps)


def _alike(collections: Sequence[Expr]) -> list[Expr]:
    target = common_type([each.type for each in collections])
    return [cast(each, target) for each in collections]


@function("ELEMENT", ARRAY, returns=_item_type)
def only_item(array: list[Any]) -> Any:
    """The only item of an array, or NULL if it is empty. More items are an error."""
    if len(array) > 1:
        raise ValueError(f"ELEMENT needs an array of at most one item, not of {len(array)}")
    return array[0] if array else None


@function("ARRAY_MAX", ARRAY, returns=_item_type)
def largest(array: list[Any]) -> Any:
    """The largest item that is not NULL."""
    return max([each for each in array if each is not None], default=None)


@function("ARRAY_MIN", ARRAY, returns=_item_type)
def smallest(array: list[Any]) -> Any:
    """The smallest item that is not NULL."""
    return min([each for each in array if each is not None], default=None)


@function("ARRAY_DISTINCT", ARRAY, returns=like_first)
def distinct_items(array: list[Any]) -> list[Any]:
    """The first of each item that is repeated."""
    return list({frozen(each): each for each in array}.values())


@function("ARRAY_SORT", ARRAY, TRUTH, returns=like_first)
def sort_items(
    array: list[Any], ascending: bool = True, nulls_first: bool | None = None
) -> list[Any]:
    """The items in order. By default NULL counts as the smallest."""
    present = sorted([each for each in array if each is not None], reverse=not ascending)
    nulls = [None] * (len(array) - len(present))
    return (
        nulls + present if (ascending if nulls_first is None else nulls_first) else present + nulls
    )


@function("ARRAY_SLICE", ARRAY, INTEGER, returns=like_first)
def slice_items(array: list[Any], start: int, end: int | None = None) -> list[Any]:
    """The items from `start` to `end`. They count from 1, or from the end if negative."""
    last = len(array) if end is None else end + len(array) + 1 if end < 0 else max(end, 1)
    first = start + len(array) + 1 if start < 0 else start
    return array[max(first, 1) - 1 : max(last, 0)]


@function(
    "ARRAY_JOIN", lambda each: cast(ARRAY(each), array_of(STRING)), TEXT, returns=STRING.not_null
)
def join_items(array: list[str | None], delimiter: str, null_text: str | None = None) -> str:
    """The items as one string. NULLs are left out, unless a text is given for them."""
    texts = [null_text if each is None else each for each in array]
    return delimiter.join([each for each in texts if each is not None])


def _with_item(
    name: str, code: Code, array: Expr, item: Expr, type_: SqlType | None = None
) -> Expr:
    """A call that is NULL if the array is, but in which the item may be NULL."""
    item_type = common_type([ARRAY(array).type.parts[0], item.type])
    array = cast(array, array_of(item_type))
    wrapped = row_from([coerce(item, item_type)])
    return strict(name, code, type_ or array.type.not_null, array, wrapped)


@rule("ARRAY_CONTAINS")
def contains(array: Expr, item: Expr) -> Expr:
    """Whether the array has the item, which may be NULL."""
    return _with_item("ARRAY_CONTAINS", "{1}[0] in {0}", array, item, BOOLEAN.not_null)


@rule("ARRAY_POSITION")
def position(array: Expr, item: Expr) -> Expr:
    """Where the item first is, counting from 1, or 0."""
    code = "None if {1}[0] is None else {0}.index({1}[0]) + 1 if {1}[0] in {0} else 0"
    return _with_item("ARRAY_POSITION", code, array, item, INT.with_nullable(item.type.nullable))


@rule("ARRAY_APPEND")
def append(array: Expr, item: Expr) -> Expr:
    """The array with the item at its end."""
    return _with_item("ARRAY_APPEND", "[*{0}, *{1}]", array, item)


@rule("ARRAY_PREPEND")
def prepend(array: Expr, item: Expr) -> Expr:
    """The array with the item at its start."""
    return _with_item("ARRAY_PREPEND", "[*{1}, *{0}]", array, item)


@rule("ARRAY_REMOVE")
def remove(array: Expr, item: Expr) -> Expr:
    """The array without the items that equal this one."""
    return _with_item("ARRAY_REMOVE", _without, array, item)


def _without(items: list[Any], unwanted: tuple[Any]) -> list[Any]:
    return [each for each in items if each != unwanted[0]]


@rule("ARRAY_CONCAT")
def concat_arrays(first: Expr, *others: Expr) -> Expr:
    """The items of all the arrays."""
    arrays = _alike([ARRAY(each) for each in (first, *others)])
    code = " + ".join(f"{{{index}}}" for index in range(len(arrays)))
    return strict("ARRAY_CONCAT", code, arrays[0].type.not_null, *arrays)


@rule("ARRAY_UNION")
def union(first: Expr, second: Expr) -> Expr:
    """The items of both arrays, without repeats."""
    both = concat_arrays(first, second)
    return strict("ARRAY_UNION", distinct_items, both.type.not_null, both)


@rule("ARRAY_INTERSECT")
def intersect(first: Expr, second: Expr) -> Expr:
    """The items that both arrays have, without repeats."""
    a, b = _alike([ARRAY(first), ARRAY(second)])
    return strict("ARRAY_INTERSECT", _common_items, a.type.not_null, a, b)


def _common_items(first: list[Any], second: list[Any]) -> list[Any]:
    return distinct_items([each for each in first if each in second])


@rule("ARRAY_EXCEPT")
def except_(first: Expr, second: Expr) -> Expr:
    """The items of the first array that the second lacks, without repeats."""
    a, b = _alike([ARRAY(first), ARRAY(second)])
    return strict("ARRAY_EXCEPT", _other_items, a.type.not_null, a, b)


def _other_items(first: list[Any], second: list[Any]) -> list[Any]:
    return distinct_items([each for each in first if each not in second])

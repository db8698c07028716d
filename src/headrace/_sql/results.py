"""What a statement gives back, and how it is printed."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size

from headrace._engine.core.row import RowKind, make_row
from headrace._sql.codegen import row_function
from headrace._sql.expressions import Call, Column, Expr
from headrace._sql.external import scalar_to_python, to_objects
from headrace._sql.functions.casts import cast
from headrace._sql.plan import Field
from headrace._sql.types import BOOLEAN, DOUBLE, STRING, SqlType

_NULL = "<NULL>"
_KINDS = list(RowKind)
_WIDTHS = {"BOOLEAN": 6, "TINYINT": 4, "SMALLINT": 6, "INT": 11, "BIGINT": 20, "DATE": 10}


class Result(NamedTuple):
    fields: Sequence[Field]
    rows: Iterable[tuple[Any, ...]]
    """A tuple that is longer than `fields` ends with its kind."""
    job: Any = None
    has_content: bool = True
    streaming_width: int | None = None
    """For rows that come as they are worked out, the width of a column of text."""
    is_text: bool = False
    """Whether it is one text, which is printed as it is."""


def listing(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Result:
    types = [BOOLEAN if name == "null" else STRING for name in names]
    return Result(list(map(Field, names, types)), [tuple(each) for each in rows])


OK = listing(["result"], [["OK"]])._replace(has_content=False)


def _columns(result: Result) -> list[Column]:
    return [Column(index, each.type) for index, each in enumerate(result.fields)]


def _collected(value: Expr) -> Expr:
    """As in PyFlink, the FLOAT 0.1 is collected as 0.1, and not as 0.10000000149011612."""
    if value.type.name == "FLOAT":
        return cast(cast(value, STRING), DOUBLE)
    return scalar_to_python(value, uses_instants=False)


def row_converter(result: Result) -> Callable[[tuple[Any, ...]], Any]:
    width, names = len(result.fields), [each.name for each in result.fields]
    objects = [to_objects(each, _collected) for each in _columns(result)]
    convert = row_function("collect", objects, width)
    return lambda row: make_row([*convert(row)], names, _KINDS[row[width] if row[width:] else 0])


def text_converter(result: Result) -> Callable[[tuple[Any, ...]], Any]:
    def text(column: Column) -> Any:
        if column.type.is_binary:
            return Call("HEX", (column,), STRING, "'x\\'' + {0}.hex() + '\\''")
        return cast(column, STRING)

    return row_function("show", [text(each) for each in _columns(result)], len(result.fields))


def _usual_width(type_: SqlType, most: int) -> int:
    if type_.name == "DECIMAL":
        return type_.precision + 2
    if type_.is_timestamp or type_.name == "TIME":
        return (19 if type_.is_timestamp else 8) + type_.precision + (type_.precision > 0)
    return _WIDTHS.get(type_.name, most)


def print_result(result: Result, as_texts: Callable[[tuple[Any, ...]], Any]) -> None:
    """As Flink's table. A streaming result is printed as it comes, with the kind of each row."""
    for line in _lines(result, as_texts):
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def _lines(result: Result, as_texts: Callable[[tuple[Any, ...]], Any]) -> Iterator[str]:
    if result.is_text or (not result.has_content and result.job is None):
        yield from (row[0] for row in result.rows)
        return
    most, width = result.streaming_width, len(result.fields)
    names = ["op"] * bool(most) + [each.name for each in result.fields]

    def cells(row: tuple[Any, ...]) -> list[str]:
        kind = [str(_KINDS[row[width] if row[width:] else 0])] * bool(most)
        return kind + [_NULL if each is None else _harmless(each) for each in as_texts(row)]

    rows: Iterable[list[str]] = map(cells, result.rows)
    if most:
        widths = [2, *(max(_usual_width(f.type, most), len(f.name)) for f in result.fields)]
    else:
        rows = list(rows)
        widths = [max(map(cell_len, column)) for column in zip(names, *rows, strict=True)]
        if result.job is not None:
            widths = [
                max(min(each, 30), len(name)) for each, name in zip(widths, names, strict=True)
            ]
    border, count = f"+{'+'.join('-' * (each + 2) for each in widths)}+", 0
    for count, row in enumerate(rows, 1):
        if count == 1:
            yield from (border, _line(names, widths), border)
        yield _line(row, widths)
    yield from [border, f"{count} row{'s' * (count > 1)} in set"] if count else ["Empty set"]


def _harmless(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    def fitted(text: str, width: int) -> str:
        text = set_cell_size(text, width - 3) + "..." if cell_len(text) > width else text
        return " " * (width - cell_len(text)) + text

    return f"| {' | '.join(map(fitted, cells, widths))} |"

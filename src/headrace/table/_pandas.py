"""Tables to and from data frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._engine.core.row import Row, RowKind
from headrace._sql import types
from headrace._sql.data_types import type_of_values
from headrace._sql.plan import Field
from headrace._sql.runtime import frozen
from headrace._sql.types import SqlType

_DTYPES = {
    "int8": types.TINYINT,
    "int16": types.SMALLINT,
    "int32": types.INT,
    "int64": types.BIGINT,
    "float32": types.FLOAT,
    "float64": types.DOUBLE,
    "bool": types.BOOLEAN,
}


def rows_of(frame: Any) -> tuple[list[tuple[Any, ...]], SqlType]:
    """A missing value, NaN among them, becomes NULL."""
    rows = list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))
    parts = [
        _DTYPES.get(str(dtype).lower()) or type_of_values([row[index] for row in rows])
        for index, dtype in enumerate(frame.dtypes)
    ]
    return rows, types.row_of(map(str, frame.columns), parts)


def frame_of(changes: Iterable[Row], fields: Sequence[Field]) -> Any:
    """The rows that remain when all the changes have been made."""
    import pandas  # type: ignore[import-untyped,unused-ignore]

    added: list[tuple[Any, ...]] = []
    taken_back: Counter[Any] = Counter()
    for row in changes:
        if row.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER):
            added.append(tuple(row))
        else:
            taken_back[_identity(row)] += 1
    rows = []
    for each in added:
        if taken_back and taken_back[key := _identity(each)] > 0:
            taken_back[key] -= 1
        else:
            rows.append(each)
    columns = {}
    for index, field in enumerate(fields):
        values = [each[index] for each in rows]
        dtype = next(
            (name for name, type_ in _DTYPES.items() if type_.name == field.type.name), "object"
        )
        if None in values and dtype != "float32":
            dtype = "float64" if field.type.is_number and dtype != "object" else "object"
        columns[field.name] = pandas.Series(
            values, dtype=None if field.type.is_timestamp else dtype
        )
    return pandas.DataFrame(columns)


def _identity(row: Iterable[Any]) -> str:
    return repr(frozen(tuple(row)))

"""Recognises a last row of totals, which would double every sum if it were read as data."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from headrace._engine.core.row import Row
from headrace.datastream.formats._fitting import comparable

_LABELS = "total", "totals", "grandtotal", "sum"


def has_total_label(cells: Sequence[str]) -> bool:
    return next(filter(None, map(comparable, cells)), "").rstrip(":") in _LABELS


def ends_with_sums(batches: Iterable[Sequence[Row]], width: int) -> bool:
    """Whether in some column the last row has the sum of the two or more rows above it."""
    sums, count, last = [0.0] * width, 0, [0.0] * width
    for rows in filter(None, batches):
        columns = [list(map(_amount, column)) for column in zip(*rows, strict=True)]
        sums = [sum(column, so_far) for column, so_far in zip(columns, sums, strict=True)]
        count, last = count + len(rows), [column[-1] for column in columns]
    # Each sum has the last row in it too.
    return count > 2 and any(
        total and math.isclose(whole, 2 * total, rel_tol=1e-6)
        for whole, total in zip(sums, last, strict=True)
    )


def _amount(value: Any) -> float:
    return float(value) if type(value) in (int, float, Decimal) else 0.0

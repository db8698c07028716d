"""Notices times that are not in milliseconds, from their size.

A date between 1989 and 2103 in seconds is, when read as milliseconds, in the first weeks of 1970.
In microseconds or nanoseconds it is many thousands of years away.
"""

import math
from datetime import datetime
from typing import Any

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import warn_once

SECONDS = range(600_000_000, 4_200_000_000)

WRONG_UNITS = {
    SECONDS: ("seconds", "multiply it by 1000"),
    range(SECONDS.start * 10**6, SECONDS.stop * 10**6): ("microseconds", "divide it by 1000"),
    range(SECONDS.start * 10**9, SECONDS.stop * 10**9): ("nanoseconds", "divide it by 1,000,000"),
}


def without_fraction(timestamp: Any, what: str) -> Any:
    """As in PyFlink, a float such as `time.time() * 1000` is cut to whole milliseconds."""
    if not (isinstance(timestamp, float) and math.isfinite(timestamp)):
        return timestamp
    refuse_float_seconds(timestamp, what)
    return int(timestamp)


def refuse_float_seconds(timestamp: Any, what: str) -> None:
    if isinstance(timestamp, float) and SECONDS.start <= timestamp < SECONDS.stop:
        raise BadRecordError(
            f"{what} is {float(timestamp)}, which looks like seconds, but times are milliseconds "
            "since 1970. Write `int(seconds * 1000)`"
        )


def warn_of_wrong_unit(timestamp: int, what: str, run_id: str) -> None:
    """A whole number may be meant, as in a simulation, so it is not refused."""
    for times, (unit, advice) in WRONG_UNITS.items():
        if timestamp in times:
            warn_once(
                f"{run_id} {unit}",
                f"{what} is {timestamp}, which looks like {unit}, but times are milliseconds "
                f"since 1970: {advice}",
            )


def is_naive(moment: datetime) -> bool:
    """The native tier compiles this, though not `tzinfo` itself."""
    return moment.tzinfo is None

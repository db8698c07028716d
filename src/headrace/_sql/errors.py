"""Errors about a statement, which point at the place in its text."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.naming import public

_CONTEXT = 60


class Place(NamedTuple):
    """A stretch of a statement's text."""

    text: str
    start: int
    end: int

    def __repr__(self) -> str:
        return f"Place({self.start}, {self.end})"  # the text may hold a password

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start)

    def excerpt(self) -> str:
        """The line, cut to the part around the place, with carets below it."""
        before = self.column - 1
        line = self.text[self.start - before :].partition("\n")[0].rstrip().replace("\t", " ")
        line = without_secrets(line)
        first = max(before - _CONTEXT, min(len(line) - len(line.lstrip()), before))
        shown = line[first : before + _CONTEXT]
        carets = "^" * max(min(self.end - self.start, len(shown) - before + first), 1)
        return f"    {shown}\n    {' ' * (before - first)}{carets}"


def without_secrets(line: str) -> str:
    """Each secret becomes as many stars, so that the carets stay in their place."""
    words = "password|secret|token|credential|jaas|user-info"
    option = rf"(?i)('[^']*(?:{words})[^']*'\s*=?\s*')((?:[^']|'')*)"
    in_url = r"(?i)(://[^/:@\s']*:(?=[^@\s']*@)|password=)([^@&\s']*)"
    for pattern in option, in_url:
        line = re.sub(pattern, lambda found: found[1] + "*" * len(found[2]), line)
    return line


@public("headrace.table")
class SqlError(InvalidJobError):
    """A statement, or a step of the Table API, is not valid."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self._place = place

    def __str__(self) -> str:
        message, place = str(self.args[0]), self._place
        if place is None:
            return message
        return f"line {place.line}, column {place.column}: {message}\n{place.excerpt()}"


@public("headrace.table")
class UnsupportedSqlError(SqlError, UnsupportedError):
    """A statement uses something that headrace does not offer."""


def unsupported(what: str, place: Place | None = None, advice: str = "") -> UnsupportedSqlError:
    return UnsupportedSqlError(f"headrace does not support {what}. {advice}".strip(), place)


@contextmanager
def located(place: Place | None) -> Iterator[None]:
    """Give this place to an error that has none yet."""
    try:
        yield
    except SqlError as error:
        error._place = error._place or place
        raise


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if not nearest:
        return ""
    note = " The case of a name counts." if nearest[0] == name.lower() else ""
    return f" Did you mean '{by_lower_case[nearest[0]]}'?{note}"

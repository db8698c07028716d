"""Input that a source could not decode."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.naming import public


@public("headrace.datastream.connectors.base")
@dataclass(frozen=True)
class BadRecord:
    """Says what is wrong with a piece of input, and where it is.

    A source fills in what it knows.
    """

    reason: str
    _: KW_ONLY
    raw: str | bytes | None = None
    """The input as it came: the line, or the message's value."""
    column: str | None = None
    value: Any = None
    """What the column holds."""
    file: str | None = None
    line: int | None = None
    row: int | None = None
    """For a file that has no lines. Both count from 1."""
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    split: str | None = None
    """Set by headrace."""

    @property
    def place(self) -> str:
        """This says where the input is, as in `in/a.csv, line 7`."""
        parts = [] if self.file is None else [self.file]
        if self.file is None and self.topic is None and self.split is not None:
            parts.append(f"split {self.split!r}")
        for name in ("topic", "partition", "offset", "line", "row"):
            if (value := getattr(self, name)) is not None:
                parts.append(f"{name} {value!r}")
        return ", ".join(parts)

    def __str__(self) -> str:
        """One line, with the place, the column, the reason and the value."""
        is_named = any(f"{word} {self.column!r}" in self.reason for word in ("column", "field"))
        column = "" if self.column is None or is_named else f"column {self.column!r}"
        where = ", ".join(filter(None, [self.place, column]))
        text = f"{where}: {self.reason}" if where else self.reason
        name, shown = ("input", self.raw) if self.value is None else ("value", self.value)
        if shown is not None and (short := shorten(shown)) not in self.reason:
            text = f"{text} ({name}: {short})"
        return text

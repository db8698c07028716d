"""Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm:ss`."""

import re
from datetime import datetime
from functools import lru_cache

from headrace._sql.runtime import MINUTE, SECOND, as_datetime, micros_of

Piece = tuple[str, int, str]
"""A letter and how often it is repeated, or else no letter and a text."""

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
DAY_NAMES = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_LETTERS = "yuYMdDEaHhmsSQwXZ"


@lru_cache(maxsize=256)
def pieces_of(pattern: str) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for found in re.finditer(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", pattern, re.DOTALL):
        if found[1] is not None:
            pieces.append(("", 0, found[1].replace("''", "'") or "'"))
        elif found[2] is None:
            pieces.append(("", 0, found[0]))
        elif found[2] in _LETTERS:
            pieces.append((found[2], len(found[0]), ""))
        else:
            raise ValueError(
                f"the pattern {pattern!r} has the letter {found[2]}, which is not one of "
                f"{' '.join(_LETTERS)}. Put other letters in single quotes"
            )
    return tuple(pieces)


def for_strftime(pieces: tuple[Piece, ...]) -> str | None:
    """The same pattern in Python's letters, if it has only the usual numbers."""
    known = {("y", 4): "%Y", ("M", 2): "%m", ("d", 2): "%d"}
    known |= {("H", 2): "%H", ("m", 2): "%M", ("s", 2): "%S"}
    if not all(
        (letter, width) in known if letter else text.isprintable() for letter, width, text in pieces
    ):
        return None
    return "".join(
        known.get((letter, width), text.replace("%", "%%")) for letter, width, text in pieces
    )


def format_time(micros: int, pieces: tuple[Piece, ...]) -> str:
    moment, result = as_datetime(micros), ""
    for letter, width, text in pieces:
        result += _format_field(moment, letter, width) if letter else text
    return result


def _format_field(moment: datetime, letter: str, width: int) -> str:
    if letter in "yuY":
        number = moment.year % 100 if width == 2 else moment.year
    elif letter == "M" and width < 3:
        number = moment.month
    elif letter == "d":
        number = moment.day
    elif letter == "H":
        number = moment.hour
    elif letter == "m":
        number = moment.minute
    elif letter == "s":
        number = moment.second
    elif letter == "S":
        return f"{moment.microsecond:06d}000"[:width]
    elif letter == "h":
        number = moment.hour % 12 or 12
    elif letter in "ME":
        name = MONTH_NAMES[moment.month - 1] if letter == "M" else DAY_NAMES[moment.weekday()]
        return name if width > 3 else name[:3]
    elif letter == "a":
        return "AM" if moment.hour < 12 else "PM"
    elif letter == "Q":
        number = (moment.month + 2) // 3
    elif letter == "D":
        number = moment.timetuple().tm_yday
    elif letter == "w":
        number = moment.isocalendar().week
    else:
        raise ValueError(f"the letter {letter} needs a time zone, which a TIMESTAMP does not have")
    return str(number).zfill(width)


@lru_cache(maxsize=256)
def _reader(pieces: tuple[Piece, ...]) -> re.Pattern[str]:
    parts = []
    for letter, width, text in pieces:
        if not letter:
            parts.append(re.escape(text))
        elif letter in "XZ":
            parts.append(r"(Z|[+-]\d\d(?::?\d\d)?)")
        elif letter in "Ea" or (letter == "M" and width > 2):
            parts.append("([A-Za-z]+)")
        else:
            most = 9 if letter == "S" else 3 if letter == "D" else max(width, 2)
            parts.append(rf"(\d{{1,{most}}})")
    return re.compile("".join(parts) + r"(?:\.(\d{1,9}))?", re.ASCII)


def parse_time(text: str, pieces: tuple[Piece, ...], applies_offset: bool = False) -> int | None:
    """The time in microseconds, or None if the text does not fit the pattern."""
    found = _reader(pieces).fullmatch(text)
    if found is None:
        return None
    letters = [letter for letter, _, _ in pieces if letter]
    fields = {"S": found.groups()[-1] or "0", **dict(zip(letters, found.groups(), strict=False))}
    year = fields.get("y") or fields.get("u") or fields.get("Y") or "1970"
    month, hour = fields.get("M", "1"), int(fields.get("H") or fields.get("h") or 0)
    if "a" in fields:
        hour = hour % 12 + 12 * (fields["a"].upper() == "PM")
    try:
        names = [name[:3] for name in MONTH_NAMES]
        moment = datetime(
            int(year) + 2000 * (len(year) == 2),
            int(month) if month.isdigit() else names.index(month[:3].title()) + 1,
            int(fields.get("d", 1)),
            hour,
            int(fields.get("m", 0)),
            int(fields.get("s", 0)),
            int((fields["S"] + "00000")[:6]),
        )
    except ValueError:
        return None
    micros = micros_of(moment) + (int(fields.get("D", 1)) - 1) * 86400 * SECOND
    offset = (fields.get("X") or fields.get("Z") or "Z").replace(":", "")
    if applies_offset and offset != "Z":
        minutes = int(offset[1:3]) * 60 + int(offset[3:] or 0)
        micros -= minutes * MINUTE * (-1 if offset[0] == "-" else 1)
    return micros


def has_offset(pieces: tuple[Piece, ...]) -> bool:
    return any(letter in ("X", "Z") for letter, _, _ in pieces)

"""Java's `DateTimeFormatter` patterns, as far as the names of bucket folders need them."""

import re
from collections.abc import Callable
from datetime import datetime

_Part = Callable[[datetime], str]

# In English whatever the locale, so that every worker names a folder alike.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

# For each letter, the most repeats allowed and the number. The repeats give the width.
_NUMBERS: dict[str, tuple[int, Callable[[datetime], int]]] = {
    "y": (19, lambda moment: moment.year),
    "u": (19, lambda moment: moment.year),
    "Q": (2, lambda moment: (moment.month + 2) // 3),
    "M": (2, lambda moment: moment.month),
    "d": (2, lambda moment: moment.day),
    "D": (3, lambda moment: moment.timetuple().tm_yday),
    "H": (2, lambda moment: moment.hour),
    "k": (2, lambda moment: moment.hour or 24),
    "K": (2, lambda moment: moment.hour % 12),
    "h": (2, lambda moment: moment.hour % 12 or 12),
    "m": (2, lambda moment: moment.minute),
    "s": (2, lambda moment: moment.second),
}
_TEXTS: dict[str, _Part] = {
    **dict.fromkeys(("yy", "uu"), lambda moment: f"{moment.year % 100:02}"),
    "MMM": lambda moment: _MONTHS[moment.month - 1][:3],
    "MMMM": lambda moment: _MONTHS[moment.month - 1],
    **dict.fromkeys(("E", "EE", "EEE"), lambda moment: _DAYS[moment.weekday()][:3]),
    "EEEE": lambda moment: _DAYS[moment.weekday()],
    "a": lambda moment: "AM" if moment.hour < 12 else "PM",
}
_TOKEN = r"'(?:[^']|'')*'|([A-Za-z])\1*|."


def formatter(pattern: str) -> Callable[[datetime], str]:
    """The function that writes a datetime in `pattern`, such as `'dt='yyyy-MM-dd/'h='HH`."""
    parts = [_part(match[0], pattern) for match in re.finditer(_TOKEN, pattern, re.DOTALL)]
    return lambda moment: "".join([part(moment) for part in parts])


def _part(token: str, pattern: str) -> _Part:
    letter, width = token[0], len(token)
    if token in _TEXTS:
        return _TEXTS[token]
    if letter in _NUMBERS and width <= _NUMBERS[letter][0]:
        number = _NUMBERS[letter][1]
        return lambda moment: str(number(moment)).zfill(width)
    if letter == "S" and width <= 9:
        return lambda moment: f"{moment.microsecond:06}000"[:width]
    if token == "'":
        raise ValueError(f"the date pattern {pattern!r} opens a quote that it does not close")
    if letter == "'":
        token = token[1:-1].replace("''", "'") or "'"
    elif (letter.isascii() and letter.isalpha()) or letter in "[]{}#":
        raise ValueError(
            f"the date pattern {pattern!r} uses {token!r}, which is not supported. The letters are "
            "y u Q M d D E a H k K h m s S; put other text in single quotes, as in 'dt='yyyy-MM-dd"
        )
    return lambda moment: token

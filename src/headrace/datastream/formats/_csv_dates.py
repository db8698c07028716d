"""Dates and times as people write them: `2024-01-31`, `31.01.2024`, `Jan 31, 2024 3:05 PM`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time

from headrace.datastream.formats._csv_options import AmbiguousError
from headrace.datastream.formats._scalars import iso_timestamp

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS, 1) for n in (3, 4, None)}
_YEAR_LAST = re.compile(r"(?P<a>\d\d?)(?P<gap>[-/.]) ?(?P<b>\d\d?)(?P=gap) ?(?P<year>\d{4})")
_SPELLINGS = (
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th)?[-./ ]+(?P<month>[A-Za-z]+)[-.,/ ]+(?P<year>\d{4})"),
    re.compile(r"(?P<month>[A-Za-z]+)[. ]+(?P<day>\d\d?)(?:st|nd|rd|th)?[, ]+(?P<year>\d{4})"),
    _YEAR_LAST,
    re.compile(r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]"),
    re.compile(r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?!\d)"),
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +", re.I)
_UTC = re.compile(r" ?(?:UTC|GMT)$")
_CLOCK = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?:([AP])M)?\s*(Z|[+-][\d:]+)?", re.I)


def shown_day_first(texts: Iterable[str]) -> bool | None:
    """Whether `texts` prove that the day comes before the month, or after it."""
    matches = filter(None, (_YEAR_LAST.match(text.strip()) for text in texts))
    orders = {int(m["a"]) > 12 for m in matches if max(int(m["a"]), int(m["b"])) > 12}
    return orders.pop() if len(orders) == 1 else None


def parse_time(text: str) -> time:
    if not (match := _CLOCK.fullmatch(text.strip())):
        raise ValueError("write a time as 13:05:00")
    hour = int(match[1])
    if match[3]:
        if not 1 <= hour <= 12:
            raise ValueError("with AM or PM, the hour must be 1 to 12")
        hour = hour % 12 + (12 if match[3].upper() == "P" else 0)
    return time.fromisoformat(f"{hour:02}{match[2]}{(match[4] or '').upper()}")


def parse_timestamp(text: str, day_first: bool | None) -> datetime:
    """A date, and a time if there is one. While `day_first` is None, `01/02/2024` is ambiguous."""
    text = text.strip()
    if text[4:5] == "-":
        with suppress(ValueError):
            return iso_timestamp(text)
    text = _UTC.sub("Z", _WEEKDAY.sub("", text))
    for spelling in _SPELLINGS:
        if match := spelling.match(text):
            clock = text[match.end() :].lstrip("T, ")
            day = _date(match.groupdict(), day_first)
            return datetime.combine(day, parse_time(clock) if clock else time())
    raise ValueError("write a date as 2024-01-31, with all four digits of the year")


def _date(parts: dict[str, str], day_first: bool | None) -> date:
    year = int(parts["year"])
    if "month" in parts:
        month = parts["month"].lower()
        if not (month.isdigit() or month in _MONTH_NUMBERS):
            raise ValueError("write the month as a number, or in English")
        return date(year, _MONTH_NUMBERS.get(month) or int(month), int(parts["day"]))
    first, second = int(parts["a"]), int(parts["b"])
    if day_first is None:
        if parts["gap"] != "." and first != second and max(first, second) <= 12:
            raise AmbiguousError("the day or the month could come first. Call set_day_first()")
        day_first = second <= 12
    day, month_number = (first, second) if day_first else (second, first)
    if month_number > 12:
        order = "first" if day_first else "second"
        raise ValueError(f"the day is taken to come {order}. Call set_day_first() if it does not")
    return date(year, month_number, day)

"""Dates and moments as text: `isoformat`, and `strftime` with a constant pattern.

Python hands most of a pattern to the C library. Only directives that every C library writes alike
are compiled. The names of days and months are taken from Python while compiling, on the assumption
that the locale stays. Years before 1000 are left to Python, since only some libraries pad them.
"""

import locale
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import partial

from headrace._engine.native.backend.ir import TRUE, Word
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import method
from headrace._engine.native.compiler.text_writer import TextWriter
from headrace._engine.native.compiler.values import Known, Value
from headrace._engine.native.library import calendar
from headrace._engine.native.library.calendar import DAY, NAIVE, SECOND
from headrace._engine.native.types import STR

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_DIGITS = {"Y": 4, "j": 3, "f": 6, "u": 1, "w": 1} | dict.fromkeys("mdHMSyI", 2)
_MONDAY = 3
"""The 3rd of January 2000 was one."""
_NAMED: dict[str, list[datetime]] = {
    **{letter: [datetime(2000, 1, _MONDAY + n) for n in range(7)] for letter in "aA"},
    **{letter: [datetime(2000, 1 + n, 1) for n in range(12)] for letter in "bB"},
    "p": [datetime(2000, 1, 1, hour) for hour in (0, 12)],
}
"""For each directive that gives a name, a moment with each of its names."""
_CLOCKS = {"hours": "%H", "minutes": "%H:%M", "seconds": "%H:%M:%S", "auto": "%H:%M:%S"}
_CLOCKS |= {"milliseconds": "%H:%M:%S", "microseconds": "%H:%M:%S.%f"}
_AUTO, _T = Known("auto"), Known("T")


class _Fields:
    """The parts of one date or moment, and a writer for them."""

    def __init__(self, c: Compiler, moment: Value) -> None:
        self._c, self._b, b = c, c.b, c.b
        words = c.words(moment, date, datetime)
        is_date = c.class_of(moment) is date
        self._days, self._clock = (
            (words[0], 0) if is_date else arithmetic.floor_divmod(c, words[0], DAY)
        )
        self._offset = NAIVE if is_date else words[1]
        b.call(calendar.date_parts, self._days, parts := b.stack(3))
        self.year, self._month, self._day = b.load_all(parts, 3)
        self.out = TextWriter(c)

    def _of_clock(self, unit: int, period: int) -> Word:
        return self._b.op("urem", self._b.op("udiv", self._clock, unit), period)

    def _weekday(self, first: int) -> Word:
        """Counted from the day that is so many before a Monday."""
        since = self._b.add(self._days, date(1970, 1, 1).weekday() + first)
        return arithmetic.floor_divmod(self._c, since, 7)[1]

    def number(self, letter: str) -> Word:
        """What a directive shows, or for one that gives a name its place in `_NAMED`."""
        b, hour = self._b, partial(self._of_clock, 3600 * SECOND, 24)
        new_year = partial(b.call, calendar.days_since_1970, self.year, 1, 1)
        ways: dict[str, Callable[[], Word]] = {
            "Y": lambda: self.year,
            "y": lambda: b.op("urem", self.year, 100),
            "m": lambda: self._month,
            "d": lambda: self._day,
            "j": lambda: b.add(b.sub(self._days, new_year()), 1),
            "H": hour,
            "I": lambda: b.add(b.op("urem", b.add(hour(), 11), 12), 1),
            "p": lambda: b.op("udiv", hour(), 12),
            "M": lambda: self._of_clock(60 * SECOND, 60),
            "S": lambda: self._of_clock(SECOND, 60),
            "f": lambda: self._of_clock(1, SECOND),
            "u": lambda: b.add(self._weekday(0), 1),
            "w": lambda: self._weekday(1),
            "a": lambda: self._weekday(0),
            "b": lambda: b.sub(self._month, 1),
        }
        return ways[letter.lower() if letter in "AB" else letter]()

    def write_digits(self, number: Word, count: int) -> None:
        self.out.written(calendar.write_padded, count, number, count)

    def write_offset(self, colon: str) -> None:
        with self.out.only_if(self._b.negate(self._b.test("eq", self._offset, NAIVE))):
            self.out.written(calendar.write_offset, len("+00:00:00"), self._offset, ord(colon))

    def write(self, pattern: str) -> None:
        for piece in _pieces(pattern):
            letter = piece[1:]
            if letter in _DIGITS:
                self.write_digits(self.number(letter), _DIGITS[letter])
            elif letter in _NAMED:
                self._write_name(letter)
            elif letter == "z":
                self.write_offset("\0")
            else:
                self.out.constant(piece[-1])

    def _write_name(self, letter: str) -> None:
        c, b, index = self._c, self._b, self.number(letter)
        c.assumptions.unchanged(lambda: locale.setlocale(locale.LC_TIME), "locale")
        names = [c.string(Known(each.strftime(f"%{letter}"))) for each in _NAMED[letter]]
        start, size = names[0]
        for number, name in enumerate(names):
            is_it = b.test("eq", index, number)
            start, size = b.select(is_it, name[0], start), b.select(is_it, name[1], size)
        self.out.text(start, size)


def _pieces(pattern: str) -> list[str]:
    """Directives and single characters."""
    longhand = re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)
    return re.findall("%?.", longhand, re.DOTALL)


def _is_compiled(pattern: str) -> bool:
    directives = {piece[1:] for piece in _pieces(pattern) if piece[0] == "%"}
    is_plain = pattern.isascii() and "\0" not in pattern
    return is_plain and directives <= {*_DIGITS, *_NAMED, "z", "%"}


@method("strftime", date, datetime)
def _strftime(c: Compiler, moment: Value, /, format: Value) -> Value:
    in_python = partial(c.ask_python, c.class_of(moment).strftime, [moment, format], STR)  # type: ignore[attr-defined]
    if not (isinstance(format, Known) and _is_compiled(pattern := c.known(format, str))):
        return in_python()
    fields = _Fields(c, moment)

    def write() -> Value:
        fields.write(pattern)
        return fields.out.finish()

    with c.harmless():
        return c.choose(c.b.test("sge", fields.year, 1000), write, in_python)


@method("isoformat", date)
def _date_in_iso(c: Compiler, day: Value, /) -> Value:
    fields = _Fields(c, day)
    fields.write("%F")
    return fields.out.finish()


@method("isoformat", datetime)
def _isoformat(c: Compiler, moment: Value, /, sep: Value = _T, timespec: Value = _AUTO) -> Value:
    between, detail = (each.thing if isinstance(each, Known) else None for each in (sep, timespec))
    if type(between) is not str or len(between) != 1 or detail not in list(_CLOCKS):
        return c.ask_python(datetime.isoformat, [moment, sep, timespec], STR)
    b, fields = c.b, _Fields(c, moment)
    out = fields.out
    fields.write("%F")
    out.constant(between)
    fields.write(_CLOCKS[str(detail)])
    if detail in ("auto", "milliseconds"):
        fraction, is_auto = fields.number("f"), detail == "auto"
        with out.only_if(b.test("ne", fraction, 0) if is_auto else TRUE):
            out.constant(".")
            fields.write_digits(*((fraction, 6) if is_auto else (b.op("udiv", fraction, 1000), 3)))
    fields.write_offset(":")
    return out.finish()

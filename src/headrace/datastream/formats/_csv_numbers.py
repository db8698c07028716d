"""Numbers as people write them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5` and `($5)`."""

import re
from collections.abc import Iterable
from decimal import Decimal

from headrace.datastream.formats._csv_options import AmbiguousError

_SPACES = " '\u00a0\u2009\u202f\u2019"
_SPELLINGS = {
    mark: re.compile(
        # Digits are grouped in threes or, as in India, in twos before the last three.
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}([{other}{_SPACES}])(?:(?:\d\d\1)+|(?:\d{{3}}\1)*)\d{{3}})"
        # Nobody groups the digits before an exponent, so 1.200E+03 has one reading.
        rf"(?:[{mark}]\d*)?(?(1)|(?:[eE][+-]?\d{{1,4}})?)"
    )
    for mark, other in (".,", ",.")
}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_PLAIN_FORMS = {
    **{0xFF01 + i: 0x21 + i for i in range(94)},  # full width
    **dict.fromkeys((0x2212, 0x2013), ord("-")),
}
_CURRENCY = re.compile("[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uffe0\uffe1\uffe5\uffe6]")


def _without_ornament(text: str) -> str:
    """Without a currency sign, and with an accountant's `(5)` or `5-` as `-5`."""
    text = text.translate(_PLAIN_FORMS).strip()
    if sign := _CURRENCY.search(text):
        before, after = text[: sign.start()].rstrip(), text[sign.end() :].lstrip()
        if before in ("", "-", "+", "(") or after in ("", "-", ")"):
            text = before + after
    if text[:1] == "(" and text[-1] == ")":
        return f"-{text[1:-1].strip()}"
    return f"-{text[:-1]}" if text[-1:] == "-" else text


def _readings(text: str) -> dict[str, Decimal]:
    """The number that `text` is under each decimal mark that can read it."""
    text = _without_ornament(text)
    if _NOT_FINITE.fullmatch(text):
        return dict.fromkeys(_SPELLINGS, Decimal(text))
    readings = {}
    for mark, spelling in _SPELLINGS.items():
        if (match := spelling.fullmatch(text)) and re.match(r"[+-]?[.,]?\d", text):
            digits = text.replace(match[1], "") if match[1] else text
            readings[mark] = Decimal(digits.replace(",", "."))
    return readings


def shown_decimal_mark(texts: Iterable[str]) -> str | None:
    """The one mark that `texts` prove to be the decimal mark, if there is one."""
    marks: set[str] = set()
    for text in texts:
        if not text.isdecimal() and len(readings := _readings(text)) == 1:
            marks.update(readings)
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, mark: str | None, trust_point: bool) -> Decimal:
    """Without a `mark`, `1,234` is ambiguous, and so is `1.234` unless `trust_point` is set."""
    readings = _readings(text)
    if not readings and text.rstrip().endswith("%"):
        raise ValueError(
            "a percentage could be meant as 5 or as 0.05. Save the column as plain numbers, or "
            "declare it a string"
        )
    if not readings:
        raise ValueError(
            "it is not a number such as -1234.5. If it stands for no value, call set_null_value()"
        )
    fix = "Call set_decimal_separator() with '.' or ','"
    if (mark or ".") not in readings:
        raise ValueError(f"the file's decimal separator is taken to be {mark or '.'!r}. {fix}")
    if mark is None and len(readings) == 2:
        plain = _without_ornament(text)
        # Money seldom has three decimals, so a point in it proves nothing.
        if "," in plain or ("." in plain and (not trust_point or _CURRENCY.search(text))):
            raise AmbiguousError(f"it could be {readings['.']} or {readings[',']}. {fix}")
    return readings[mark or "."]

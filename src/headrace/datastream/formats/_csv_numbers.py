"""Numbers as people write them: `1234.5`, `1,234.5`, `1.234,5` and `1 234,5`."""

import re
from collections.abc import Iterable
from decimal import Decimal

_SPACES = " '\u00a0\u202f\u2019"
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}([{other}{_SPACES}])\d{{3}}(?:\1\d{{3}})*)"
        # Nobody groups the digits before an exponent, so 1.200E+03 has one reading.
        rf"(?:[{mark}]\d*)?(?(1)|(?:[eE][+-]?\d{{1,4}})?)"
    )
    for mark, other in (".,", ",.")
}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


def _readings(text: str) -> dict[str, Decimal]:
    """The number that `text` is under each decimal mark that can read it."""
    text = text.strip().replace("\u2212", "-")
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
        if ("." in text or "," in text) and len(readings := _readings(text)) == 1:
            marks.update(readings)
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, mark: str | None, trust_point: bool) -> Decimal:
    """Without a `mark`, `1,234` is ambiguous, and so is `1.234` unless `trust_point` is set."""
    readings = _readings(text)
    if not readings:
        raise ValueError(
            "it is not a number such as -1234.5. If it stands for no value, call set_null_value()"
        )
    fix = "Call set_decimal_separator() with '.' or ','"
    if (mark or ".") not in readings:
        raise ValueError(f"the file's decimal separator is taken to be {mark or '.'!r}. {fix}")
    if mark is None and len(readings) == 2 and ("," in text or ("." in text and not trust_point)):
        raise ValueError(f"it could be {readings['.']} or {readings[',']}. {fix}")
    return readings[mark or "."]

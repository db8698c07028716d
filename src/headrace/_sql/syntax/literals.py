"""The values and the types of literals."""

import math
import re
from dataclasses import replace
from typing import Any

from sqlglot.tokenizer_core import Token, TokenType

from headrace._sql.errors import SqlError
from headrace._sql.expressions import FALSE, TRUE, Literal, constant
from headrace._sql.functions import texts
from headrace._sql.functions.calls import string, whole_number
from headrace._sql.functions.temporal import interval_of
from headrace._sql.runtime import SECOND
from headrace._sql.types import BOOLEAN, DOUBLE, MAX_DIGITS, NULL, SqlType, decimal

LITERAL_TOKENS = TokenType.STRING, TokenType.NUMBER, TokenType.HEX_STRING
_WORDS = {
    "TRUE": TRUE,
    "FALSE": FALSE,
    "NULL": Literal(None, NULL),
    "UNKNOWN": Literal(None, BOOLEAN),
}
_UNITS = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"]
_PARSERS: dict[str, Any] = {
    "DATE": texts.parse_date,
    "TIME": texts.parse_time,
    "TIMESTAMP": texts.parse_timestamp,
}


def literal(token: Token) -> Literal:
    text = token.text
    if token.token_type == TokenType.STRING:
        return string(text)
    if token.token_type == TokenType.HEX_STRING:
        if len(text) % 2:
            raise SqlError("A literal of bytes needs two digits for each byte.")
        return constant(bytes.fromhex(text), SqlType("BINARY", precision=len(text) // 2))
    return number(text) if token.token_type == TokenType.NUMBER else _WORDS[text.upper()]


def unicode_string(text: str) -> Literal:
    """That of `U&'...'`, in which a backslash and four digits in base 16 stand for a character."""
    escape = r"\\(?:([0-9a-fA-F]{4})|\\)"
    units = re.sub(escape, lambda found: chr(int(found[1], 16)) if found[1] else "\\", text)
    return string(units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def number(text: str) -> Literal:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text, re.ASCII):
        raise SqlError(f"{text[:50]} is not a number.")
    if "e" in text.lower():
        if math.isinf(float(text)):
            raise SqlError("This number is too large for a DOUBLE.")
        return constant(float(text), DOUBLE)
    whole, _, fraction = text.partition(".")
    digits = len(whole.lstrip("0") or whole[:1]) + len(fraction)
    if digits > MAX_DIGITS:
        raise SqlError(f"A number has at most {MAX_DIGITS} digits. For a DOUBLE, add E0.")
    value = int(whole.lstrip("0") + fraction or "0")
    return constant(value, decimal(digits, len(fraction))) if fraction else whole_number(value)


def time_literal(name: str, text: str) -> Literal:
    try:
        value = _PARSERS[name](text)
    except ValueError:
        raise SqlError(f"{text[:50]!r} is not a {name}.") from None
    return constant(value, SqlType(name, precision=min(len(text.partition(".")[2]), 9)))


def interval(text: str, units: list[str]) -> Literal:
    """Such as `'1 02:30'` with `DAY` and `MINUTE`."""
    shown = " TO ".join(units)
    if len(units) == 2:
        if not set(units) <= set(_UNITS):
            raise SqlError(f"There is no INTERVAL {shown}.")
        units = _UNITS[_UNITS.index(units[0]) : _UNITS.index(units[1]) + 1]
    found = re.fullmatch(r"([+-]?)(\d{1,12}(?:[-: ]\d{1,2})*)(?:\.(\d*))?", text.strip(), re.ASCII)
    counts = re.split("[-: ]", found[2]) if found else []
    parts = [interval_of(int(count), unit) for count, unit in zip(counts, units, strict=False)]
    is_valid = len(counts) == len(units) and len({each.type for each in parts}) == 1
    if not (found and is_valid) or (found[3] and interval_of(1, units[-1]).value != SECOND):
        raise SqlError(f"{text[:50]!r} is not an INTERVAL {shown}.")
    total = sum(each.value for each in parts) + int(((found[3] or "") + "000000")[:6])
    return replace(parts[0], value=-total if found[1] == "-" else total)

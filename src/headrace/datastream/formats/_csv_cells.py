"""Turns the text of a CSV column into values of its type."""

import binascii
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple, TypeVar

from headrace._engine.core.conversion import to_float32
from headrace._engine.core.durations import Instant
from headrace._engine.core.typeinfo import BYTES, Types
from headrace.datastream.formats._csv_dates import parse_time, parse_timestamp
from headrace.datastream.formats._csv_numbers import parse_number
from headrace.datastream.formats._csv_options import element_type
from headrace.datastream.formats._scalars import OUT_OF_RANGE, date_of
from headrace.table.types import DataType

T = TypeVar("T", time, datetime)
Parse = Callable[[str], Any]

_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
NUMBER_TYPES = {*_INTEGER_BITS, "FLOAT", "DOUBLE", "DECIMAL"}
_PLAIN_TYPES = {*_INTEGER_BITS, "FLOAT", "DOUBLE", "BOOLEAN"}
DATE_TYPES = {"DATE", "TIMESTAMP", "TIMESTAMP_LTZ"}

_TRUTHS = {
    spelling: truth
    for truth, words in ((True, "true yes t y 1"), (False, "false no f n 0"))
    for word in words.split()
    for spelling in (word, word.upper(), word.title())
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Notation(NamedTuple):
    """How a file spells the values of one column."""

    null_value: str | None
    element_separator: str
    decimal_mark: str | None
    trust_point: bool
    day_first: bool | None


class CellParser:
    """Reads cells of one type. Both methods raise ValueError with the cause and the fix."""

    def __init__(self, data_type: DataType, notation: Notation) -> None:
        self._type = data_type
        self._notation = notation
        self._null = notation.null_value
        self._is_text = data_type._type_info == Types.STRING()
        self._parse = _present_parser(data_type, notation)

    def is_plain(self) -> bool:
        """Whether a cell that a program wrote means here what it would in any other file."""
        if self._type._name in ("FLOAT", "DOUBLE") and not _point_is_decimal(self._notation):
            return False
        return self._type._nullable and (self._is_text or self._type._name in _PLAIN_TYPES)

    def one(self, text: str) -> Any:
        # An array splits first: the null value is then an element, and no text is no elements.
        if self._type._parts or (text != self._null and (self._is_text or text.strip())):
            return self._parse(text)
        if not self._type._nullable:
            raise ValueError("it must have a value")
        return None

    def all(self, texts: Sequence[str]) -> Sequence[Any]:
        """The same as `one` for each text, but without a Python call each if they are plain."""
        if self._null is None or self._null not in texts:
            with suppress(ValueError, KeyError, OverflowError):
                return self._all_plain(texts)
        # Cells repeat, dates above all, but rows must not share a list.
        if self._type._parts:
            return list(map(self.one, texts))
        values = {text: self.one(text) for text in set(texts)}
        return list(map(values.__getitem__, texts))

    def _all_plain(self, texts: Sequence[str]) -> Sequence[Any]:
        """Raises if Python's own parsers cannot read these texts, or might read them wrongly."""
        name = self._type._name
        if self._is_text:
            return texts
        if name == "BOOLEAN":
            return list(map(_TRUTHS.__getitem__, texts))
        if name in NUMBER_TYPES and "_" not in (joined := "".join(texts)):
            if name in _INTEGER_BITS:
                wholes = list(map(int, texts))
                bound = 2 ** (_INTEGER_BITS[name] - 1)
                if -bound <= min(wholes) and max(wholes) < bound:
                    return wholes
            elif name != "DECIMAL" and ("." not in joined or _point_is_decimal(self._notation)):
                numbers = map(float, texts)
                return list(numbers if name == "DOUBLE" else map(to_float32, numbers))
        raise ValueError


def _point_is_decimal(notation: Notation) -> bool:
    return notation.decimal_mark == "." or (notation.decimal_mark is None and notation.trust_point)


def _present_parser(data_type: DataType, notation: Notation) -> Parse:
    name = data_type._name
    if data_type._type_info == Types.STRING():
        return str
    if data_type._type_info == BYTES:
        return lambda text: binascii.a2b_base64(text.strip(), strict_mode=True)
    if name == "BOOLEAN":
        return _boolean
    if name in NUMBER_TYPES:
        return _number_parser(data_type, notation)
    if name == "ARRAY":
        element = CellParser(element_type(data_type), notation).one
        separator = notation.element_separator
        return lambda text: list(map(element, text.split(separator))) if text else []
    if name == "DATE":
        return lambda text: date_of(parse_timestamp(text, notation.day_first))
    [precision] = data_type._sizes
    if name == "TIME":
        return lambda text: _local(parse_time(text), precision)
    finish = _local if name == "TIMESTAMP" else _instant
    return lambda text: finish(parse_timestamp(text, notation.day_first), precision)


def _boolean(text: str) -> bool:
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError("write true or false. If it stands for no value, call set_null_value()")
    return truth


def _number_parser(data_type: DataType, notation: Notation) -> Parse:
    name, mark = data_type._name, notation.decimal_mark
    trust_point = notation.trust_point and name not in _INTEGER_BITS
    plain_point = _point_is_decimal(notation)

    def finite(text: str) -> Decimal:
        if not (number := parse_number(text, mark, trust_point)).is_finite():
            raise ValueError(
                "only a FLOAT or DOUBLE column can. If it stands for no value, call "
                "set_null_value()"
            )
        return number

    def whole(text: str) -> int:
        number = int(text) if text.isdecimal() else finite(text)
        bound = 2 ** (_INTEGER_BITS[name] - 1)
        if not -bound <= number < bound:
            raise ValueError(OUT_OF_RANGE)
        if number != int(number):
            raise ValueError("it is not a whole number. Declare a DOUBLE or DECIMAL column")
        return int(number)

    def double(text: str) -> float:
        if "_" not in text and (plain_point or "." not in text):
            try:
                return float(text)
            except ValueError:
                pass
        return float(parse_number(text, mark, trust_point))

    def single(text: str) -> float:
        try:
            return to_float32(double(text))
        except OverflowError:
            raise ValueError(OUT_OF_RANGE) from None

    if name != "DECIMAL":
        return {"DOUBLE": double, "FLOAT": single}.get(name, whole)
    precision, scale = data_type._sizes
    context = Context(prec=precision, rounding=ROUND_HALF_UP, traps=[])
    step = Decimal(f"1e-{scale}")

    def decimal(text: str) -> Decimal:
        plain = plain_point and text.replace(".", "", 1).isdecimal()
        number = Decimal(text) if plain else finite(text)
        if not (rounded := context.quantize(number, step)).is_finite():
            raise ValueError(OUT_OF_RANGE)
        return rounded

    return decimal


def _truncated(moment: T, precision: int) -> T:
    excess = moment.microsecond % 10 ** max(6 - precision, 0)
    return moment.replace(microsecond=moment.microsecond - excess) if excess else moment


def _local(moment: T, precision: int) -> T:
    if moment.tzinfo is not None:
        raise ValueError("it has a time zone. Declare a TIMESTAMP_LTZ or STRING column")
    return _truncated(moment, precision)


def _instant(moment: datetime, precision: int) -> Instant:
    if moment.tzinfo is None:
        raise ValueError("it has no time zone, such as Z or +02:00. Declare a TIMESTAMP column")
    seconds, rest = divmod(_truncated(moment, precision) - _EPOCH, timedelta(seconds=1))
    return Instant(seconds, rest.microseconds * 1000)

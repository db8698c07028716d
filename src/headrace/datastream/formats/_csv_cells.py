"""Turns the text of a CSV column into values of its type."""

import binascii
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeVar

from headrace._engine.core.conversion import nearest_float32
from headrace._engine.core.typeinfo import BYTES, Types
from headrace.datastream.formats._csv_dates import parse_time, parse_timestamp
from headrace.datastream.formats._csv_numbers import parse_number
from headrace.datastream.formats._csv_options import element_type
from headrace.datastream.formats._exact import (
    INTEGER_BOUNDS,
    date_of,
    decimal_fitter,
    nearest_double,
    nearest_single,
    whole,
)
from headrace.datastream.formats._scalars import doubles, in_micros, instant_in, plain_timestamp
from headrace.table.types import DataType

T = TypeVar("T", time, datetime)
Parse = Callable[[str], Any]

_INTEGER_TYPES = {"TINYINT", "SMALLINT", "INT", "BIGINT"}
NUMBER_TYPES = {*_INTEGER_TYPES, "FLOAT", "DOUBLE", "DECIMAL"}
_PLAIN_TYPES = {*_INTEGER_TYPES, "FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN", "DATE", "TIMESTAMP"}
DATE_TYPES = {"DATE", "TIMESTAMP", "TIMESTAMP_LTZ"}

_TRUTHS = {
    spelling: truth
    for truth, words in ((True, "true yes t y 1"), (False, "false no f n 0"))
    for word in words.split()
    for spelling in (word, word.upper(), word.title())
}
_IS_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII).fullmatch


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
        has_point = self._type._name in ("FLOAT", "DOUBLE", "DECIMAL")
        if has_point and not _point_is_decimal(self._notation):
            return False
        return self._type._nullable and (self._is_text or self._type._name in _PLAIN_TYPES)

    def one(self, text: str) -> Any:
        if self._type._parts and not text:
            return []
        if text != self._null and (self._is_text or self._type._parts or text.strip()):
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
            if name in _INTEGER_TYPES:
                wholes = list(map(int, texts))
                bound = INTEGER_BOUNDS[self._type._type_info]
                if -bound <= min(wholes) and max(wholes) < bound:
                    return wholes
            elif name != "DECIMAL" and ("." not in joined or _point_is_decimal(self._notation)):
                numbers = doubles(texts)
                return numbers if name == "DOUBLE" else list(map(nearest_float32, texts, numbers))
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
        return lambda text: list(map(element, text.split(separator)))
    if name == "TIME":
        return lambda text: _local(parse_time(in_micros(text)))
    parse = partial(parse_timestamp, day_first=notation.day_first)
    if name == "TIMESTAMP_LTZ":
        return lambda text: instant_in(text, parse)
    if name == "TIMESTAMP":
        return lambda text: _local(plain_timestamp(text) or parse(in_micros(text)))

    def day(text: str) -> date:
        if _IS_ISO_DATE(text):
            return date.fromisoformat(text)
        return date_of(parse(in_micros(text)))

    return day


def _boolean(text: str) -> bool:
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError("write true or false. If it stands for no value, call set_null_value()")
    return truth


def _number_parser(data_type: DataType, notation: Notation) -> Parse:
    name, mark = data_type._name, notation.decimal_mark
    trust_point = notation.trust_point and name not in _INTEGER_TYPES
    plain_point = _point_is_decimal(notation)

    def finite(text: str) -> Decimal:
        if not (number := parse_number(text, mark, trust_point)).is_finite():
            raise ValueError(
                "only a FLOAT or DOUBLE column can. If it stands for no value, call "
                "set_null_value()"
            )
        return number

    bound = INTEGER_BOUNDS.get(data_type._type_info, 0)

    def integer(text: str) -> int:
        if text.isdecimal() and (number := int(text)) < bound:
            return number
        return whole(finite(text), data_type._type_info)

    nearest = nearest_double if name == "DOUBLE" else nearest_single

    def real(text: str) -> float:
        if "_" not in text and (plain_point or "." not in text):
            try:
                return nearest(text)
            except ValueError:
                pass
        return nearest(parse_number(text, mark, trust_point))

    if name != "DECIMAL":
        return integer if name in _INTEGER_TYPES else real
    fit = decimal_fitter(*data_type._sizes)

    def decimal(text: str) -> Decimal:
        plain = plain_point and text.replace(".", "", 1).isdecimal()
        return fit(Decimal(text) if plain else finite(text))

    return decimal


def _local(moment: T) -> T:
    if moment.tzinfo is not None:
        raise ValueError("it has a time zone. Declare a TIMESTAMP_LTZ or STRING column")
    return moment

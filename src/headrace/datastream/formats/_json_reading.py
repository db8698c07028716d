"""Reads JSON documents, which are messages or the lines of a file."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate, repeat
from operator import itemgetter
from typing import Any, NoReturn

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.parsing import Packed, Parsers, ReadOdd
from headrace._engine.core.text import as_text
from headrace._engine.core.typeinfo import RowTypeInfo, TypeInformation, Types
from headrace.datastream.formats._exact import INTEGER_BOUNDS, nearest_double
from headrace.datastream.formats._json_values import Fit, Rules, all_doubles, fitter
from headrace.datastream.formats._rows import map_present, parts_of, rows_of

_SPACE = b" \t\r\n"
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_SHAPES = bytes.maketrans(b"123456789E", b"000000000e")
_PLAIN_CLASSES = {
    Types.STRING(): str,
    Types.BOOLEAN(): bool,
    Types.BIG_INT(): int,
    **dict.fromkeys(INTEGER_BOUNDS, int),
}
_UNCHECKED: Any = json.JSONDecoder()


class JsonReader:
    """Without a row type, a record is what `json.loads` gives."""

    def __init__(self, row_type: RowTypeInfo | None, rules: Rules) -> None:
        self.row_type = row_type
        self.rules = rules
        self._decoder: Any = json.JSONDecoder(
            parse_float=nearest_double if row_type is None else str.encode,
            parse_constant=_refuse_constant if rules.refuses_bare_nan else None,
        )
        if row_type is not None:
            self._fit = fitter(row_type, "", rules)
            self._names = row_type.get_field_names()
            self._fields = [
                (name, info, fitter(info, name, rules))
                for name, info in zip(self._names, parts_of(row_type), strict=True)
            ]

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonReader, (self.row_type, self.rules)

    def one(self, document: bytes) -> Any:
        """The record, or None for `null`. Raises BadRecordError."""
        self._check_depth(document)
        text = as_text(document.removeprefix(BOM_UTF8))
        try:
            value = self._decoder.decode(text)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            raise BadRecordError(f"{shorten(text)} is not JSON: {cause}") from None
        except ValueError as error:
            raise BadRecordError(f"{shorten(text)} cannot be read: {error}") from None
        return value if self.row_type is None else self._fit(value)

    def packed(
        self, lines: bytes, parsers: Parsers | None, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        """The rows of whole lines in native memory, if they are plain."""
        if parsers and self.row_type is None:
            return parsers.json_values(lines, self.rules.max_depth, read_odd)
        if not (parsers and self.row_type) or self.rules.fail_on_missing_field:
            return None
        return parsers.json_rows(lines, self.row_type, self.rules.max_depth, read_odd)

    def all(self, documents: Sequence[bytes]) -> list[Any]:
        """The same as `one` for each, without a Python call each. Raises if any is not plain."""
        limit = self.rules.max_depth
        if max(map(len, documents)) > limit and limit < sum(
            max(map(bytes.count, documents, repeat(bracket))) for bracket in b"[{"
        ):
            for document in documents:
                self._check_depth(document)
        texts = list(map(bytes.decode, map(bytes.strip, documents, repeat(_SPACE))))
        # Joining the texts into one array would let the halves of two broken ones pass as whole.
        is_quick = self.row_type is None and not _may_overflow(documents)
        scanned = list(map((_UNCHECKED if is_quick else self._decoder).scan_once, texts, repeat(0)))
        values = list(map(itemgetter(0), scanned))
        if list(map(itemgetter(1), scanned)) != list(map(len, texts)) or None in values:
            raise ValueError
        if self.row_type is None:
            return values
        get = dict.__getitem__ if self.rules.fail_on_missing_field else dict.get
        try:
            columns = [
                _fit_column(list(map(get, values, repeat(name))), info, fit)
                for name, info, fit in self._fields
            ]
        except (KeyError, TypeError):
            raise ValueError from None
        return rows_of(columns, self._names)

    def _check_depth(self, document: bytes) -> None:
        limit = self.rules.max_depth
        if document.count(b"[") + document.count(b"{") > limit:
            steps = _STRING.sub(b"", document).translate(_STEPS, _NOT_BRACKETS)
            if limit + 1 in accumulate(memoryview(steps).cast("b")):
                raise BadRecordError(
                    f"{shorten(document[:60].decode(errors='replace'))} is nested deeper than the "
                    f"limit of {limit} levels, which max_nesting_depth sets"
                )


def _fit_column(values: list[Any], info: TypeInformation, fit: Fit) -> list[Any]:
    kinds = set(map(type, values))
    if kinds - {type(None)} <= {_PLAIN_CLASSES.get(info)}:
        if not (bound := INTEGER_BOUNDS.get(info)):
            return values
        numbers = values if kinds == {int} else [0, *filter(None, values)]
        if -bound <= min(numbers) and max(numbers) < bound:
            return values
    elif info == Types.DOUBLE():
        with suppress(ValueError, OverflowError):
            return all_doubles(values)
    elif info == Types.BIG_DEC() and kinds <= {bytes, type(None)}:
        with suppress(ArithmeticError):
            return map_present(Decimal, map_present(bytes.decode, values, None), None)
    return list(map(fit, values))


def _may_overflow(documents: Sequence[bytes]) -> bool:
    """Whether a number may be too large for a float, which `json.loads` would make infinite."""
    shapes = b"".join(documents).translate(_SHAPES, b"+")
    return b"0e000" in shapes or b"0" * 200 in shapes


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f'JSON has no {name}. Write null, or "{name}" in quotes')

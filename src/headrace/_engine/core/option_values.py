"""Parsers for the values of options.

Each takes text or a value that is already parsed. For anything else it raises a ValueError whose
message says what was expected, worded to follow "needs".
"""

import math
import os
import re
from collections.abc import Callable
from enum import Enum

from headrace._engine.core.secrets import path_without_secrets

_MILLISECOND = 10**6
_SECOND = 1000 * _MILLISECOND
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_NANOS_BY_UNIT = {"": _MILLISECOND} | {
    unit: nanos
    for nanos, units in (
        (1, "ns nano nanos nanosecond nanoseconds"),
        (1000, "\N{MICRO SIGN}s micro micros microsecond microseconds"),
        (_MILLISECOND, "ms milli millis millisecond milliseconds"),
        (_SECOND, "s sec secs second seconds"),
        (_MINUTE, "m min minute minutes"),
        (_HOUR, "h hour hours"),
        (_DAY, "d day days"),
    )
    for unit in units.split()
}
_BYTES_BY_UNIT = {"": 1, "b": 1, "bytes": 1} | {
    unit: 1024**power
    for power, name in enumerate(["kibibytes", "mebibytes", "gibibytes", "tebibytes"], start=1)
    for unit in (name, name[0], f"{name[0]}b", f"{name[0]}ib")
}
_ISO_8601 = r"p(?=.)(?:(\d+)d)?(?:t(?=.)(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)(?:\.(\d{1,9}))?s)?)?"


def text(value: object) -> str:
    """A name or a path."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise ValueError("text")
    return value


def location(value: object) -> str:
    """A path or a URI. A password in it is not kept, and the file systems refuse what is left."""
    return path_without_secrets(text(value))


def boolean(value: object) -> bool:
    """`true` or `false`, in any case."""
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise ValueError("true or false")
    return word == "true"


def whole(
    minimum: float = -math.inf, maximum: float = math.inf, *, unset: int | None = None
) -> Callable[[object], int]:
    """A whole number in range, or the number `unset`, which leaves the choice open."""

    def parse(value: object) -> int:
        if re.fullmatch(r"\s*[-+]?\d+\s*", str(value)):
            parsed = int(str(value))
            if parsed == unset or minimum <= parsed <= maximum:
                return parsed
        raise ValueError(f"a whole number{_range(minimum, maximum)}")

    return parse


def number(minimum: float = -math.inf, maximum: float = math.inf) -> Callable[[object], float]:
    """A finite number in range."""

    def parse(value: object) -> float:
        try:
            parsed = float(str(value))
        except ValueError:
            parsed = math.nan
        if math.isfinite(parsed) and minimum <= parsed <= maximum:
            return parsed
        raise ValueError(f"a number{_range(minimum, maximum)}")

    return parse


def duration(minimum_ms: int) -> Callable[[object], int]:
    """Milliseconds, from `250`, `10s`, `1 min` or `PT5S`."""

    def parse(value: object) -> int:
        nanos = _nanos(str(value).strip().lower())
        if nanos is None or nanos < minimum_ms * _MILLISECOND:
            least = f" of at least {minimum_ms} ms" if minimum_ms else ""
            raise ValueError(f"a duration{least}, such as '500 ms', '10 s' or '1 min'")
        # Rounded up, since 0 often means "off".
        return -(-nanos // _MILLISECOND)

    return parse


def memory_size(minimum: int) -> Callable[[object], int]:
    """Bytes, from `1024`, `64 kb`, `512m` or `2 gibibytes`. Each unit is 1024 of the one before."""

    def parse(value: object) -> int:
        match = re.fullmatch(r"(\d+)\s*(\D*)", str(value).strip().lower())
        if not match or (size := int(match[1]) * _BYTES_BY_UNIT.get(match[2], -1)) < minimum:
            least = f" of at least {minimum >> 10} kb" if minimum > 1 else ""
            raise ValueError(f"a size{least}, such as '512 kb', '64 mb' or '2 gb'")
        return size

    return parse


def choice(*names: str, **synonyms: str) -> Callable[[object], str]:
    """One of `names`, whatever its case and however its words are joined, or an enum member."""
    meanings = {_squash(name): name for name in names}
    meanings.update((_squash(synonym), name) for synonym, name in synonyms.items())

    def parse(value: object) -> str:
        word = value.name if isinstance(value, Enum) else value
        if not isinstance(word, str) or _squash(word) not in meanings:
            raise ValueError(f"one of {', '.join(names)}")
        return meanings[_squash(word)]

    return parse


def pairs(value: object) -> dict[str, str]:
    """Text by name, from `a:1,b:2` or `{a: 1, b: 2}`. Quotes protect commas and colons."""
    expected = ValueError("pairs such as 'a:1,b:2'")
    if not isinstance(value, str):
        raise expected
    rest = value.strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    quoted = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
    pair = re.compile(rf"\s*({quoted}|[^:,]+?)\s*:\s*({quoted}|[^,]*?)\s*(?:,|$)")
    parsed = {}
    while rest:
        match = pair.match(rest)
        if match is None:
            raise expected
        parsed[_unquote(match[1])] = _unquote(match[2])
        rest = rest[match.end() :]
    return parsed


def amounts(value: object) -> dict[str, float]:
    """Numbers by name, as a dict or spelled as `pairs`."""
    try:
        given = value if isinstance(value, dict) else pairs(value)
        return {name: number(0.001)(amount) for name, amount in given.items()}
    except ValueError:
        raise ValueError("names with amounts above 0, such as 'ssd:1,licence:0.5'") from None


def names(value: object) -> tuple[str, ...]:
    """From a list, or from text with commas or semicolons."""
    listed = value if isinstance(value, (list, tuple)) else re.split("[,;]", text(value))
    return tuple(filter(None, (text(each).strip() for each in listed)))


def _unquote(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return word[1:-1].replace(word[0] * 2, word[0])
    return word


def _nanos(spelling: str) -> int | None:
    if (match := re.fullmatch(r"(\d+)\s*(\D*)", spelling)) and match[2] in _NANOS_BY_UNIT:
        return int(match[1]) * _NANOS_BY_UNIT[match[2]]
    if match := re.fullmatch(_ISO_8601, spelling):
        *counts, fraction = match.groups("0")
        units = zip(counts, (_DAY, _HOUR, _MINUTE, _SECOND), strict=True)
        return sum(int(count) * nanos for count, nanos in units) + int(fraction.ljust(9, "0"))
    return None


def _range(minimum: float, maximum: float) -> str:
    if maximum < math.inf:
        return f" from {minimum} to {maximum}"
    return f" of at least {minimum}" if minimum > -math.inf else ""


def _squash(word: str) -> str:
    return word.strip().lower().replace("_", "").replace("-", "")

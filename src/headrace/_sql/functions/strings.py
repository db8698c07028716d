"""Functions of strings and bytes."""

import base64
import hashlib
import re
import uuid
from dataclasses import replace
from functools import partial
from urllib.parse import quote_plus, unquote_plus, urlsplit

from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import cast, coerce
from headrace._sql.functions.registry import (
    ANY,
    BINARY,
    INTEGER,
    TEXT,
    expect,
    function,
    inline,
    like_first,
    rule,
)
from headrace._sql.types import (
    BOOLEAN,
    BYTES,
    DOUBLE,
    INT,
    MAX_LENGTH,
    NULL,
    STRING,
    SqlType,
    array_of,
    common_type,
    map_of,
)

_TEXT, _INT, _TRUTH = STRING.not_null, INT.not_null, BOOLEAN.not_null
_inline = partial(inline, "strings")


def _varying(first: SqlType, *others: SqlType) -> SqlType:
    return replace(first, name="VARCHAR").not_null


def _part(first: SqlType, *others: SqlType) -> SqlType:
    return _varying(first).or_null


def _both(first: SqlType, second: SqlType, *others: SqlType) -> SqlType:
    return SqlType("VARCHAR", False, min(first.precision + second.precision, MAX_LENGTH))


_inline("UPPER", "{0}.upper()", like_first, "The text in capital letters.", text=TEXT)
_inline("LOWER", "{0}.lower()", like_first, "The text in small letters.", text=TEXT)
_inline("CHAR_LENGTH CHARACTER_LENGTH", "len({0})", _INT, "The number of characters.", text=TEXT)
_inline("REVERSE", "{0}[::-1]", STRING, "The characters in reverse order.", text=TEXT)
_inline("ASCII", "ord({0}[0]) if {0} else 0", _INT, "The code of the first character.", text=TEXT)
_inline(
    "CHR",
    "chr({0} % 256) if {0} >= 0 else ''",
    STRING,
    "The character whose code is the number modulo 256.",
    number=INTEGER,
)
_inline(
    "REPLACE",
    "{0}.replace({1}, {2})",
    _TEXT,
    "The text with each `old` replaced by `new`.",
    text=TEXT,
    old=TEXT,
    new=TEXT,
)
_inline("REPEAT", "{0} * {1}", _TEXT, "The text, repeated.", text=TEXT, times=INTEGER)
_inline("LEFT", "{0}[:max({1}, 0)]", _part, "The first characters.", text=TEXT, length=INTEGER)
_inline(
    "RIGHT",
    "{0}[-{1}:] if {1} > 0 else ''",
    _part,
    "The last characters.",
    text=TEXT,
    length=INTEGER,
)
_inline(
    "STARTSWITH",
    "{0}.startswith({1})",
    _TRUTH,
    "Whether the text starts with the prefix.",
    text=TEXT,
    prefix=TEXT,
)
_inline(
    "ENDSWITH",
    "{0}.endswith({1})",
    _TRUTH,
    "Whether the text ends with the suffix.",
    text=TEXT,
    suffix=TEXT,
)


def _spelled(expr: Expr) -> Expr:
    return (
        expr if expr.type.is_text else cast(expect(expr, not expr.type.parts, "a string"), STRING)
    )


@rule("CONCAT")
def concat(first: Expr, *others: Expr) -> Expr:
    """The strings one after another, or NULL if any is NULL."""
    return coerce(concat_operator(first, *others), STRING)


@rule("||")
def concat_operator(first: Expr, *others: Expr) -> Expr:
    args = [_spelled(each) for each in (first, *others)]
    name = "CHAR" if all(each.type.name == "CHAR" for each in args) else "VARCHAR"
    length = min(sum(each.type.precision for each in args), MAX_LENGTH)
    code = " + ".join(f"{{{index}}}" for index in range(len(args)))
    return strict("CONCAT", code, SqlType(name, False, length), *args)


@function(
    "CONCAT_WS", _spelled, returns=lambda s, *_: STRING.with_nullable(s.nullable), sees_nulls=True
)
def concat_with_separator(separator: str | None, *texts: str | None) -> str | None:
    """The strings that are not NULL, with the separator between them."""
    if separator is None:
        return None
    return separator.join([text for text in texts if text is not None])


@function("SUBSTRING SUBSTR", TEXT, INTEGER, returns=_part)
def substring(text: str, start: int, length: int = MAX_LENGTH) -> str:
    """Part of the text. It counts from 1, or from the end if `start` is negative."""
    first = start - 1 if start > 0 else len(text) + start if start < 0 else 0
    return text[first : first + length] if first >= 0 and length > 0 else ""


@function("TRIM", TEXT, returns=_varying)
@function("BTRIM", TEXT, returns=_TEXT)
def trim(text: str, characters: str = " ") -> str:
    """The text without these characters at either end. `TRIM(BOTH 'x' FROM text)` works too."""
    return text.strip(characters)


@function("LTRIM", TEXT, returns=_varying)
def trim_start(text: str, characters: str = " ") -> str:
    """The text without these characters at its start."""
    return text.lstrip(characters)


@function("RTRIM", TEXT, returns=_varying)
def trim_end(text: str, characters: str = " ") -> str:
    """The text without these characters at its end."""
    return text.rstrip(characters)


@function("LOCATE POSITION", TEXT, TEXT, INTEGER, returns=_INT)
def locate(part: str, text: str, start: int = 1) -> int:
    """Where the part first starts, counting from 1, or 0. `POSITION(part IN text)` works too."""
    return text.find(part, max(start, 1) - 1) + 1


@function("INSTR", TEXT, TEXT, INTEGER, returns=_INT)
def position_in(text: str, part: str, start: int = 1, occurrence: int = 1) -> int:
    """Where the part starts, counting from 1, or 0. A negative `start` searches from the end."""
    if occurrence < 1:
        raise ValueError(f"INSTR needs an occurrence of at least 1, not {occurrence}")
    found = start - 2 if start > 0 else len(text) + start + 2 - len(part)
    for _ in range(occurrence if start else 0):
        end = max(found - 1 + len(part), 0)
        found = text.find(part, found + 1) if start > 0 else text.rfind(part, 0, end)
        if found < 0:
            break
    return found + 1 if start else 0


_CONVERSION = re.compile(r"%(?:(\d+)\$)?([-+ 0,]*)(\d{0,6})(\.\d{1,3})?(.?)")


def _printed(expr: Expr) -> Expr:
    if expr.type.is_number:
        return expr if expr.type.is_integer else cast(expr, DOUBLE)
    return expr if expr.type.name == "BOOLEAN" else cast(expr, STRING)


@function("PRINTF", TEXT, _printed, returns=STRING, sees_nulls=True)
def printf(pattern: str | None, *values: object) -> str | None:
    """The values in a pattern of Java's, with `%s`, `%d`, `%f`, `%e`, `%x`, `%o` or `%b`."""
    following = iter(values)

    def spelled(found: re.Match[str]) -> str:
        number, flags, width, digits, letter = found.groups("")
        if letter in ("%", "n"):
            return "%" if letter == "%" else "\n"
        value = values[int(number) - 1] if number else next(following)
        if value is None or letter in ("s", "b"):
            text = "null" if value is None else str(value)
            text = text.lower() if isinstance(value, bool) else text
            return format(
                text, f"{'<' if '-' in flags else '>'}{width}{digits * (value is not None)}"
            )
        if letter not in (*"feE",) if isinstance(value, float) else letter not in (*"dxXo",):
            raise ValueError
        marks = "".join(each for each in "-+ 0" if each in flags).replace("-", "<")
        return format(value, f"{marks}{width}{',' * (',' in flags)}{digits}{letter}")

    try:
        return None if pattern is None else _CONVERSION.sub(spelled, pattern)
    except (ValueError, LookupError, StopIteration):
        return None  # as in Flink, for a pattern that does not fit the values


@function("HASH_CODE", lambda each: each if each.type.is_integer else TEXT(each), returns=_INT)
def hash_code(value: str | int) -> int:
    """Flink's hash of a string or of a whole number."""
    if isinstance(value, int):
        code = value if -(2**31) <= value < 2**31 else value ^ (value >> 32)
        return (code + 2**31) % 2**32 - 2**31
    code, units = 0, value.encode("utf-16-be")
    for index in range(0, len(units), 2):
        code = (31 * code + 256 * units[index] + units[index + 1]) % 2**32
    return code if code < 2**31 else (2**32 - code if code > 2**31 else -code)


@rule("LPAD")
def pad_start(text: Expr, length: Expr, pad: Expr) -> Expr:
    """The text, padded at its start or cut to the length."""
    return _padded("LPAD", "({2} * {1})[:max({1} - len({0}), 0)] + {0}[:{1}]", text, length, pad)


@rule("RPAD")
def pad_end(text: Expr, length: Expr, pad: Expr) -> Expr:
    """The text, padded at its end or cut to the length."""
    return _padded("RPAD", "({0} + {2} * {1})[:{1}]", text, length, pad)


def _padded(name: str, code: str, text: Expr, length: Expr, pad: Expr) -> Expr:
    args = TEXT(text), INTEGER(length), TEXT(pad)
    if (getattr(length, "value", None) or 0) > 0 and getattr(pad, "value", None):
        return strict(name, code, _TEXT, *args)
    return strict(name, f"None if {{1}} < 0 or not {{2}} else {code}", STRING, *args)


@function("OVERLAY", TEXT, TEXT, INTEGER, returns=_both)
def overlay(text: str, new: str, start: int, length: int | None = None) -> str:
    """Replaces part of the text. It is written `OVERLAY(text PLACING new FROM 2 FOR 3)`."""
    if not 0 < start <= len(text):
        return text
    return text[: start - 1] + new + text[start - 1 + (len(new) if length is None else length) :]


@function("INITCAP", TEXT, returns=like_first)
def capitalize_words(text: str) -> str:
    """Each word with a capital first letter, and the rest small."""
    return re.sub("[A-Za-z0-9]+", lambda word: word[0].capitalize(), text)


@function("TRANSLATE", TEXT, returns=_TEXT)
def translate(text: str, old: str, new: str) -> str:
    """Replaces each character of `old` by the one at its place in `new`, or drops it."""
    return "".join([new[old.index(c) :][:1] if c in old else c for c in text])


@function("SPLIT", TEXT, returns=array_of(STRING).not_null)
def split(text: str, delimiter: str) -> list[str]:
    """The parts between the delimiters."""
    return text.split(delimiter) if delimiter and text else list(text)


@function("SPLIT_INDEX", TEXT, TEXT, INTEGER, returns=STRING)
def split_index(text: str, delimiter: str, index: int) -> str | None:
    """One of the parts between the delimiters, counting from 0."""
    if index < 0 or not text:
        return None
    if not delimiter:
        return text[index : index + 1] or None
    start = 0
    for _ in range(index):
        if (found := text.find(delimiter, start)) < 0:
            return None
        start = found + len(delimiter)
    end = text.find(delimiter, start)
    return text[start:] if end < 0 else text[start:end]


@function("STR_TO_MAP", TEXT, returns=map_of(STRING, STRING))
def text_to_map(text: str, between: str = ",", inside: str = "=") -> dict[str, str | None]:
    """Reads text such as `a=1,b=2`. Both delimiters are regular expressions."""
    pairs = [re.split(inside, each, maxsplit=1) for each in re.split(between, text)]
    return {pair[0]: pair[1] if len(pair) > 1 else None for pair in pairs}


@function(
    "ELT", INTEGER, TEXT, returns=lambda _, *texts: common_type([NULL, *texts]), sees_nulls=True
)
def element_at(index: int | None, *texts: str | None) -> str | None:
    """The string at the index, counting from 1."""
    return texts[index - 1] if index is not None and 0 < index <= len(texts) else None


def _bytes(expr: Expr) -> Expr:
    return expr if expr.type.is_binary else cast(TEXT(expr), BYTES)


@function("TO_BASE64", _bytes, returns=_TEXT)
def to_base64(data: bytes) -> str:
    """The text or the bytes in Base64."""
    return base64.b64encode(data).decode()


@function("FROM_BASE64", TEXT, returns=_TEXT)
def from_base64(text: str) -> str:
    """The text that the Base64 stands for."""
    return base64.b64decode(text + "==").decode(errors="replace")


@function("HEX", lambda each: each if each.type.is_integer else _bytes(each), returns=_TEXT)
def to_hexadecimal(value: int | bytes) -> str:
    """A whole number, or the bytes of a string, in base 16."""
    return f"{value % 2**64:X}" if isinstance(value, int) else value.hex().upper()


@function("UNHEX", TEXT, returns=BYTES)
def from_hexadecimal(text: str) -> bytes | None:
    """The bytes that these digits in base 16 stand for."""
    is_valid = re.fullmatch("[0-9a-fA-F]*", text)
    return bytes.fromhex("0" * (len(text) % 2) + text) if is_valid else None


@function("ENCODE", TEXT, returns=BYTES)
def encode(text: str, charset: str) -> bytes:
    """The bytes of the text in a charset."""
    return text.encode(charset, "replace")


@function("DECODE", BINARY, TEXT, returns=STRING)
def decode(data: bytes, charset: str) -> str:
    """The text that the bytes stand for in a charset."""
    return data.decode(charset, "replace")


@function("URL_ENCODE", TEXT, returns=STRING)
def url_encode(text: str) -> str:
    """The text as a value in a URL's query."""
    return quote_plus(text, safe="*").replace("~", "%7E")


@function("URL_DECODE", TEXT, returns=STRING)
def url_decode(text: str) -> str | None:
    """The text that a value in a URL's query stands for."""
    return None if re.search("%(?![0-9a-fA-F]{2})", text) else unquote_plus(text)


@function("PARSE_URL", TEXT, returns=STRING)
def parse_url(url: str, part: str, key: str | None = None) -> str | None:
    """The `PROTOCOL`, `HOST`, `PATH`, `QUERY`, `REF`, `AUTHORITY`, `FILE` or `USERINFO` of a URL.

    With `QUERY` and a key, it gives that key's value.
    """
    try:
        found = urlsplit(url)
    except ValueError:
        return None
    if not found.scheme:
        return None
    if key is not None:
        value = re.search(f"(?:^|&){re.escape(key)}=([^&]*)", found.query)
        return value[1] if value and part == "QUERY" else None
    user, _, address = found.netloc.rpartition("@")
    return {
        "PROTOCOL": found.scheme,
        "HOST": re.sub(r":\d*$", "", address),
        "PATH": found.path,
        "QUERY": found.query or None,
        "REF": found.fragment or None,
        "AUTHORITY": found.netloc,
        "FILE": f"{found.path}?{found.query}" if found.query else found.path,
        "USERINFO": user or None,
    }.get(part)


def _digest(algorithm: str, data: bytes) -> str:
    return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()


def _register_digest(name: str) -> None:
    def build(text: Expr) -> Expr:
        type_ = SqlType("CHAR", False, len(_digest(name.lower(), b"")))
        return strict(name, _digest, type_, constant(name.lower()), _bytes(text))

    build.__doc__ = f"The {name} hash, in base 16."
    rule(name)(build)


for _name in "MD5", "SHA1", "SHA224", "SHA256", "SHA384", "SHA512":
    _register_digest(_name)


@function("SHA2", _bytes, INTEGER, returns=SqlType("VARCHAR", False, 128))
def sha2(text: bytes, bits: int) -> str:
    """The SHA-2 hash with 224, 256, 384 or 512 bits, in base 16."""
    return _digest(f"sha{bits}", text)


@function("IS_DIGIT", ANY, returns=_TRUTH, sees_nulls=True)
def is_digit(text: object) -> bool:
    """Whether the text has only digits."""
    return text is not None and str(text).isdigit()


@function("IS_ALPHA", ANY, returns=_TRUTH, sees_nulls=True)
def is_alpha(text: object) -> bool:
    """Whether the text has only letters."""
    return isinstance(text, str) and text.isalpha()


@function("IS_DECIMAL", ANY, returns=_TRUTH, sees_nulls=True)
def is_decimal(text: object) -> bool:
    """Whether the text is a number."""
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", str(text)) is not None


@rule("UUID")
def random_uuid() -> Expr:
    """A random UUID."""
    return Call("UUID", (), SqlType("CHAR", False, 36), _uuid, deterministic=False)


def _uuid() -> str:
    return str(uuid.uuid4())

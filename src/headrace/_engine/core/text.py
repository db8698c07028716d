"""Text to bytes and back, with errors that name what does not fit the charset."""

import codecs
from collections.abc import Sequence
from itertools import repeat

from headrace._engine.core.arguments import require_instance, shorten
from headrace._engine.core.errors import BadRecordError


def require_charset(call: str, charset_name: str) -> str:
    """Python's name for a text encoding."""
    try:
        "".encode(require_instance(call, charset_name, str))
    except LookupError:
        raise ValueError(f"{call}() knows no charset {charset_name!r}") from None
    return codecs.lookup(charset_name).name


def as_text(data: bytes, charset: str = "utf-8") -> str:
    try:
        return data.decode(charset)
    except UnicodeDecodeError as error:
        raise BadRecordError(
            f"{shorten(data[:200])} is not {charset.upper()}: it holds the byte "
            f"{error.object[error.start]:#04x}"
        ) from None


def as_lines(messages: Sequence[bytes]) -> bytes | None:
    """A line for each message, as native parsers take them. Messages may end with LF already."""
    data = b"".join(messages)
    if b"\n" not in data:
        return b"\n".join(messages) + b"\n"
    has_ends = all(map(bytes.endswith, messages, repeat(b"\n")))
    return data if has_ends and data.count(b"\n") == len(messages) else None


def encode_texts(texts: Sequence[str], charset: str = "utf-8") -> list[bytes]:
    try:
        return list(map(str.encode, texts, repeat(charset)))
    except UnicodeEncodeError as error:
        raise unwritable(error, charset) from None


def unwritable(error: UnicodeEncodeError, charset: str) -> BadRecordError:
    near = error.object[max(error.start - 40, 0) : error.start + 40]
    return BadRecordError(
        f"{near!r} cannot be written as {charset.upper()}: it holds {error.object[error.start]!r}"
    )

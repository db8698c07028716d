"""Text to bytes and back, with errors that name what does not fit the charset."""

import codecs
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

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


class Joined(Sequence[Any]):
    """Messages in one string of bytes, where LF follows each. Objects are made only if asked for.

    A size of -1 stands for None. `line_ends` counts the LFs, if that is known and none is None.
    """

    are_lines = False
    """Whether each message is known to end with an LF of its own."""

    def __init__(self, data: bytes, sizes: Sequence[int], line_ends: int | None) -> None:
        self.data, self.sizes, self.line_ends = data, sizes, line_ends

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[bytes | None]:
        items, start = list[bytes | None](), 0
        for size in self.sizes:
            items.append(None if size < 0 else self.data[start : start + size])
            start += max(size, 0) + 1
        return items

    def first(self, count: int) -> "Joined":
        sizes = self.sizes[:count]
        data = self.data[: sum(max(size, 0) + 1 for size in sizes)]
        return Joined(data, sizes, self.line_ends and data.count(b"\n"))


def with_line_ends(messages: Sequence[bytes]) -> bytes:
    """The messages, each followed by LF. Raises TypeError if one is None."""
    if isinstance(messages, Joined) and messages.line_ends:
        return messages.data
    return b"\n".join(messages) + b"\n"


def as_lines(messages: Sequence[bytes]) -> bytes | None:
    """A line for each message, as native parsers take them. Messages may end with LF already."""
    if isinstance(messages, Joined) and (ends := messages.line_ends):
        if ends == len(messages):
            return messages.data
        if ends == 2 * len(messages) and messages.are_lines:
            return messages.data.replace(b"\n\n", b"\n")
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

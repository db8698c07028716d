"""Blocks that hold entries of a typed table as bytes, and say themselves what those mean.

A block is a head, a heading and rows. The heading is JSON: the table's layout, and the descriptions
of its key and its value. It is the same in all blocks of one table, so it also tells tables apart.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from headrace._engine.core.errors import RestoreError
from headrace._engine.state.layouts import Entries, TableLayout
from headrace._engine.state.typed_rows import Description, Readers

VERSION = 1
_MAGIC = b"typed"
_HEAD = struct.Struct("<5sBBxQI")
"""The magic, the version, whether the rows are removed keys, their number, the heading's size."""


class Heading(NamedTuple):
    layout: TableLayout
    key: Description
    value: Description

    def encode(self) -> bytes:
        content = {"layout": self.layout.to_json(), "key": self.key, "value": self.value}
        return json.dumps(content, separators=(",", ":")).encode()

    @staticmethod
    def decode(data: bytes) -> "Heading":
        try:
            content = json.loads(data)
            return Heading(
                TableLayout.from_json(content["layout"]), content["key"], content["value"]
            )
        except (ValueError, KeyError, TypeError) as error:
            raise RestoreError(f"a block of typed state has a damaged heading: {error}") from None


class TypedBlock(NamedTuple):
    """A row is a key and a value, or only a key if it `removes`.

    A block with a `size` of 0 has a part of one long row, which the next block of its key group
    continues.
    """

    heading: bytes
    removes: bool
    size: int
    rows: bytes

    def encode(self) -> bytes:
        head = _HEAD.pack(_MAGIC, VERSION, self.removes, self.size, len(self.heading))
        return b"".join([head, self.heading, self.rows])

    @staticmethod
    def decode(block: bytes) -> "TypedBlock":
        _, version, removes, size, heading_size = _HEAD.unpack_from(block)
        if version != VERSION:
            raise RestoreError(
                f"a block of typed state has version {version}, and this release reads version "
                f"{VERSION}. Upgrade headrace"
            )
        start = _HEAD.size + heading_size
        return TypedBlock(block[_HEAD.size : start], bool(removes), size, block[start:])


def is_typed(block: bytes) -> bool:
    """Any other block is a pickle."""
    return block.startswith(_MAGIC) and len(block) >= _HEAD.size


def whole_blocks(blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, TypedBlock | bytes]]:
    """One file's blocks with their key groups. Typed ones are decoded, and long rows are joined."""
    parts: dict[int, list[bytes]] = {}
    for group, block in blocks:
        if not is_typed(block):
            yield group, block
            continue
        typed = TypedBlock.decode(block)
        if typed.size and group not in parts:
            yield group, typed
            continue
        parts.setdefault(group, []).append(typed.rows)
        if typed.size:
            yield group, typed._replace(rows=b"".join(parts.pop(group)))
    if parts:
        raise RestoreError("a long entry of typed state lacks its last block")


def damaged(layout: TableLayout, reason: object) -> RestoreError:
    names = " and ".join(map(repr, layout.sources[:2]))
    return RestoreError(f"the state {names} cannot be restored: {reason}")


class TableReader:
    """Makes objects of one table's blocks, which must come from the newest file first.

    It leaves out each entry that a newer file has replaced or removed.
    """

    def __init__(self, heading: bytes, loads: Callable[[bytes], Any]) -> None:
        self.layout, key, value = Heading.decode(heading)
        self._loads, self._readers = loads, Readers()
        try:
            self._read_key, self._read_value = map(self._readers.reader, (key, value))
        except (ValueError, LookupError) as error:
            raise damaged(self.layout, error) from None
        self._newer: set[bytes] = set()
        self._own: list[bytes] = []

    def end_file(self) -> None:
        self._newer.update(self._own)
        self._own = []

    def read(self, block: TypedBlock, is_oldest: bool) -> Entries:
        try:
            entries: Entries = self._readers.without_proxies(
                self._entries(block, is_oldest), self._loads
            )
        except Exception as error:  # a class's own code may raise anything
            raise damaged(self.layout, error) from error
        return entries

    def _entries(self, block: TypedBlock, is_oldest: bool) -> Entries:
        keys, values, data, at = [], [], block.rows, 0
        read_key, read_value, newer = self._read_key, self._read_value, self._newer
        try:
            for _ in range(block.size):
                key, end = read_key(data, at)
                saved_key, at = data[at:end], end  # equal keys have equal bytes
                if not is_oldest:
                    self._own.append(saved_key)
                if not block.removes:
                    value, at = read_value(data, at)
                    if saved_key not in newer:
                        keys.append(key)
                        values.append(value)
        except (IndexError, struct.error):
            at = -1
        if at != len(data):
            raise ValueError("its bytes do not fit their type")
        return keys, values

"""Rows as the text that COPY reads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper
from psycopg.copy import Copy, Writer

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace.datastream.connectors._postgres.session import Connection

_ALWAYS_PLAIN = {int, str, type(None)}
# In a column of text, psycopg spells these otherwise than `str` does.
_PLAIN_IN = {"boolean": bool, "double precision": float, "real": float, "numeric": float}
_MAX_SIGNATURES = 256


class _BytesDumper(Dumper):
    """psycopg's own needs the connection, which may have been replaced since."""

    oid = psycopg.postgres.types["bytea"].oid

    def dump(self, obj: Buffer) -> bytes:
        return b"\\x" + obj.hex().encode()


class CopyText(Writer):
    """Rows of plain values wait, since spelling many at once is quicker. psycopg spells others."""

    def __init__(self, connection: Connection) -> None:
        self.set_columns([])
        self._encoding = connection.info.encoding
        self._blocks: list[bytes] = []
        self._waiting: list[Any] = []
        self._plain: set[tuple[type, ...]] = set()
        cursor = connection.cursor()
        for kind in bytes, bytearray, memoryview:
            cursor.adapters.register_dumper(kind, _BytesDumper)
        self._copy = Copy(cursor, writer=self)

    def set_columns(self, types: list[str]) -> None:
        self._column_types = types
        # Written out, this takes half the time of `map`, and it runs for every row.
        each = "".join(f"type(row[{index}]), " for index in range(len(types)))
        self._signature_of: Callable[[Sequence[Any]], tuple[type, ...]] = eval(
            f"lambda row: ({each})"
        )

    def write(self, data: Buffer) -> None:
        self._blocks.append(bytes(data))

    def add(self, values: Sequence[Any]) -> None:
        if (signature := self._signature_of(values)) in self._plain:
            self._waiting += values
            return
        self._spell_waiting()
        self._spell(values)
        if len(self._plain) < _MAX_SIGNATURES and all(
            kind in _ALWAYS_PLAIN or kind is _PLAIN_IN.get(column.partition("(")[0])
            for kind, column in zip(signature, self._column_types, strict=True)
        ):
            self._plain.add(signature)

    def take(self) -> bytes:
        self._spell_waiting()
        self._copy.finish(None)  # hands over the last rows, and leaves the formatter usable
        blocks, self._blocks = self._blocks, []
        return b"".join(blocks)

    def _spell(self, values: Sequence[Any]) -> None:
        try:
            self._copy.write_row(values)
        except (psycopg.Error, TypeError, ValueError) as error:
            why = str(error).partition(" using placeholder")[0]
            raise BadRecordError(f"Postgres cannot take {describe(values)}: {why}") from None

    def _spell_waiting(self) -> None:
        if not self._waiting:
            return
        values, self._waiting, width = self._waiting, [], len(self._column_types)
        if data := self._spelled_at_once(values, width):
            self._copy.finish(None)
            self._blocks.append(data)
        else:
            for start in range(0, len(values), width):
                self._spell(values[start : start + width])

    def _spelled_at_once(self, values: list[Any], width: int) -> bytes | None:
        """None if a value needs an escape, or cannot be written."""
        count, nulls = len(values) // width, 0
        line = "\t".join(["%s"] * width) + "\n"
        with suppress(ValueError):
            if any(type(None) in signature for signature in self._plain):
                nulls = values.count(None)
                values = ["\\N" if each is None else each for each in values]
            data = (line * count % tuple(values)).encode(self._encoding)
            expected = {b"\t": count * (width - 1), b"\n": count, b"\\": nulls, b"\r": 0, b"\0": 0}
            if all(
                data.count(mark) == n if n else mark not in data for mark, n in expected.items()
            ):
                return data
        return None

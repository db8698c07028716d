"""A source of the lines that are piped into the job."""

import codecs
import os
import select
import stat
import zlib
from collections.abc import Iterator

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import InvalidJobError, RestoreError
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.log import count_of, log
from headrace._engine.core.places import numbered, numbers_from
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.typeinfo import TypeInformation, Types

__all__ = ["StandardInputSource"]

_NAME = "standard input"
_BLOCK_BYTES = 1 << 16

_Position = tuple[int, int, int]
"""The lines and the bytes so far, and the checksum of those."""


class StandardInputSource(Source):
    """Reads the lines of standard input as UTF-8, in one subtask, until the input ends.

    A job that resumes must get the same input again, and skips what it had read. With `live`, it
    takes whatever comes next, and lines that were read after the checkpoint are lost.
    """

    emits_fresh_records = True
    needs_script_process = True

    def __init__(self, *, live: bool = False, max_line_bytes: int = 2**24) -> None:
        self._is_live = require_instance("StandardInputSource", live, bool)
        self._max_line_bytes = require_int("StandardInputSource", max_line_bytes, 1)

    def list_splits(self, parallelism: int) -> list[str]:
        return [_NAME]

    def is_bounded(self) -> bool:
        return not self._is_live

    def ends_with_its_splits(self) -> bool:
        return True

    def can_grow(self) -> bool:
        return False

    def can_replay(self) -> bool:
        return not self._is_live

    def get_produced_type(self) -> TypeInformation:
        return Types.STRING()

    def get_location(self) -> str:
        return _NAME

    def open(self, runtime_context: RuntimeContext) -> None:
        self._is_restart = runtime_context.get_attempt_number() > 0

    def read(self, split: str, position: _Position | None) -> Iterator[Reading]:
        if self._is_live and (position or self._is_restart):
            log.warning("%s is live, so lines read after the last checkpoint are lost", _NAME)
        elif self._is_restart:
            _rewind()
        blocks = _blocks()
        at, unfinished = position or (0, 0, 0), bytearray()
        if position and not self._is_live:
            blocks = _after(position, blocks)
        for block in blocks:
            lines, newline, rest = block.rpartition(b"\n")
            self._require_fit(len(unfinished) + len(block.partition(b"\n")[0]), at[0] + 1)
            if newline:
                reading = self._decode(bytes(unfinished) + lines + newline, at)
                at, unfinished = reading[1], bytearray(rest)
                yield reading
            else:
                unfinished += block
                yield [], at if at[1] else None
        if unfinished:
            yield self._decode(bytes(unfinished), at)

    def _require_fit(self, size: int, line: int) -> None:
        if size > self._max_line_bytes:
            raise InvalidJobError(
                f"{_NAME}, line {line}: the line is longer than the limit of "
                f"{self._max_line_bytes:,} bytes, which max_line_bytes sets"
            )

    def _decode(self, data: bytes, at: _Position) -> Reading:
        text = data if at[1] else data.removeprefix(codecs.BOM_UTF8)
        records, bad_records = [], []
        lines = text.removesuffix(b"\n").split(b"\n")
        for number, line in enumerate(lines, start=at[0] + 1):
            self._require_fit(len(line), number)
            try:
                records.append(line.removesuffix(b"\r").decode())
            except UnicodeDecodeError as error:
                reason = f"byte {error.start + 1} is not UTF-8"
                bad_records.append(BadRecord(reason, raw=line, file=_NAME, line=number))
        after = at[0] + len(lines), at[1] + len(data), zlib.crc32(data, at[2])
        numbers = numbers_from(at[0] + 1, len(records), (each.line for each in bad_records))
        return numbered(records, numbers), after, bad_records

    def describe_origin(self, split: str, number: int | None) -> str:
        return _NAME if number is None else f"{_NAME}, line {number}"


def _blocks() -> Iterator[bytes]:
    """An empty one says that nothing is there yet."""
    while True:
        if not select.select([0], [], [], 0)[0]:
            yield b""
        elif block := os.read(0, _BLOCK_BYTES):
            yield block
        else:
            return


def _rewind() -> None:
    if not stat.S_ISREG(os.fstat(0).st_mode):
        raise RestoreError(
            f"{_NAME} is a pipe or a terminal, so a restart cannot read it again. Run the job "
            "again with the same input, or use StandardInputSource(live=True)"
        )
    os.lseek(0, 0, os.SEEK_SET)


def _after(position: _Position, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The input from the position on, if what comes before it is the same as it was."""
    lines, left, checksum = position[0], position[1], 0
    for block in blocks:
        skipped, rest = block[:left], block[left:]
        left, checksum = left - len(skipped), zlib.crc32(skipped, checksum)
        if not left:
            break
        if not block:
            yield block
    if left or checksum != position[2]:
        raise RestoreError(
            f"{_NAME} does not begin with the {count_of(lines, 'line')} that the checkpoint has "
            "read. Give the same input again, start from the beginning with --fresh, or use "
            "StandardInputSource(live=True)"
        )
    yield rest
    yield from blocks

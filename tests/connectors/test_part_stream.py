"""Large writes to a part file are made on another thread, and no checkpoint overtakes them."""

import errno
import gzip
import random
import threading

import pytest

from headrace._engine.storage.base import OutputFile
from headrace.datastream.connectors import _part_stream
from headrace.datastream.connectors._part_stream import COMPRESSIONS, PartStream

LARGE = 100_000


class Disk(OutputFile):
    def __init__(self, failing=None):
        self.data, self.failing, self.is_ready = b"", failing, threading.Event()
        self.is_ready.set()

    def write(self, data):
        assert self.is_ready.wait(30)
        self._fail_once("write")
        self.data += data

    def sync(self):
        self._fail_once("sync")

    def close(self):
        pass

    def _fail_once(self, call):
        if self.failing == call:
            self.failing = None
            raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_small_writes_wait_their_turn_behind_large_ones(compression):
    chance, disk = random.Random(1), Disk()
    stream = PartStream(disk, COMPRESSIONS.get(compression), is_local=True)
    pieces = [chance.randbytes(size) for size in [LARGE, 1, 2, LARGE, 3]]
    disk.is_ready.clear()
    for piece in pieces:
        stream.write(piece)
    assert (disk.data, stream.size) == (b"", 2 * LARGE + 6)
    disk.is_ready.set()
    stream.end_frame()
    assert (gzip.decompress(disk.data) if compression else disk.data) == b"".join(pieces)
    assert stream.stored == len(disk.data)


@pytest.mark.parametrize("call", ["write", "sync"])
def test_a_failure_on_the_thread_stops_every_later_checkpoint(monkeypatch, call):
    monkeypatch.setattr(_part_stream, "_SYNC_BYTES", LARGE)
    stream = PartStream(Disk(failing=call), None, is_local=True)
    stream.write(bytes(LARGE))
    for _ in range(2):
        with pytest.raises(OSError, match="No space left"):
            stream.end_frame()


def test_a_slow_disk_holds_the_writer_back(monkeypatch):
    monkeypatch.setattr(_part_stream, "_MAX_WAITING_BYTES", 3 * LARGE)
    stream = PartStream(disk := Disk(), None, is_local=True)
    for _ in range(50):
        stream.write(bytes(LARGE))
        assert stream.size - len(disk.data) <= 4 * LARGE


def test_a_file_that_is_discarded_is_left_alone():
    stream = PartStream(disk := Disk(), None, is_local=True)
    for _ in range(9):
        stream.write(bytes(LARGE))
    stream.discard()
    written = len(disk.data)
    stream.write(bytes(LARGE))
    stream.end_frame()
    assert len(disk.data) == written

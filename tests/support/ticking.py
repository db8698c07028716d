"""A job in the test's own process that tells what happens to it, on a disk that can misbehave."""

import os
import threading
import time
from typing import NamedTuple

import pytest

from headrace._engine.storage.local import LocalStorage
from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointedFunction, CheckpointListener, MapFunction
from headrace.datastream.connectors.base import Source
from support.jobs import new_env, wait_until


class Event(NamedTuple):
    kind: str
    checkpoint_id: int | None
    time: float


# The worker's copy of a function finds these, since this module travels by name.
_events = []
_errors = []


def _note(kind, checkpoint_id=None):
    _events.append(Event(kind, checkpoint_id, time.monotonic()))


class Ticks(Source):
    """0, 1, 2 and so on, every few milliseconds and without end."""

    def is_bounded(self):
        return False

    def read(self, split, position):
        position = position or 0
        while True:
            position += 1
            yield [position - 1], position
            yield [], position


class _Witness(MapFunction, CheckpointedFunction, CheckpointListener):
    def initialize_state(self, context):
        _note("open")

    def map(self, value):
        if _errors:
            _note("raise")
            raise _errors.pop()
        return value

    def snapshot_state(self, context):
        _note("snapshot", context.get_checkpoint_id())

    def notify_checkpoint_complete(self, checkpoint_id):
        _note("complete", checkpoint_id)

    def notify_checkpoint_aborted(self, checkpoint_id):
        _note("abort", checkpoint_id)


class Ticking:
    def __init__(self, folder):
        self.checkpoints = folder / "checkpoints" / "ticking"
        self._clients = []

    def env(self, settings=None):
        return new_env({"state.checkpoints.dir": self.checkpoints.parent, **(settings or {})})

    def start(self, env):
        env.from_source(Ticks(), WatermarkStrategy.no_watermarks(), "ticks").map(_Witness())
        return self.watch(env.execute_async("ticking"))

    def watch(self, client):
        """The job will not outlive the test."""
        self._clients.append(client)
        return client

    def raise_once(self):
        _errors.append(ValueError("on purpose"))

    def events(self, *kinds):
        return [event for event in _events if event.kind in kinds]

    def wait_for(self, kind, count=1):
        return wait_until(lambda: len(seen := self.events(kind)) >= count and seen)

    def close(self):
        for client in self._clients:
            client.cancel().result()
        _events.clear()
        _errors.clear()


@pytest.fixture
def ticking(tmp_path):
    ticking = Ticking(tmp_path)
    yield ticking
    ticking.close()


class Disk:
    """Applies to new files whose path holds `part`."""

    def __init__(self):
        self._part = self._errno = None
        self._is_free = threading.Event()

    def fail(self, part, errno):
        self._part, self._errno = part, errno

    def hold(self, part):
        self._is_free.clear()
        self._part, self._errno = part, None

    def mend(self):
        self._part = None
        self._is_free.set()

    def interfere(self, path):
        if (part := self._part) and part in path:
            if self._errno:
                raise OSError(self._errno, os.strerror(self._errno), path)
            self._is_free.wait()


@pytest.fixture
def disk(monkeypatch):
    disk, create = Disk(), LocalStorage.create
    monkeypatch.setattr(
        LocalStorage, "create", lambda self, path: disk.interfere(path) or create(self, path)
    )
    yield disk
    disk.mend()

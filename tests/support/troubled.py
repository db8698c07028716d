"""Jobs whose failures a test steers through files."""

import errno
import time

from headrace._engine.checkpoint.store import CheckpointStore
from headrace.common import Time, WatermarkStrategy
from headrace.datastream import MapFunction
from headrace.datastream.window import TumblingEventTimeWindows
from support.jobs import new_env
from support.scripted import Feed, after_each_record
from support.watching import WEB

CHECKPOINTS = {"execution.checkpointing.interval": "50 ms", "execution.checkpointing.dir": ""}
TOLERANT = CHECKPOINTS | {"execution.checkpointing.tolerable-failed-checkpoints": 1_000_000}


def restarts(attempts, delay="1 ms"):
    return {
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": attempts,
        "restart-strategy.fixed-delay.delay": delay,
    }


class Fuse(MapFunction):
    """Raises at any record if the attempt is not the last. `open` waits while it is held."""

    def __init__(self, folder, failures):
        self._folder, self._failures = folder, failures

    def open(self, context):
        self._attempt = context.get_attempt_number()
        while self._attempt and (self._folder / "hold").exists():
            (self._folder / "held").touch()
            time.sleep(0.01)

    def map(self, value):
        if self._attempt < self._failures:
            raise ValueError(f"fuse number {self._attempt + 1} has blown")
        return value


class Troubled:
    """Windows get three records, of which two are late. `fail` starts a run of failures."""

    def __init__(self, folder, settings, failures=0, parallelism=1):
        self.env = env = new_env(WEB | settings, parallelism)
        self._folder = folder
        self.readings = Feed(folder / "readings", [("a", 9000), ("a", 1000), ("a", 2000)])
        self.readings.release(3)
        self._trigger = Feed(folder / "trigger", [1])
        keyed = env.from_source(self.readings, after_each_record(), "readings").key_by(
            lambda r: r[0]
        )
        window = keyed.window(TumblingEventTimeWindows.of(Time.seconds(1)))
        window.reduce(max).name("windows").set_parallelism(1)
        triggers = env.from_source(self._trigger, WatermarkStrategy.no_watermarks(), "trigger")
        triggers.map(Fuse(folder, failures)).name("fuse")

    def fail(self):
        self._trigger.release(1)

    def finish(self):
        self.readings.end()
        self._trigger.end()

    def hold_restarts(self):
        (self._folder / "hold").touch()

    def is_held(self):
        return (self._folder / "held").exists()

    def let_restart(self):
        (self._folder / "hold").unlink()


def fill_the_disk(monkeypatch):
    """From now on no checkpoint can be added, while savepoints go elsewhere."""

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(CheckpointStore, "add", refuse)

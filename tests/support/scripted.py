"""A source that a test steers and a sink that it reads, both built on the public interfaces."""

import os
import pickle
from pathlib import Path

from headrace.common import WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import KeyedProcessFunction, ProcessFunction, ProcessWindowFunction
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from support.jobs import wait_until

QUICK_CHECKPOINTS = {
    "execution.checkpointing.interval": "20 ms",
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 5,
    "restart-strategy.fixed-delay.delay": "1 ms",
}


class Feed(Source):
    """Reads each split as far as `release` has allowed, in any process. `end` lets it finish."""

    def __init__(self, folder, splits, bounded=True):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._splits = splits if isinstance(splits, dict) else {"only": splits}
        self._bounded = bounded

    def release(self, count, split="all"):
        (self._folder / f"{split}-{count}").touch()

    def end(self):
        (self._folder / "end").touch()

    def list_splits(self, parallelism):
        return list(self._splits)

    def is_bounded(self):
        return self._bounded

    def has_finite_splits(self):
        return False

    def read(self, split, position):
        records, position = self._splits[split], position or 0
        while "end" not in (signs := os.listdir(self._folder)):
            parts = (sign.partition("-") for sign in signs)
            stop = max([position, *(int(n) for name, _, n in parts if name in ("all", split))])
            yield records[position:stop], stop
            position = stop
        yield records[position:], len(records)


class Ledger(Sink):
    """Two phases: a hidden file for each checkpoint, published by renaming it."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)

    def create_writer(self, context):
        return _LedgerWriter(self._folder, context.get_writer_id())

    def commit(self, committable):
        if (staged := self._folder / f".{committable}").exists():
            staged.rename(self._folder / committable)

    def records(self):
        """What is published, in the order of the checkpoints."""
        files = sorted(self._folder.glob("[!.]*"))
        return [record for file in files for record in pickle.loads(file.read_bytes())]

    def wait_for(self, condition, job):
        """Raises the job's error at once, if that is why the condition will not come true."""
        result = job.get_job_execution_result()
        wait_until(lambda: condition(self.records()) or (result.done() and result.result()))
        assert condition(self.records())


class _LedgerWriter(SinkWriter):
    def __init__(self, folder, writer_id):
        self._folder, self._writer_id, self._records = folder, writer_id, []

    def write(self, record, timestamp):
        self._records.append(record)

    def prepare_commit(self, checkpoint_id, is_last):
        if self._records:
            name = f"{checkpoint_id:08}-{self._writer_id}"
            (self._folder / f".{name}").write_bytes(pickle.dumps(self._records))
            self._records = []
            yield name


class _AfterEachRecord(WatermarkGenerator):
    def __init__(self, bound):
        self._bound = bound

    def on_event(self, event, event_timestamp, output):
        output.emit_watermark(event_timestamp - self._bound - 1)


def after_each_record(bound=0):
    """Time is a record's second field. No clock decides when watermarks come, so runs repeat."""
    strategy = WatermarkStrategy.for_generator(lambda: _AfterEachRecord(bound))
    return strategy.with_timestamp_assigner(lambda record, _: record[1])


def timed(env, records, bound=0):
    return env.from_collection(records).assign_timestamps_and_watermarks(after_each_record(bound))


def first_field(record):
    return record[0]


class WithTimestamp(ProcessFunction):
    def process_element(self, value, ctx):
        yield value, ctx.timestamp()


class Listed(ProcessWindowFunction):
    """The key, the window's bounds and its records' times."""

    def process(self, key, context, elements):
        window = context.window()
        yield key, window.start, window.end, sorted(record[1] for record in elements)


class Stateful(KeyedProcessFunction):
    """Calls `on_record(state, value, ctx)` with the state that the descriptor names."""

    def __init__(self, descriptor, on_record):
        self._descriptor, self._on_record = descriptor, on_record

    def open(self, runtime_context):
        kind = type(self._descriptor).__name__.removesuffix("StateDescriptor").lower()
        getter = "get_state" if kind == "value" else f"get_{kind}_state"
        self._state = getattr(runtime_context, getter)(self._descriptor)

    def process_element(self, value, ctx):
        return self._on_record(self._state, value, ctx)


def saved_size(job, folder):
    """The bytes of state in a savepoint taken now, without its table of contents."""
    files = Path(job.trigger_savepoint(folder).result()).rglob("*")
    return sum(file.stat().st_size for file in files if file.is_file() and file.name != "_metadata")

"""Sinks send or publish all that they hold before a source commits its position."""

import signal
import threading
import time
from dataclasses import dataclass

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointingMode, RuntimeExecutionMode
from headrace.datastream.connectors.base import DeliveryGuarantee, Sink, SinkWriter, Source
from headrace.datastream.connectors.datagen import DataGeneratorSource
from support.controls import note
from support.jobs import new_env, wait_until

# Each part of the job appends to one journal, which so has the order of events in all processes.
JOB = """
import sys, threading, time
from headrace.common import WatermarkStrategy
from headrace.datastream import SinkFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Sink, SinkWriter, Source

def note(*words):
    with open("journal", "a") as journal:
        journal.write(" ".join(map(str, words)) + "\\n")

class Topic(Source):
    def is_bounded(self):
        return False

    def read(self, split, position):
        yield [*range(6)], 6
        while True:
            yield [], 6

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        if positions:
            note("offset", positions["0"])

class Held(SinkWriter):
    def __init__(self):
        self.held = []

    def write(self, record, timestamp):
        self.held.append(record)
        note("read", record)

    def prepare_commit(self, checkpoint_id, is_last):
        return self.held if is_last else []

class Committing(Sink):
    def create_writer(self, context):
        return Held()

    def commit(self, committable):
        time.sleep(0.05)
        note("committed", committable)

class Buffering(SinkFunction):
    def __init__(self):
        self.until_finish, self.until_close = [], []

    def invoke(self, value):
        self.until_finish.append(value)
        self.until_close.append(value)

    def finish(self):
        for value in self.until_finish:
            note("finished", value)

    def close(self):
        for value in self.until_close:
            note("closed", value)

env = StreamExecutionEnvironment.get_execution_environment()
records = env.from_source(Topic(), WatermarkStrategy.no_watermarks(), "topic").rebalance()
records.add_sink(Buffering())
records.sink_to(Committing())
env.execute("job")
"""


@pytest.mark.parametrize(
    ("how", "parallelism"),
    [
        (signal.SIGINT, 1),
        pytest.param(signal.SIGTERM, 2, marks=pytest.mark.thorough),
        pytest.param("stop", 2, marks=pytest.mark.thorough),
    ],
)
def test_a_stop_without_checkpoints_empties_every_sink_before_the_offsets(
    shell, tmp_path, how, parallelism
):
    (tmp_path / "job.py").write_text(JOB)
    (journal := tmp_path / "journal").touch()
    job = shell.headrace(
        "run", f"-Dparallelism.default={parallelism}", "-Dexecution.stop.timeout=1min", "job.py"
    )
    job.until(lambda: journal.read_text().count("read") == 6)
    if how == "stop":
        shell.headrace("stop", "job", "savepoints").ends()
        job.ends()
    else:
        job.signal_all(how)
        assert "stopped, with output committed" in job.ends(128 + how).err

    *before, last = journal.read_text().splitlines()
    steps = "closed", "committed", "finished", "read"
    assert sorted(before) == [f"{step} {number}" for step in steps for number in range(6)]
    assert last == "offset 6"


@pytest.mark.thorough
def test_a_signal_publishes_nothing_of_a_batch_job(shell, tmp_path):
    bounded = JOB.replace("return False", "return True")
    (tmp_path / "job.py").write_text(bounded)
    (journal := tmp_path / "journal").touch()
    job = shell.headrace("run", "-Dexecution.runtime-mode=batch", "job.py")
    job.until(lambda: journal.read_text().count("read") == 6)
    job.signal_all(signal.SIGINT)
    job.ends(130)
    assert "committed" not in journal.read_text()
    assert "offset" not in journal.read_text()


class AutoCommitting(Source):
    def is_bounded(self):
        return False

    def get_commit_interval(self):
        return 10

    def read(self, split, position):
        for number in range(10**9):
            yield [number], number + 1
            yield [], number + 1

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        note("offset", positions["0"] or 0)


class Counter(SinkWriter):
    count = 0

    def write(self, record, timestamp):
        self.count += 1

    def prepare_commit(self, checkpoint_id, is_last):
        return [self.count]


class Counting(Sink):
    def create_writer(self, context):
        return Counter()

    def commit(self, committable):
        time.sleep(0.01)
        note("published", committable)


def test_without_checkpoints_a_source_commits_only_what_is_published_and_nothing_is_stored(
    tmp_path, journal
):
    env = new_env({"execution.checkpointing.dir": tmp_path})
    numbers = env.from_source(AutoCommitting(), WatermarkStrategy.no_watermarks(), "numbers")
    # A lock cannot be pickled, so a snapshot of this state would fail the job.
    numbers.key_by(lambda _: 0).reduce(lambda *_: Unpicklable()).map(id).sink_to(Counting())
    job = env.execute_async("job")
    wait_until(lambda: any(kind == "offset" and count > 10 for kind, count in journal))
    job.cancel().result()

    published = 0
    for kind, count in journal:
        published = count if kind == "published" else published
        assert count <= published
    assert not list(tmp_path.glob("job/chk-*"))


class Unpicklable:
    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        return threading.Lock().__reduce__()


@dataclass(frozen=True)
class Asking(Sink):
    def check(self):
        note(self.get_job_guarantee(), self.is_job_bounded())

    def create_writer(self, context):
        self.check()
        return Mute()


class Mute(SinkWriter):
    def write(self, record, timestamp):
        pass


@pytest.mark.parametrize(
    ("mode", "runtime", "count", "expected"),
    [
        (None, "STREAMING", None, DeliveryGuarantee.NONE),
        (CheckpointingMode.AT_LEAST_ONCE, "STREAMING", 1, DeliveryGuarantee.AT_LEAST_ONCE),
        (CheckpointingMode.EXACTLY_ONCE, "BATCH", 1, DeliveryGuarantee.EXACTLY_ONCE),
    ],
)
def test_a_sink_knows_the_jobs_mode_before_the_start_and_in_each_subtask(
    journal, mode, runtime, count, expected
):
    env = new_env()
    source = DataGeneratorSource(str, count, 100)
    env.from_source(source, WatermarkStrategy.no_watermarks(), "in").sink_to(Asking())
    env.set_runtime_mode(RuntimeExecutionMode[runtime])
    if mode:
        env.enable_checkpointing(1000, mode)
    job = env.execute_async()
    wait_until(lambda: len(journal) == 2)
    job.cancel().result()
    assert [(expected, bool(count))] * 2 == journal

"""Catch-up runs: each reads what is there, commits, and leaves the rest to the next."""

import asyncio
import json
import os
import time
from pathlib import Path

import pytest

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import (
    AsyncDataStream,
    AsyncFunction,
    RuntimeExecutionMode,
    SourceFunction,
    window,
)
from headrace.datastream.connectors import _file_source
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.datagen import DataGeneratorSource
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.connectors.standard_input import StandardInputSource
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError
from support.jobs import committed_lines, file_sink, new_env

NO_TIME = WatermarkStrategy.no_watermarks()
BY_NUMBER = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
    lambda record, _: int(record)
)
TENS = window.TumblingEventTimeWindows.of(Time.milliseconds(10))


class Cron:
    """Runs a job again and again, and returns what each run has published."""

    def __init__(self, folder):
        self.folder = folder
        self.input = folder / "in"
        self.input.mkdir()

    def put(self, name, *records):
        with (self.input / name).open("a") as file:
            file.writelines(f"{each}\n" for each in records)

    def files(self):
        return FileSource.for_record_stream_format(StreamFormat.text_line_format(), self.input)

    def run(self, build, settings=None, parallelism=1, catch_up=True):
        before = committed_lines(self.folder / "out")
        fixed = {"execution.checkpointing.dir": self.folder, "execution.catch-up": catch_up}
        env = new_env(fixed | {"restart-strategy.type": "none", **(settings or {})}, parallelism)
        build(env).map(str).sink_to(file_sink(self.folder / "out")).uid("out")
        env.execute("job")
        new = committed_lines(self.folder / "out")
        for line in before:
            new.remove(line)
        return sorted(new)


@pytest.fixture
def cron(tmp_path, monkeypatch):
    monkeypatch.setattr(_file_source, "_QUIET_PERIOD", Duration.of_millis(50))
    return Cron(tmp_path)


def reading(source, strategy=NO_TIME):
    return lambda env: env.from_source(source, strategy, "in").uid("in")


def in_tens(stream):
    lists = stream.map(lambda record: [int(record)]).key_by(lambda _: 0).window(TENS)
    return lists.reduce(lambda a, b: sorted(a + b)).uid("tens")


def windows_of(source, strategy=BY_NUMBER):
    return lambda env: in_tens(reading(source, strategy)(env))


@pytest.mark.parametrize("tier", ["off", "always"])
@pytest.mark.parametrize("is_watched", [False, True], ids=["static", "watched"])
def test_a_folder_is_read_in_increments_and_windows_stay_open(cron, is_watched, tier, diagnostics):
    files = cron.files()
    if is_watched:
        quiet = Duration.of_millis(1)
        files = files.monitor_continuously(Duration.of_hours(1), quiet_period=quiet)
    job, settings = windows_of(files.build()), {"execution.native-tier": tier}
    assert cron.run(job, settings) == []
    cron.put("a", 1, 2, 11)
    assert cron.run(job, settings) == ["[1, 2]"]
    assert "caught up, with output committed. The next run resumes" in diagnostics.messages[-1]
    assert cron.run(job, settings) == []
    cron.put("b", 12, 21)
    assert cron.run(job, settings) == ["[11, 12]"]
    (cron.input / "a").unlink()
    cron.put("b", 22, 31)
    (cron.input / "b").rename(cron.input / "c")
    assert cron.run(job, settings) == ["[21, 22]"]


def test_a_plain_run_finishes_the_job_and_none_after_it_repeats_anything(cron):
    def job(env):  # with a watermark for each file, as behind any static set
        return in_tens(
            env.read_text_file(str(cron.input)).assign_timestamps_and_watermarks(BY_NUMBER)
        )

    cron.put("a", 1, 31)
    cron.put("b", 2, 32)
    assert cron.run(job) == ["[1, 2]"]
    cron.put("a", 33)
    (cron.input / "c").write_text("41")
    assert cron.run(job, catch_up=False) == ["[31, 32, 33]", "[41]"]
    assert cron.run(job, catch_up=False) == cron.run(job) == []
    cron.put("d", 51)
    with pytest.raises(RestoreError, match="overlaps"):
        cron.run(job)


def test_a_last_line_without_a_line_end_is_read_once_its_file_is_quiet(cron):
    (cron.input / "a").write_text("1\n2")
    assert cron.run(reading(cron.files().build())) == ["1", "2"]


def test_a_line_that_is_still_being_written_waits_for_the_next_run(cron):
    job = reading(cron.files().build())
    with (cron.input / "a").open("w") as file:
        print("1\n2", end="", file=file, flush=True)
        assert cron.run(job) == ["1"]
        print("3", file=file, flush=True)
    assert cron.run(job) == ["23"]


def test_a_run_that_failed_is_completed_by_the_next(cron):
    def job(env):
        return reading(cron.files().build())(env).map(
            lambda n: n if os.path.exists(fixed) else 1 / 0
        )

    fixed = str(cron.folder / "fixed")
    cron.put("a", 1, 2)
    with pytest.raises(JobExecutionError):
        cron.run(job)
    Path(fixed).touch()
    assert cron.run(job) == ["1", "2"]


@pytest.mark.thorough
def test_each_run_may_have_another_parallelism(cron):
    job = windows_of(cron.files().build())
    for run, parallelism in enumerate([2, 3, 1, 2]):
        for n in range(2):
            cron.put(f"{run}-{n}", 10 * run + n)
        expected = [f"[{10 * run - 10}, {10 * run - 9}]"] if run else []
        assert cron.run(job, parallelism=parallelism) == expected


class Queues(Source):
    """A split is a file of numbers. With `waits` it is endless, and else it ends with the file."""

    def __init__(self, folder, waits):
        self.folder, self.waits = folder, waits

    def is_bounded(self):
        return not self.waits

    def list_splits(self, parallelism):
        return sorted(os.listdir(self.folder))

    def read(self, split, position):
        while True:
            for line in (self.folder / split).read_text().splitlines()[position or 0 :]:
                position = (position or 0) + 1
                yield [json.loads(line)], position
            if not self.waits:
                return
            yield [], position


@pytest.mark.parametrize("waits", [True, False], ids=["unbounded", "bounded"])
def test_a_users_source_goes_on_from_its_positions_and_gains_splits(cron, waits):
    job = reading(Queues(cron.input, waits))
    cron.put("a", 1, 2)
    cron.put("b")
    assert cron.run(job) == ["1", "2"]
    for n, name in enumerate("abc"):
        cron.put(name, 3 + n)
    assert cron.run(job) == ["3", "4", "5"]
    assert cron.run(job) == []
    if not waits:
        cron.put("a", 6)
        cron.put("d", 7)
        assert cron.run(job, catch_up=False) == ["6", "7"]


def test_a_split_that_has_caught_up_holds_event_time_but_not_its_aligned_group(cron):
    aligned = BY_NUMBER.with_watermark_alignment("group", Duration.of_millis(1))
    job = windows_of(Queues(cron.input, waits=True), aligned)
    cron.put("a", 1, 11)
    cron.put("b", *range(2, 92, 10))
    assert cron.run(job) == ["[1, 2]"]
    cron.put("a", 13, 31)
    assert cron.run(job) == ["[11, 12, 13]", "[22]"]


def test_a_silent_split_goes_idle_across_runs(cron, diagnostics):
    def job(timeout):
        return windows_of(Queues(cron.input, waits=True), BY_NUMBER.with_idleness(timeout))

    cron.put("a", 1, 11)
    cron.put("silent")
    assert cron.run(job(Duration.of_hours(1))) == []
    assert "split silent has had no record" in diagnostics.text
    time.sleep(0.3)
    assert cron.run(job(Duration.of_millis(300))) == ["[1]"]


class Slow(AsyncFunction):
    async def async_invoke(self, value):
        await asyncio.sleep(0.1)
        return [value]


def test_async_calls_are_waited_for(cron):
    def job(env):
        lines = reading(cron.files().build())(env)
        return AsyncDataStream.unordered_wait(lines, Slow(), Time.minutes(1))

    cron.put("a", 1, 2)
    assert cron.run(job) == ["1", "2"]


def test_fixed_input_beside_a_folder_is_read_once(cron):
    def job(env):
        return reading(cron.files().build())(env).union(env.from_collection(["fixed"]).uid("fixed"))

    cron.put("a", 1)
    assert cron.run(job) == ["1", "fixed"]
    cron.put("b", 2)
    assert cron.run(job) == ["2"]


def test_only_the_last_source_of_a_hybrid_one_catches_up(cron, tmp_path):
    (tmp_path / "old").write_text("1\n")
    old = FileSource.for_record_stream_format(StreamFormat.text_line_format(), tmp_path / "old")
    job = reading(HybridSource.builder(old.build()).add_source(cron.files().build()).build())
    assert cron.run(job) == ["1"]
    cron.put("a", 2)
    assert cron.run(job) == ["2"]
    cron.put("a", 3)
    assert cron.run(job) == ["3"]


def test_a_job_with_only_fixed_input_runs_to_its_end_once(cron, diagnostics):
    def job(env):
        return in_tens(env.from_collection([1, 11]).assign_timestamps_and_watermarks(BY_NUMBER))

    assert cron.run(job) == ["[11]", "[1]"]
    assert "no input of 'job' can grow" in diagnostics.text
    assert cron.run(job) == []


class Endless(SourceFunction):
    def run(self, ctx):
        pass

    def cancel(self):
        pass


@pytest.mark.parametrize(
    ("job", "settings", "said"),
    [
        (lambda env: env.add_source(Endless()), {}, "is a SourceFunction"),
        (reading(DataGeneratorSource(str)), {}, "do not wait anywhere"),
        (reading(StandardInputSource(live=True)), {}, "do not wait anywhere"),
        (lambda env: env.from_collection([1]), {"execution.runtime-mode": "batch"}, "BATCH"),
        (lambda env: env.from_collection([1]), {"execution.checkpointing.dir": ""}, "needs exec"),
    ],
)
def test_a_job_that_cannot_catch_up_is_refused(cron, job, settings, said):
    with pytest.raises(InvalidJobError, match=f"--catch-up.*{said}"):
        cron.run(job, settings)
    assert not (cron.folder / "job").exists()


def test_automatic_mode_streams(cron):
    def job(env):
        env.set_runtime_mode(RuntimeExecutionMode.AUTOMATIC)
        return windows_of(cron.files().build())(env)

    cron.put("a", 1, 11)
    assert cron.run(job) == ["[1]"]


SCRIPT = """
from headrace.datastream import StreamExecutionEnvironment
env = StreamExecutionEnvironment.get_execution_environment()
env.read_text_file("in").map(lambda word: (word, 1)).key_by(lambda pair: pair[0]).sum(1).print()
env.execute()
"""


@pytest.mark.thorough
def test_the_command_needs_no_other_setting(cron, shell):
    (cron.folder / "job.py").write_text(SCRIPT)
    for count in (1, 2):
        cron.put(str(count), "word")
        assert shell.headrace("run", "--catch-up", "job.py").ends().out == f"('word', {count})\n"

"""A job that has finished is run again."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from headrace._engine.checkpoint import run_records
from headrace.common import Time, WatermarkStrategy
from headrace.datastream import CoFlatMapFunction, CoMapFunction, KeyedCoProcessFunction
from headrace.datastream.connectors import _rerun_files
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from headrace.datastream.connectors.datagen import DataGeneratorSource
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import JobExecutionError, RestoreError
from support.jobs import collect, committed_lines, file_sink, new_env, wait_until

FRESH = {"execution.state-recovery.fresh": True}
NO_TIME = WatermarkStrategy.no_watermarks()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("1\n2\n")
    return tmp_path


def environment(settings=None):
    return new_env({"execution.checkpointing.dir": "checkpoints", **(settings or {})})


def files(path="in"):
    return lambda env: env.read_text_file(path)


def items(*records):
    return lambda env: env.from_collection(records)


def source(made):
    return lambda env: env.from_source(made, NO_TIME, "own")


def numbers(first, last):
    return source(NumberSequenceSource(first, last))


def generated(first, count):
    return source(DataGeneratorSource(lambda index: first + index, count))


def hybrid(last):
    first = HybridSource.builder(NumberSequenceSource(1, 2))
    return source(first.add_source(NumberSequenceSource(11, last)).build())


def run(read=None, out="out", settings=None):
    """Returns all that is in `out` afterwards."""
    env = environment(settings)
    (read or files())(env).sink_to(file_sink(out))
    env.execute("job")
    return sorted(committed_lines(out))


@pytest.mark.parametrize("read", [files(), items(1, 2), numbers(1, 2), hybrid(12)])
@pytest.mark.parametrize(
    "settings", [{}, {"execution.checkpointing.interval": 10}, {"execution.runtime-mode": "batch"}]
)
def test_the_same_input_is_published_once(read, settings, diagnostics):
    once = run(read, settings=settings)
    assert once[:1] == ["1"]
    assert run(read, settings=settings) == once
    assert "'job' has nothing to do" in diagnostics.messages[-1]


@pytest.mark.parametrize(
    ("first", "other", "overlapping"),
    [
        (items(1, 2), items(3, 4), items(1, 2, 5)),
        (generated(1, 2), generated(3, 2), generated(1, 5)),
        (numbers(1, 2), numbers(3, 4), numbers(2, 9)),
        (files("in/a"), items(3, 4), lambda env: files()(env).union(items("5")(env))),
    ],
)
def test_other_input_runs_and_overlapping_input_is_refused(first, other, overlapping):
    run(first)
    assert run(other) == run(first) == run(other) == ["1", "2", "3", "4"]
    with pytest.raises(RestoreError, match=r"(?s)overlaps that of the run .* --fresh"):
        run(overlapping)
    assert run(first) == ["1", "2", "3", "4"]
    assert run(overlapping, "elsewhere")


@pytest.mark.parametrize("change", ["add", "append", "remove"])
def test_a_folder_that_has_partly_changed_is_refused(folder, change):
    (folder / "in/b").write_text("3\n")
    run()
    if change == "remove":
        (folder / "in/b").unlink()
    elif change == "add":
        (folder / "in/c").write_text("4\n")
    else:
        (folder / "in/a").write_text("1\n2\n4\n")
        (folder / "in/b").unlink()
    with pytest.raises(RestoreError, match=f"Both have {folder}/in/a, so the output {folder}/out"):
        run()
    assert sorted(committed_lines("out")) == ["1", "2", "3"]


def test_a_file_is_known_by_its_contents(folder):
    path = folder / "in/a"
    run()
    os.utime(path, (1, 1))
    assert run() == ["1", "2"]
    path.write_text("3\n4\n")
    os.utime(path, (1, 1))
    assert run() == ["1", "2", "3", "4"]


@pytest.mark.parametrize("checked_bytes", [0, 1 << 20])
def test_a_change_in_the_middle_of_a_file_is_noticed(folder, monkeypatch, checked_bytes):
    monkeypatch.setattr(_rerun_files, "_MAX_CHECKED_BYTES", checked_bytes)
    path, edge = folder / "in/a", "x" * 5000
    path.write_text(f"{edge}\n1\n{edge}\n")
    os.utime(path, (1, 1))
    assert run() == run()
    path.write_text(f"{edge}\n2\n{edge}\n")
    with pytest.raises(RestoreError, match="overlaps"):
        run()


def test_it_runs_for_another_place_for_removed_output_and_when_asked():
    assert run() == run(out="other") == ["1", "2"]
    shutil.rmtree("out")
    assert run() == run() == ["1", "2"]
    assert run(settings=FRESH) == run() == ["1", "1", "2", "2"]


def test_output_of_other_input_does_not_pass_for_removed_output(folder):
    run()
    shutil.rmtree("out")
    run(items(3))
    assert run() == ["1", "2", "3"]


def test_a_job_that_prints_or_collects_always_runs(capsys):
    for _ in range(2):
        files()(env := environment()).print()
        env.execute("job")
        assert capsys.readouterr().out == "1\n2\n"
        assert files()(environment()).execute_and_collect("job", limit=9) == ["1", "2"]


def test_results_are_not_withheld_from_a_script_that_also_publishes():
    def both():
        lines = files()(environment({"pipeline.name": "job"}))
        lines.sink_to(file_sink("out"))
        return collect(lines)

    assert both() == ["1", "2"]
    with pytest.raises(RestoreError, match="but 'Collect' does not"):
        both()


def test_one_sink_of_several_is_refused_unless_it_never_had_output(folder):
    def split():
        lines = files()(env := environment())
        lines.sink_to(file_sink("out"))
        lines.sink_to(file_sink("copy"))
        lines.filter(lambda line: False).sink_to(file_sink("rejects"))
        lines.print()
        env.execute("job")

    split()
    split()
    shutil.rmtree("copy")
    with pytest.raises(RestoreError, match=f"but the output {folder}/copy does not"):
        split()
    assert committed_lines("out") == ["1", "2"]


class KeyedFirstOnly(KeyedCoProcessFunction):
    def process_element1(self, value, ctx):
        yield value

    def process_element2(self, value, ctx):
        return None


class FirstOnly(CoFlatMapFunction):
    def flat_map1(self, value):
        yield value

    def flat_map2(self, value):
        return None


class Either(CoMapFunction):
    def map1(self, value):
        return value

    map2 = map1


def connected(records, table):
    return records.connect(table).key_by(lambda _: 0, lambda _: 0).process(KeyedFirstOnly())


def joined(records, table):
    timed = NO_TIME.with_timestamp_assigner(lambda record, _: 0)
    left, right = (each.assign_timestamps_and_watermarks(timed) for each in (records, table))
    pairs = left.join(right).where(lambda _: 0).equal_to(lambda _: 0)
    return pairs.window(TumblingEventTimeWindows.of(Time.seconds(1))).apply(lambda a, _: a)


def broadcast(records, table):
    return records.connect(table.broadcast()).flat_map(FirstOnly())


@pytest.mark.parametrize("combine", [connected, joined, broadcast])
def test_new_records_may_meet_the_same_table(combine):
    def day(number):
        return lambda env: combine(items(number)(env), items("table")(env))

    run(day(1))
    assert run(day(2)) == run(day(1)) == ["1", "2"]


def test_two_streams_that_are_merged_are_no_join():
    run(lambda env: items(1)(env).connect(items(2)(env)).map(Either()))
    with pytest.raises(RestoreError, match="overlaps"):
        run(lambda env: items(3)(env).connect(items(2)(env)).map(Either()))


def failing_until_mended(read):
    def check(line):
        if line == "2" and not os.path.exists("mended"):
            raise ValueError(line)
        return line

    return lambda env: read(env).map(check)


def test_a_run_that_failed_does_not_count_as_finished(folder):
    with pytest.raises(JobExecutionError):
        run(failing_until_mended(files()))
    (folder / "mended").touch()
    assert run(failing_until_mended(files())) == run() == ["1", "2"]


class Gated(Source):
    """It ends once there is a file named `end`."""

    def get_fingerprint(self):
        return "always the same"

    def read(self, split, position):
        while not os.path.exists("end"):
            yield [], 0


def gated(env):
    return files()(env).union(source(Gated())(env))


def stopped(folder):
    env = environment({"execution.checkpointing.interval": 10})
    gated(env).sink_to(file_sink("out"))
    client = env.execute_async("job")
    wait_until(lambda: len(committed_lines("out")) == 2)
    savepoint = client.stop_with_savepoint(False, "saved").result()
    (folder / "end").touch()
    return savepoint


@pytest.mark.parametrize("has_record", [True, False])
def test_a_resumed_run_is_known_by_the_input_that_it_began_with(folder, has_record):
    stopped(folder)
    if not has_record:
        shutil.rmtree("checkpoints/job/runs")
    (folder / "in/b").write_text("3\n")
    assert run(gated) == ["1", "2"]
    with pytest.raises(RestoreError, match="overlaps"):
        run(gated)
    (folder / "in/b").unlink()
    assert run(gated) == ["1", "2"]


def test_a_start_from_a_savepoint_repeats_output_only_the_first_time(folder):
    def late(env):
        return source(Late())(env)

    late(env := environment()).sink_to(file_sink("out"))
    savepoint = env.execute_async("job").stop_with_savepoint(False, "saved").result()
    (folder / "end").touch()
    assert run(late) == ["last"]
    back = {"execution.state-recovery.path": savepoint}
    assert run(late, settings=back) == run(late, settings=back) == ["last", "last"]


def test_a_savepoint_with_no_input_left_publishes_its_open_windows_once(folder):
    def windows(env):
        at_zero = NO_TIME.with_timestamp_assigner(lambda record, _: 0)
        keyed = env.from_source(ReadAtOnce(), at_zero, "own").key_by(lambda record: record)
        return keyed.window(TumblingEventTimeWindows.of(Time.hours(1))).reduce(max)

    windows(env := environment()).sink_to(file_sink("out"))
    job = env.execute_async("job")
    wait_until((folder / "read").exists)
    back = {"execution.state-recovery.path": job.stop_with_savepoint(False, "saved").result()}
    (folder / "end").touch()
    assert run(windows, settings=back) == run(windows, settings=back) == ["only"]


class ReadAtOnce(Gated):
    """Like files that have all been read, it has no parts once it has a position."""

    def get_input_parts(self, positions):
        return [] if positions and any(positions.values()) else super().get_input_parts(positions)

    def read(self, split, position):
        yield [] if position else ["only"], 1
        Path("read").touch()
        while not os.path.exists("end"):
            yield [], 1


class Late(Gated):
    def read(self, split, position):
        yield from super().read(split, position)
        yield ["last"], 1


class Versioned(Source):
    def __init__(self, version):
        self.version = version

    def get_fingerprint(self):
        return self.version

    def read(self, split, position):
        yield [self.version], 1


def test_a_source_of_the_users_is_compared_if_it_has_a_fingerprint(diagnostics):
    assert run(source(Versioned("a"))) == run(source(Versioned("a"))) == ["a"]
    assert run(source(Versioned("b"))) == ["a", "b"]
    run(source(Versioned(None)))
    assert run(source(Versioned(None))) == ["None", "None", "a", "b"]
    assert "may repeat that run's output, since 'own' does not say" in diagnostics.messages[-1]


class Appending(Sink, SinkWriter):
    def __init__(self, location):
        self.location = location

    def get_location(self):
        return self.location

    def has_output(self, run_id):
        return os.path.exists("written")

    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        with open("written", "a") as file:
            file.write(record)


@pytest.mark.parametrize(("location", "twice"), [("the file", "12"), (None, "1212")])
def test_a_sink_of_the_users_is_compared_if_it_has_a_location(folder, location, twice):
    def write():
        files()(env := environment()).sink_to(Appending(location))
        env.execute("job")
        return (folder / "written").read_text()

    assert [write(), write()] == ["12", twice]
    (folder / "written").unlink()
    assert write() == "12"


@pytest.mark.parametrize("change", ["input", "place", "fresh"])
def test_after_a_run_that_left_no_record_only_files_older_than_it_are_refused(
    folder, diagnostics, change
):
    run()
    shutil.rmtree("checkpoints/job/runs")  # as the first release leaves the folder
    changed_ns = os.stat("in/a").st_ctime_ns
    os.utime("checkpoints/job/log", ns=(changed_ns + 1,) * 2)
    with pytest.raises(RestoreError, match=f"It may have read {folder}/in/a"):
        run()
    if change == "input":
        wait_until(
            lambda: Path("in/a").write_text("3") and os.stat("in/a").st_ctime_ns > changed_ns
        )
        assert run() == ["1", "2", "3"]
        assert "since that run left no record of its input" in diagnostics.messages[-1]
    elif change == "place":
        assert run(out="other") == ["1", "2"]
    else:
        assert run(settings=FRESH) == run() == ["1", "1", "2", "2"]


def test_a_damaged_record_stops_the_start(folder):
    run()
    [path] = (folder / "checkpoints/job/runs").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RestoreError, match=f"{path} is damaged.* --fresh"):
        run()
    assert run(settings=FRESH) == run() == ["1", "1", "2", "2"]


@pytest.mark.parametrize("limit", ["MAX_RUNS", "MAX_PARTS"])
def test_only_the_oldest_runs_are_forgotten(monkeypatch, limit):
    monkeypatch.setattr(run_records, limit, 2)
    for number in 1, 2, 3, 2, 3:
        run(items(number))
    assert run(items(1)) == ["1", "1", "2", "3"]


def test_a_generator_of_random_records_always_runs():
    for count in 1, 2:
        assert len(run(source(DataGeneratorSource(lambda _: random.random(), 1)))) == count


def test_a_collection_that_cannot_be_compared_runs():
    record = SimpleNamespace()
    record.itself = record
    for count in 1, 2:
        assert len(run(lambda env: items(record)(env).map(lambda _: "x"))) == count


def test_a_collection_is_the_same_in_another_process(folder):
    (folder / "job.py").write_text(
        "from support.jobs import *\n"
        "class Tags:\n"
        "    def __init__(self, text): self.tags = set(text)\n"
        "env = new_env({'execution.checkpointing.dir': 'checkpoints'})\n"
        "records = [Tags(word) for word in {'weir', 'mill', 'race', 'sluice'}]\n"
        "env.from_collection(records).map(lambda each: len(each.tags)).sink_to(file_sink('out'))\n"
        "env.execute()\n"
    )
    for seed in "12":
        variables = {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "job.py"], env=os.environ | variables, check=True)
    assert sorted(committed_lines("out")) == ["3", "4", "4", "6"]

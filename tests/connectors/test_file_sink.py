import re
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from headrace.common import Encoder, Row, Types
from headrace.datastream.connectors import NumberSequenceSource
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    OutputFileConfig,
    RollingPolicy,
)
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError, UnsupportedError
from support.interrupted import Copying, read
from support.jobs import committed_files, committed_lines, file_sink, new_env, wait_until

HOUR = 3_600_000
COUNT = 6000
NUMBERS = [str(number) for number in range(COUNT)]
POLICIES = {
    "at checkpoints": RollingPolicy.on_checkpoint_rolling_policy(),
    "by size": RollingPolicy.default_rolling_policy(100, HOUR, HOUR),
    "never": RollingPolicy.default_rolling_policy(2**30, HOUR, HOUR),
}


def builder(folder, charset="UTF-8"):
    return FileSink.for_row_format(folder, Encoder.simple_string_encoder(charset))


def write(records, sink, type_info=None, settings=None):
    env = new_env(settings)
    env.from_collection(records, type_info).sink_to(sink)
    env.execute()


def hidden(folder):
    return sorted(folder.rglob(".*"))


def copying(tmp_path, policy):
    return Copying(tmp_path, lambda env: read(env, NumberSequenceSource(0, COUNT - 1)), policy)


@pytest.mark.parametrize(
    ("record", "type_info", "line"),
    [
        ("ü€🌊", None, "ü€🌊"),
        (("a", 1.0, None), None, "('a', 1.0, None)"),
        (("a", True), Types.TUPLE([Types.STRING(), Types.BOOLEAN()]), "(a,true)"),
        (Row("a", None), Types.ROW([Types.STRING(), Types.INT()]), "+I[a, null]"),
        (1e10, Types.DOUBLE(), "1.0E10"),
    ],
)
def test_a_declared_type_is_spelled_as_in_flink_and_any_other_by_str(
    tmp_path, record, type_info, line
):
    write([record], file_sink(tmp_path), type_info)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [f"{line}\n".encode()]


@pytest.mark.parametrize("charset", ["windows-1252", "UTF-16"])
def test_a_charset_can_be_named(tmp_path, charset):
    write(["é€"] * 5000, builder(tmp_path, charset).build())
    [path] = tmp_path.glob("*/*")
    assert path.read_bytes() == ("é€\n" * 5000).encode(charset)


def test_a_record_that_the_charset_cannot_hold_is_named_and_nothing_is_left(tmp_path):
    with pytest.raises(JobExecutionError, match=r"the record '5 €' holds '€'.* as ASCII"):
        write(["fine", "5 €"], builder(tmp_path, "ascii").build())
    assert not list(tmp_path.glob("*/*"))


def test_no_records_make_no_file(tmp_path):
    write([], file_sink(tmp_path / "new/folder"))
    assert list((tmp_path / "new/folder").iterdir()) == []


def test_names_have_the_prefix_and_the_suffix(tmp_path):
    names = OutputFileConfig.builder().with_part_prefix("rain").with_part_suffix(".csv").build()
    write(["a"], builder(tmp_path).with_output_file_config(names).build())
    [path] = tmp_path.glob("*/*")
    assert re.fullmatch(r"rain-[-0-9a-f]+\.csv", path.name)


@pytest.mark.parametrize(
    ("arguments", "pattern", "zone"),
    [
        (None, "%Y-%m-%d--%H", None),
        (("'day='yyyyMMdd/HH", "UTC"), "day=%Y%m%d/%H", UTC),
        (("dd-HH-mm", "GMT+5:30"), "%d-%H-%M", timezone(timedelta(hours=5.5))),
    ],
)
def test_a_bucket_is_named_by_the_time_of_writing(tmp_path, arguments, pattern, zone):
    sink = builder(tmp_path)
    if arguments:
        sink.with_bucket_assigner(BucketAssigner.date_time_bucket_assigner(*arguments))
    start = datetime.now(zone)
    write(["a"], sink.build())
    [path] = committed_files(tmp_path)
    assert path.parent in [tmp_path / each.strftime(pattern) for each in (start, start.now(zone))]


def test_a_file_ends_with_the_record_that_takes_it_past_the_size(tmp_path):
    lines = [f"€{number:06}" for number in range(100)]
    write(lines, file_sink(tmp_path, RollingPolicy.default_rolling_policy(part_size=100)))
    assert [path.stat().st_size for path in committed_files(tmp_path)] == [110] * 9 + [10]
    assert committed_lines(tmp_path) == lines


class Drip(Source):
    """One record at once, then one every `seconds`, for ever."""

    def __init__(self, seconds):
        self.seconds = seconds

    def is_bounded(self):
        return False

    def read(self, split, position):
        number, due = 0, 0
        while True:
            is_due = time.monotonic() >= due
            yield [number] * is_due, None
            if is_due:
                number, due = number + 1, time.monotonic() + self.seconds


@pytest.mark.parametrize(
    ("limits", "pattern", "seconds", "files"),
    [
        ({"rollover_interval": 30, "inactivity_interval": HOUR}, "", 0.001, 3),
        ({"rollover_interval": HOUR, "inactivity_interval": 30}, "", 3600, 1),
        ({"rollover_interval": HOUR, "inactivity_interval": HOUR}, "HHmmss-S", 0.001, 3),
    ],
    ids=["age", "silence", "a new bucket"],
)
def test_time_ends_a_file_while_the_job_runs(tmp_path, limits, pattern, seconds, files):
    sink = builder(tmp_path).with_rolling_policy(RollingPolicy.default_rolling_policy(**limits))
    sink.with_bucket_assigner(BucketAssigner.date_time_bucket_assigner(pattern))
    env = new_env({"execution.checkpointing.interval": "20 ms"})
    read(env, Drip(seconds)).sink_to(sink.build())
    client = env.execute_async()
    try:
        wait_until(lambda: len(committed_files(tmp_path)) >= files)
    finally:
        client.cancel().result()
    numbers = sorted(map(int, committed_lines(tmp_path)))
    assert numbers == list(range(len(numbers)))


def test_a_second_run_writes_beside_the_first(tmp_path):
    job = copying(tmp_path, POLICIES["by size"])
    job.finish()
    first = committed_files(job.output)
    job.settings["execution.state-recovery.fresh"] = True
    assert sorted(job.finish()) == sorted(NUMBERS * 2)
    assert first.items() < committed_files(job.output).items()


def test_two_sinks_can_share_a_folder_across_a_failure(tmp_path):
    def with_a_second_sink(env):
        numbers = read(env, NumberSequenceSource(0, COUNT - 1))
        numbers.sink_to(file_sink(tmp_path / "output", POLICIES["never"]))
        return numbers

    job = Copying(tmp_path, with_a_second_sink, POLICIES["never"])
    job.fail()
    assert sorted(job.finish()) == sorted(NUMBERS * 2)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("parallelisms", [(1, 1, 1), (3, 1, 2)], ids=str)
def test_failures_and_rescaling_lose_double_and_leave_nothing(tmp_path, policy, parallelisms):
    job, published = copying(tmp_path, POLICIES[policy]), {}
    for run, parallelism in zip([job.fail, job.fail, job.finish], parallelisms, strict=True):
        lines = run(parallelism)
        assert len(set(lines)) == len(lines)
        assert published.items() <= (published := committed_files(job.output)).items()
    assert sorted(lines) == sorted(NUMBERS)
    assert hidden(job.output) == []


def test_a_resume_clears_its_own_leftovers_in_buckets_and_no_one_elses(tmp_path):
    job = copying(tmp_path, None)
    job.sink = (
        builder(job.output)
        .with_bucket_assigner(BucketAssigner.date_time_bucket_assigner("yyyy/MM"))
        .build()
    )
    job.fail()
    [staged] = hidden(job.output)
    foreign = staged.with_name(".part-0123456789abcdef01-0001-000-0-000000.inprogress")
    foreign.touch()
    assert sorted(job.finish()) == sorted(NUMBERS)
    assert hidden(job.output) == [foreign]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "output is missing"),
        (lambda path: path.write_text("0\n"), r"should hold \d+ bytes of output, but has 2"),
    ],
)
def test_lost_pending_output_stops_the_resume_and_the_way_on_works(tmp_path, damage, message):
    job = copying(tmp_path, POLICIES["never"])
    assert job.fail() == []
    [staged] = hidden(job.output)
    damage(staged)
    with pytest.raises((RestoreError, JobExecutionError), match=message) as caught:
        job.finish()
    target = re.search(r"create an empty file named (\S+)", str(caught.value))[1]
    open(target, "x").close()
    rest = job.finish()
    assert 0 < len(rest) < COUNT
    assert rest == NUMBERS[-len(rest) :]


def test_a_folder_that_cannot_be_written_is_named_before_any_record(tmp_path, capfd):
    (tmp_path / "file").touch()
    env = new_env()
    env.from_collection(["a"]).map(print).sink_to(file_sink(tmp_path / "file/out"))
    with pytest.raises(InvalidJobError, match="file/out cannot be written"):
        env.execute()
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: builder(""), ValueError, "needs the path"),
        (lambda: FileSink.for_row_format("a", str), TypeError, "Encoder"),
        (lambda: builder("a").with_rolling_policy(100), TypeError, "with_rolling_policy"),
        (lambda: RollingPolicy.default_rolling_policy(0), ValueError, "default_rolling_policy"),
        (lambda: OutputFileConfig("../a", ""), ValueError, "part of a file name"),
        (lambda: BucketAssigner.date_time_bucket_assigner("../yyyy"), ValueError, "inside"),
        (lambda: BucketAssigner.date_time_bucket_assigner("HH", "Mars"), ValueError, "'Mars'"),
        (lambda: builder("a").enable_compact(None, None), UnsupportedError, "RollingPolicy"),
        (lambda: FileSink.for_bulk_format("a", None), TypeError, "BulkWriterFactory"),
        (lambda: builder("a").with_compression("zip"), ValueError, "'gzip' or 'zstd', not 'zip'"),
        (lambda: builder("a").with_bucket_assigner(BucketAssigner()), TypeError, "get_bucket_id"),
    ],
)
def test_wrong_arguments_fail_where_the_job_is_built(call, error, message):
    with pytest.raises(error, match=message):
        call()

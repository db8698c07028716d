"""The user's buckets, compression and bulk writers."""

import gzip
import json
import resource
import sys
from importlib import import_module

import pytest

from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace.common import Encoder, WatermarkStrategy
from headrace.common.watermark_strategy import TimestampAssigner
from headrace.datastream.connectors import NumberSequenceSource
from headrace.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    OutputFileConfig,
    RollingPolicy,
)
from headrace.errors import InvalidJobError, JobExecutionError
from support.interrupted import Tripwire, read
from support.jobs import new_env

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
UNPACK = {".gz": gzip.decompress, ".zst": import_module(ZSTD).decompress, "": bytes}
NEVER = RollingPolicy.default_rolling_policy(2**30, 3_600_000, 3_600_000)
COUNT = 3000


def by(function):
    class By(BucketAssigner):
        def __init__(self):
            self.function = function

        def get_bucket_id(self, element, context):
            return self.function(element, context)

    return By()


def json_arrays():
    """A format whose files are invalid without their end."""

    class Writer(BulkWriter):
        def __init__(self, stream):
            self.stream, self.records = stream, []
            stream.write(b'{"records": ')

        def write(self, records):
            self.records += records

        def finish(self):
            self.stream.write(json.dumps(self.records).encode() + b"}")
            self.stream.close()

    class Factory(BulkWriterFactory):
        def _create(self, stream, record_type):
            return Writer(stream)

    return Factory()


def lines(folder):
    return FileSink.for_row_format(folder, Encoder.simple_string_encoder())


def write(records, builder):
    env = new_env()
    env.from_collection(records).sink_to(builder.build())
    env.execute()


def files(folder):
    """Each file's bucket and unpacked text, hidden ones too."""
    return [
        (str(path.parent.relative_to(folder)), UNPACK[path.suffix](path.read_bytes()).decode())
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    ]


def copy_through_failures(tmp_path, builder, parallelisms):
    settings = {
        "execution.checkpointing.dir": tmp_path / "checkpoints",
        "execution.checkpointing.interval": "20 ms",
        "restart-strategy.type": "none",
    }

    def run(parallelism, fail_after):
        env = new_env(settings, parallelism)
        numbers = read(env, NumberSequenceSource(0, COUNT - 1))
        numbers.map(Tripwire(fail_after)).sink_to(builder.build())
        env.execute("copying")

    for parallelism in parallelisms[:-1]:
        with pytest.raises(JobExecutionError, match="tripped"):
            run(parallelism, 50)
    run(parallelisms[-1], None)


def test_the_record_and_its_timestamp_choose_the_bucket(tmp_path):
    class Second(TimestampAssigner):
        def extract_timestamp(self, value, record_timestamp):
            return value[1]

    env = new_env()
    strategy = WatermarkStrategy.no_watermarks().with_timestamp_assigner(Second())
    buckets = by(lambda record, context: f"/kind={record[0]}//{context.timestamp() // 10}")
    records = env.from_collection([("a", 1), ("ü", 2), ("a", 3), ("a", 11)])
    records.assign_timestamps_and_watermarks(strategy).sink_to(
        lines(tmp_path).with_bucket_assigner(buckets).build()
    )
    env.execute()
    assert files(tmp_path) == [
        ("kind=a/0", "('a', 1)\n('a', 3)\n"),
        ("kind=a/1", "('a', 11)\n"),
        ("kind=ü/0", "('ü', 2)\n"),
    ]


@pytest.mark.parametrize(
    ("bucket_id", "message"),
    [
        ("a/../../b", r"'a/../../b' has \. or \.\."),
        ("a\0", "has a character"),
        ("ü" * 128, "over 255 bytes"),
        ("a/" * 17, "over 16 folders deep"),
        (["a"], "must return a str, not"),
    ],
)
def test_a_bucket_id_that_is_no_folder_inside_the_sink_is_refused(tmp_path, bucket_id, message):
    builder = lines(tmp_path / "out").with_bucket_assigner(by(lambda *_: bucket_id))
    with pytest.raises(JobExecutionError, match=message):
        write(["record"], builder)
    assert [path.name for path in tmp_path.rglob("*")] == ["out"]


def test_buckets_may_outnumber_the_files_that_can_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (6, 6))
    builder = lines(tmp_path).with_bucket_assigner(by(lambda n, _: str(n % 4)))
    env = new_env({"python.fn-execution.bundle.size": 1})
    env.from_collection(range(8)).sink_to(builder.build())
    env.execute()
    assert sorted(files(tmp_path)) == sorted((str(n % 4), f"{n}\n") for n in range(8))


@pytest.mark.parametrize(
    ("compression", "suffix", "ending"),
    [("gzip", ".txt", ".txt.gz"), ("gzip", ".gz", "0.gz"), ("ZSTD", "", "0.zst")],
)
def test_a_compressed_file_is_named_for_it(tmp_path, compression, suffix, ending):
    builder = lines(tmp_path).with_compression(compression)
    write(["ü€"] * 1000, builder.with_output_file_config(OutputFileConfig("part", suffix)))
    [path] = tmp_path.glob("*/*")
    assert path.name.endswith(ending)
    assert path.stat().st_size < 100
    assert UNPACK[path.suffix](path.read_bytes()).decode() == "ü€\n" * 1000


@pytest.mark.parametrize(
    ("compression", "parallelisms"),
    [
        ("gzip", (1, 1, 1)),
        ("zstd", (1, 1)),
        pytest.param("zstd", (3, 1, 2), marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_open_compressed_files_in_many_buckets_survive_failures(
    tmp_path, compression, parallelisms
):
    builder = lines(tmp_path / "out").with_compression(compression).with_rolling_policy(NEVER)
    builder.with_bucket_assigner(by(lambda n, _: f"{n % 2}/{n % 3}"))
    copy_through_failures(tmp_path, builder, parallelisms)
    found = [(int(n), bucket) for bucket, text in files(tmp_path / "out") for n in text.split()]
    assert sorted(found) == [(n, f"{n % 2}/{n % 3}") for n in range(COUNT)]


@pytest.mark.thorough
@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_duckdb_reads_files_that_checkpoints_cut_into_frames(tmp_path, compression):
    import duckdb

    builder = lines(tmp_path / "out").with_compression(compression).with_rolling_policy(NEVER)
    copy_through_failures(tmp_path, builder, (1, 1))
    table = duckdb.read_csv(str(tmp_path / "out/*/*"), header=False)
    assert sorted(number for (number,) in table.fetchall()) == list(range(COUNT))


@pytest.mark.parametrize(
    "parallelisms", [(1, 1, 1), pytest.param((2, 3, 1), marks=pytest.mark.thorough)], ids=str
)
def test_bulk_files_are_whole_through_failures(tmp_path, parallelisms):
    builder = FileSink.for_bulk_format(tmp_path / "out", json_arrays()).with_compression("gzip")
    builder.with_bucket_assigner(by(lambda n, _: str(n % 2)))
    copy_through_failures(tmp_path, builder, parallelisms)
    found = [(n, at) for at, text in files(tmp_path / "out") for n in json.loads(text)["records"]]
    assert sorted(found) == [(n, str(n % 2)) for n in range(COUNT)]


def test_a_bulk_writer_may_keep_a_record_that_the_job_goes_on_changing(tmp_path):
    def extend(so_far, record):
        so_far += record
        return so_far

    env = new_env()
    lists = env.from_collection([[1], [2], [3]]).key_by(lambda _: 0).reduce(extend)
    lists.sink_to(FileSink.for_bulk_format(tmp_path, json_arrays()).build())
    env.execute()
    [(_, text)] = files(tmp_path)
    assert json.loads(text)["records"] == [[1], [1, 2], [1, 2, 3]]


def test_what_a_bulk_format_cannot_do_is_refused_where_the_job_is_built():
    factory = json_arrays()
    factory._compresses_itself = True
    builder = FileSink.for_bulk_format("a", factory)
    with pytest.raises(ValueError, match="on_checkpoint_rolling_policy"):
        builder.with_rolling_policy(NEVER)
    with pytest.raises(ValueError, match="compresses inside the file"):
        builder.with_compression("gzip")


def test_zstd_without_its_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, ZSTD, None)
    with pytest.raises(InvalidJobError, match=r'pip install "\.\[zstd\]"'):
        lines("a").with_compression("zstd")

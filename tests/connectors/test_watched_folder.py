"""A watched folder gives every line once, however files arrive."""

import bz2
import errno
import gzip
import io
import json
import lzma
import os
import shutil

import fastavro
import pyarrow
import pyarrow.parquet
import pytest

from headrace._engine.storage.local import LocalStorage
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream.connectors.file_system import StreamFormat
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.formats.avro import AvroFileFormat, AvroSchema
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import BadRecordError, InvalidJobError
from headrace.table import DataTypes
from support.interrupted import Copying, file_source, read
from support.jobs import collect, committed_lines, new_env, wait_until
from support.watched import Watched

SOON = Duration.of_millis(10)
ROW = DataTypes.ROW(
    [DataTypes.FIELD("n", DataTypes.INT()), DataTypes.FIELD("s", DataTypes.STRING())]
)
AVRO = (
    '{"type": "record", "name": "r", "fields": '
    '[{"name": "n", "type": "int"}, {"name": "s", "type": "string"}]}'
)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


def put(path, data):
    """It appears whole, with an inode of its own."""
    append(draft := path.with_name(".draft"), data)
    draft.rename(path)


def lines(first, stop):
    return [f"line {number}" for number in range(first, stop)]


def text(first, stop):
    return "".join(f"{line}\n" for line in lines(first, stop))


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path)


@pytest.fixture(params=["running", "restored"])
def perhaps_restore(request, watched):
    return watched.restore if request.param == "restored" else lambda: None


# Files that are still being written


def csv_format(charset):
    schema = CsvSchema.builder().add_number_column("n", DataTypes.INT()).add_string_column("s")
    schema.set_use_header().set_charset(charset)
    return CsvReaderFormat.for_schema(schema.build())


def parquet_bytes():
    table = pyarrow.table({"n": pyarrow.array([1, 250], "int32"), "s": ["é\n水", "b"]})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def avro_bytes():
    records = [{"n": 1, "s": "é\n水"}, {"n": 250, "s": "b"}]
    fastavro.writer(file := io.BytesIO(), json.loads(AVRO), records, sync_interval=1)
    return file.getvalue()


TEXT, LINES = "\ufeffé,1\r\n\r\n水,250\r\n", ["é,1", "", "水,250"]
CSV, ROWS = 'n,s\r\n1,"é\n水"\r\n250,b\r\n', [(1, "é\n水"), (250, "b")]
JSON = '{"n": 1, "s": "é\\n水"}\n{"n": 250, "s": "b"}\n'
ARRIVALS = {
    "text": (None, TEXT.encode(), LINES),
    "UTF-16": (StreamFormat.text_line_format("UTF-16"), TEXT.encode("utf-16le"), LINES),
    "a.gz": (None, gzip.compress(TEXT.encode()[:8]) + gzip.compress(TEXT.encode()[8:]), LINES),
    "a.gz.part": (None, gzip.compress(TEXT.encode()), LINES),
    "a.bz2": (None, bz2.compress(TEXT.encode()), LINES),
    "a.xz": (None, lzma.compress(TEXT.encode()), LINES),
    "csv": (csv_format("UTF-8"), CSV.encode(), ROWS),
    "UTF-16 csv": (csv_format("UTF-16"), CSV.encode("utf-16"), ROWS),
    "csv.gz": (csv_format("UTF-8"), gzip.compress(CSV.encode()), ROWS),
    "json": (JsonLinesFormat(ROW), JSON.encode(), ROWS),
    "parquet": (ParquetColumnarRowInputFormat(ROW), parquet_bytes(), ROWS),
    "avro": (AvroFileFormat(AvroSchema.parse_string(AVRO)), avro_bytes(), ROWS),
}


def plain(records):
    values = (each.values() if isinstance(each, dict) else each for each in records)
    return [each if isinstance(each, str) else tuple(each) for each in values]


@pytest.mark.parametrize("name", ARRIVALS)
def test_a_file_that_arrives_a_byte_at_a_time_gives_each_record_once_and_whole(tmp_path, name):
    stream_format, data, expected = ARRIVALS[name]
    watched = Watched(tmp_path, stream_format=stream_format)
    for index in range(len(data)):
        append(tmp_path / name, data[index : index + 1])
        if len(data) < 200 or index % 7 == 0:
            watched.step()
            watched.step()
            assert plain(watched.records) == expected[: len(watched.records)]
            watched.restore()
    watched.step()
    watched.step()
    assert plain(watched.records) == expected
    assert watched.settle() == []


@pytest.mark.parametrize("name", ["a.gz", "a.xz", "parquet", "avro"])
def test_a_file_that_stays_cut_short_is_reported_and_waited_for(tmp_path, diagnostics, name):
    stream_format, data, expected = ARRIVALS[name]
    watched = Watched(tmp_path, stream_format=stream_format)
    append(tmp_path / name, data[:-5])
    watched.settle()
    assert f"/{name} is cut short" in diagnostics.text
    append(tmp_path / name, data[-5:])
    watched.settle()
    assert plain(watched.records) == expected


@pytest.mark.parametrize("name", ["parquet", "avro", "csv.gz"])
def test_an_empty_file_holds_nothing_whether_it_is_watched_or_not(tmp_path, name):
    stream_format = ARRIVALS[name][0]
    (tmp_path / name).touch()
    assert Watched(tmp_path, stream_format=stream_format).settle() == []
    assert (
        collect(read(new_env(), file_source(tmp_path, stream_format=stream_format).build())) == []
    )


def test_a_file_may_become_readable_only_after_it_has_arrived(tmp_path, watched, monkeypatch):
    denied = {str(tmp_path / "a"), str(tmp_path / "b")}

    def open_if_allowed(self, path):  # no mode keeps root out
        if path in denied:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return open(path, "rb")

    monkeypatch.setattr(LocalStorage, "open", open_if_allowed)
    put(tmp_path / "a", "a\n")
    assert watched.step() == []
    denied.remove(str(tmp_path / "a"))
    assert watched.step(4) == ["a"]
    put(tmp_path / "b", "b\n")
    with pytest.raises(InvalidJobError, match=r"Permission denied.*/b"):
        watched.settle()


def test_a_fault_of_the_whole_file_is_raised_once_the_file_is_quiet(tmp_path):
    watched = Watched(tmp_path, stream_format=ParquetColumnarRowInputFormat(ROW))
    append(tmp_path / "a", "this is not Parquet")
    assert watched.step() == []
    with pytest.raises(BadRecordError, match="/a cannot be read as Parquet"):
        watched.settle()


def test_a_last_line_without_an_end_waits_for_the_quiet_period(tmp_path, watched, perhaps_restore):
    put(tmp_path / "a", "one\ntwo")
    assert watched.step() == ["one"]
    assert watched.step(4) == []
    assert watched.open_splits, "it must hold event time back meanwhile"
    perhaps_restore()
    assert watched.settle() == ["two"]
    assert not watched.open_splits


def test_a_last_line_waits_for_as_long_as_its_writer_has_the_file_open(tmp_path, watched):
    with open(tmp_path / "a", "wb", buffering=0) as file:
        file.write(b"one\ntw")
        watched.step()
        file.write(b"o\nthr")
        assert watched.step() + watched.step(200) == ["two"]
        assert not watched.open_splits, "it must not hold event time back for ever"
        file.write(b"ee")
    # Only Linux tells that the writer has gone.
    assert watched.settle() + watched.step(0 if os.uname()[0] == "Linux" else 300) == ["three"]


def test_a_last_line_waits_longer_in_a_file_that_has_been_appended_to(tmp_path, watched):
    append(tmp_path / "a", "one\n")
    watched.step()
    append(tmp_path / "a", "two")
    assert watched.settle() + watched.step(280) == []
    assert watched.step(20) == ["two"]


@pytest.mark.parametrize(
    ("rest", "expected", "warns"), [("\nb\n", ["b"], False), ("x\nb\n", ["x", "b"], True)]
)
def test_a_line_that_goes_on_after_it_was_taken_is_reported(
    tmp_path, watched, diagnostics, rest, expected, warns
):
    put(tmp_path / "a", "a")
    assert watched.settle() == ["a"]
    append(tmp_path / "a", rest)
    assert watched.step() == expected
    assert ("split in two" in diagnostics.text) == warns


# Renames and rotation


def by_renaming(log, old):
    log.rename(old)


def by_copying(log, old):
    shutil.copy(log, old)
    os.truncate(log, 0)


def by_compressing(log, old):
    append(f"{old}.gz", gzip.compress(log.read_bytes()))
    log.unlink()


@pytest.mark.parametrize("rotate", [by_renaming, by_copying, by_compressing])
@pytest.mark.parametrize("old", ["app.log.1", "old/other"])
@pytest.mark.parametrize("count", [3, 3000], ids=["read", "half read"])
def test_a_rotated_log_gives_each_line_once(tmp_path, watched, perhaps_restore, rotate, old, count):
    log = tmp_path / "app.log"
    (tmp_path / "old").mkdir()
    append(log, text(0, count))
    watched.list()
    watched.read(batches=2)
    append(log, text(count, count + 2))
    rotate(log, tmp_path / old)
    append(log, text(count + 2, 2 * count + 9))
    watched.read()
    perhaps_restore()
    watched.settle()
    assert sorted(watched.records) == sorted(lines(0, 2 * count + 9))
    assert len(watched.positions) == 2


@pytest.mark.parametrize("packs", [False, True], ids=["copied", "compressed"])
def test_a_rotation_may_be_listed_at_each_of_its_steps(tmp_path, watched, perhaps_restore, packs):
    log, old = tmp_path / "app.log", tmp_path / ("app.log.gz" if packs else "app.log.1")
    append(log, text(0, 2000))
    data = gzip.compress(log.read_bytes()) if packs else log.read_bytes()
    for step in (
        lambda: append(old, data[:12]),
        lambda: append(old, data[12:-100]),
        lambda: append(old, data[-100:]),
        log.unlink if packs else lambda: os.truncate(log, 0),
        lambda: append(log, text(2000, 2001)),
    ):
        watched.step()
        perhaps_restore()
        step()
    watched.settle()
    assert watched.records == lines(0, 2001)


@pytest.mark.parametrize("is_read", [True, False])
def test_lines_between_a_copy_and_the_truncation_are_reported(
    tmp_path, watched, diagnostics, is_read
):
    append(log := tmp_path / "app.log", text(0, 2))
    watched.step()
    shutil.copy(log, tmp_path / "app.log.1")
    append(log, text(2, 3))
    watched.step() if is_read else watched.list()
    os.truncate(log, 0)
    watched.settle()
    assert watched.records == lines(0, 3 if is_read else 2)
    assert "app.log.1 lacks its last 7 bytes" in diagnostics.text


def test_a_file_that_is_overwritten_while_it_is_read_gives_no_mixture(
    tmp_path, watched, diagnostics
):
    append(tmp_path / "a", text(0, 5000))
    watched.list()
    [(split, position)] = watched.positions.items()
    readings = watched.source.read(split, position)
    first, watched.positions[split] = next(readings)
    (tmp_path / "a").write_text(text(10_000, 20_000))
    assert next(readings)[0] == []
    assert first == lines(0, len(first))
    assert watched.settle() == lines(10_000, 20_000)
    assert "/a was truncated or overwritten" in diagnostics.text


def test_a_file_that_is_renamed_before_it_is_opened_is_read_once(tmp_path, watched, diagnostics):
    put(tmp_path / "b.tmp", "b\n")
    watched.list()
    (tmp_path / "b.tmp").rename(tmp_path / "b")
    assert watched.read() == []
    assert watched.settle() == ["b"]
    assert diagnostics.text == ""


def test_a_file_that_is_deleted_before_it_is_opened_is_reported(tmp_path, watched, diagnostics):
    put(tmp_path / "a", "a\n")
    put(tmp_path / "b", "b\n")
    watched.list()
    (tmp_path / "a").unlink()
    assert watched.settle() == ["b"]
    assert "/a was deleted, truncated or replaced before it was read" in diagnostics.text


def test_a_file_may_be_overwritten_and_rotated_between_two_listings(tmp_path, watched):
    append(log := tmp_path / "app.log", "one\n")
    watched.step()
    log.write_text("two\n")
    log.rename(tmp_path / "app.log.1")
    assert watched.settle() == ["two"]


def test_two_files_may_swap_their_names(tmp_path, watched, perhaps_restore):
    put(tmp_path / "a", "a\n")
    put(tmp_path / "b", "b\n")
    watched.step()
    for old, new in "ac", "ba", "cb":
        (tmp_path / old).rename(tmp_path / new)
    append(tmp_path / "a", "more\n")
    perhaps_restore()
    assert watched.settle() == ["more"]


def test_a_file_that_is_named_directly_may_be_away_for_a_while(tmp_path):
    put(log := tmp_path / "app.log", "old\n")
    watched = Watched(log)
    watched.step()
    log.rename(tmp_path / "app.log.1")
    watched.restore()
    watched.settle()
    put(log, "new\n")
    assert watched.step() == ["new"]


# Which file is which


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (text(0, 1000), lines(0, 1000)),
        (text(0, 999) + text(5000, 5002), lines(0, 999) + lines(5000, 5002)),
        (text(0, 1002), lines(1000, 1002)),
    ],
    ids=["delivered again", "with the same start", "with more at its end"],
)
def test_a_new_file_under_an_old_name_is_read_unless_it_only_adds_to_the_old_one(
    tmp_path, watched, perhaps_restore, new, expected
):
    put(tmp_path / "a", text(0, 1000))
    os.utime(tmp_path / "a", (0, 0))
    watched.step()
    put(tmp_path / "a", new)
    perhaps_restore()
    assert watched.settle() == expected


def test_files_with_the_same_contents_are_all_read(tmp_path, watched):
    for name in "a", "a.1", "b":
        put(tmp_path / name, "same\n")
        watched.step()
    watched.settle()
    assert watched.records == ["same"] * 3


def test_a_new_file_is_not_taken_for_a_deleted_one_whose_inode_it_has(tmp_path, watched):
    put(tmp_path / "a", "same\n")
    watched.step()
    born = (tmp_path / "a").stat().st_ctime_ns
    wait_until(lambda: tmp_path.touch() or tmp_path.stat().st_ctime_ns > born)
    (tmp_path / "a").unlink()
    put(tmp_path / "b", "same\nmore\n")
    assert watched.settle() == ["same", "more"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_second_link_to_a_file_does_not_double_it(tmp_path, watched, link):
    put(tmp_path / "b", "one\n")
    watched.step()
    link(tmp_path / "b", tmp_path / "a")
    append(tmp_path / "b", "two\n")
    assert watched.settle() == ["two"]


def test_a_folder_may_be_moved_to_another_disk_while_the_job_is_down(tmp_path):
    (tmp_path / "in").mkdir()
    put(tmp_path / "in/a", "a\n")
    put(tmp_path / "in/b", "b\n")
    watched = Watched(tmp_path / "in")
    watched.step()
    (tmp_path / "in").rename(tmp_path / "before")
    shutil.copytree(tmp_path / "before", tmp_path / "in", copy_function=shutil.copy)
    append(tmp_path / "in/b", "more\n")
    watched.restore()
    assert watched.settle() == ["more"]


def test_files_that_are_gone_are_forgotten_without_a_warning(tmp_path, watched, diagnostics):
    for number in range(50):
        put(tmp_path / str(number), f"{number}\n")
        assert watched.step(1) == [str(number)]
        (tmp_path / str(number)).unlink()
        assert len(watched.positions) <= 3
    watched.settle()
    assert watched.positions == {}
    assert diagnostics.text == ""


# In a job


def watching(folder, **options):
    return file_source(folder).monitor_continuously(SOON, **options).build()


@pytest.mark.parametrize("is_last_stage", [False, True])
def test_a_job_follows_growth_and_rotation(tmp_path, is_last_stage):
    (tmp_path / "in").mkdir()
    source = watching(tmp_path / "in")
    if is_last_stage:
        put(tmp_path / "history", "")
        history = file_source(tmp_path / "history").build()
        source = HybridSource.builder(history).add_source(source).build()
    log = tmp_path / "in/app.log"
    with read(new_env(), source).execute_and_collect() as results:
        append(log, "tea,100\njam,2")
        assert next(results) == "tea,100"
        append(log, "50\n")
        assert next(results) == "jam,250"
        log.rename(tmp_path / "in/app.log.1")
        put(log, "new\n")
        assert next(results) == "new"
        append(log, "last\n")
        assert next(results) == "last"


def test_event_time_follows_a_growing_file_and_waits_for_a_held_line(tmp_path):
    env = new_env({"pipeline.auto-watermark-interval": "1 ms"})
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    strategy = strategy.with_timestamp_assigner(lambda line, _: int(line))
    source = watching(tmp_path, quiet_period=Duration.of_millis(300))
    windows = env.from_source(source, strategy, "times").window_all(
        TumblingEventTimeWindows.of(Time.seconds(1))
    )
    with windows.reduce(lambda a, b: f"{a} {b}").execute_and_collect() as results:
        append(tmp_path / "a", "1\n1001\n")
        assert next(results) == "1"
        append(tmp_path / "a", "1002\n2001\n")
        assert next(results) == "1001 1002"
        put(tmp_path / "b", "2002\n2003")
        put(tmp_path / "c", "9000\n")
        assert next(results) == "2001 2002 2003"


def test_a_job_may_begin_to_watch_its_files(tmp_path):
    (tmp_path / "in").mkdir()
    put(tmp_path / "in/a", "a\n")
    put(tmp_path / "in/b", text(0, 2000))
    sources = [file_source(tmp_path / "in").build()]
    job = Copying(tmp_path, lambda env: read(env, sources[-1]))
    job.fail()
    sources.append(watching(tmp_path / "in"))
    job.fail()
    append(tmp_path / "in/a", "more\n")
    client = job.env().execute_async("copying")
    try:
        wait_until(lambda: {"more", "line 1999"} <= {*committed_lines(job.output)})
    finally:
        client.cancel().result()
    assert sorted(committed_lines(job.output)) == sorted(["a", "more", *lines(0, 2000)])

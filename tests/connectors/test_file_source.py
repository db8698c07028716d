import bz2
import gzip
import lzma
import os
import pickle

import pytest

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.common.constants import MIN_LONG_VALUE
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import ProcessFunction
from headrace.datastream.connectors.file_system import StreamFormat
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError, UnsupportedError
from support.interrupted import Copying, file_source, read
from support.jobs import collect, committed_lines, new_env, wait_until

LINE_LIMIT = 2**24


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def lines_of(*paths, charset="UTF-8", parallelism=1):
    source = file_source(*paths, stream_format=StreamFormat.text_line_format(charset))
    return collect(read(new_env(parallelism=parallelism), source.build()))


def numbered(prefix, count=1500):
    return [f"{prefix} {number} ü€🌊" for number in range(count)]


def copying(tmp_path, files):
    source = file_source(write(tmp_path / "input", files)).build()
    return Copying(tmp_path, lambda env: read(env, source))


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        (b"a\nb\n", ["a", "b"]),
        (b"a\nb", ["a", "b"]),
        (b"a\r\nb\r\n", ["a", "b"]),
        (b"a\rb\r", ["a", "b"]),
        (b"\xef\xbb\xbfa\r\n\r\n b \n\n", ["a", "", " b ", ""]),
        ("a\x0b\x0c\x00\x85\u2028b\n", ["a\x0b\x0c\x00\x85\u2028b"]),
    ],
)
def test_lines_lose_their_ends_and_nothing_else(tmp_path, data, lines):
    assert lines_of(write(tmp_path, {"a": data}) / "a") == lines


@pytest.mark.parametrize("charset", ["UTF-16LE", "UTF-16BE"])
def test_a_byte_order_mark_is_dropped_also_if_the_charset_names_the_order(tmp_path, charset):
    write(tmp_path, {"a": "\ufeffa\n\ufeffb".encode(charset)})
    source = file_source(tmp_path, stream_format=StreamFormat.text_line_format(charset)).build()
    blocks = source.read(str(tmp_path / "a"), None)
    assert [line for lines, _ in blocks for line in lines] == ["a", "\ufeffb"]


@pytest.mark.parametrize("charset", ["UTF-8", "UTF-16", "UTF-16BE", "Shift_JIS", "ISO-2022-JP"])
def test_every_position_resumes_with_the_remaining_lines(tmp_path, charset):
    lines = ["水" * (number % 7) + "x" * (number % 3) for number in range(3000)]
    write(tmp_path, {"a": "\r\n".join([*lines, ""]).encode(charset)})
    source = file_source(tmp_path, stream_format=StreamFormat.text_line_format(charset)).build()
    path, done = str(tmp_path / "a"), 0
    for records, position in source.read(path, None):
        done += len(records)
        rest = source.read(path, pickle.loads(pickle.dumps(position)))
        assert [line for block, _ in rest for line in block] == lines[done:]
    assert done == len(lines)


def test_a_charset_can_be_named(tmp_path):
    assert lines_of(write(tmp_path, {"a": b"caf\xe9 \x80"}), charset="windows-1252") == ["café €"]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("line", [1, 3, 5000])
@pytest.mark.parametrize("first", [b"first", b"x" * 1023], ids=["short", "ending a block"])
def test_a_bad_byte_names_its_file_and_line(tmp_path, first, end, line):
    before = [first, *[b"good"] * 5000][: line - 1]
    write(tmp_path, {"a": end.join([*before, b"caf\xe9", b"last"])})
    with pytest.raises(JobExecutionError, match=rf"/a, line {line}: .* not UTF-8.*0xe9.*charset"):
        lines_of(tmp_path)


def test_a_file_cut_inside_a_character_is_refused(tmp_path):
    with pytest.raises(JobExecutionError, match=r"/a, line 2: the text is not UTF-8"):
        lines_of(write(tmp_path, {"a": "a\n€".encode()[:-1]}))


def test_a_line_at_the_limit_is_read_and_a_longer_one_refused(tmp_path):
    write(tmp_path, {"fits": f"a\n{'x' * LINE_LIMIT}\r\nb", "long": f"a\n{'x' * LINE_LIMIT}x\nb"})
    assert list(map(len, lines_of(tmp_path / "fits"))) == [1, LINE_LIMIT, 1]
    with pytest.raises(JobExecutionError, match=r"/long, line 2: .*limit of 16,777,216"):
        lines_of(tmp_path / "long")


@pytest.mark.parametrize("parallelism", [1, 3])
def test_a_folder_is_read_at_any_depth_but_for_hidden_names(tmp_path, parallelism):
    shown = ["a", "b/c", "b/d/e f%20ü.txt", "z"]
    hidden = [".a", "_SUCCESS", "_tmp/a", "b/.git/a"]
    write(tmp_path, {**{name: name for name in shown + hidden}, "empty": ""})
    assert sorted(lines_of(tmp_path, parallelism=parallelism)) == shown


def test_files_are_read_in_the_order_given_then_by_name_and_only_once(tmp_path):
    write(tmp_path, {name: name for name in ["z", "in/b", "in/a", ".named"]})
    paths = [tmp_path / name for name in ["z", "in", "in/a", ".named"]]
    assert lines_of(*paths) == ["z", "in/a", "in/b", ".named"]


def test_a_path_may_be_relative_or_a_uri(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a b": "x"}))
    assert lines_of("a b") == lines_of((tmp_path / "a b").as_uri()) == ["x"]


def test_a_folder_with_no_files_warns(tmp_path, diagnostics):
    assert lines_of(write(tmp_path, {".hidden": "x"})) == []
    assert f"{tmp_path} has no files" in diagnostics.text


@pytest.mark.parametrize(("name", "library"), [("a.gz", gzip), ("a.BZ2", bz2), ("a.xz", lzma)])
def test_compressed_files_are_unpacked_and_damage_is_named(tmp_path, name, library):
    data = library.compress("\n".join(numbered("a")).encode())
    assert lines_of(write(tmp_path, {name: data})) == numbered("a")
    for damaged in data[:-20], b"plain text":
        with pytest.raises(JobExecutionError, match=f"{name} cannot be unpacked"):
            lines_of(write(tmp_path, {name: damaged}))


@pytest.mark.parametrize(
    ("name", "make", "error", "message"),
    [
        ("absent", None, InvalidJobError, "absent does not exist$"),
        ("*.txt", None, InvalidJobError, "does not exist. Patterns are not expanded"),
        ("a.zip", lambda path: path.touch(), UnsupportedError, "a.zip cannot be read: unpack"),
        ("a.tar.gz", lambda path: path.touch(), UnsupportedError, "a.tar.gz cannot be read"),
        ("pipe", os.mkfifo, UnsupportedError, "pipe is a pipe or a device"),
        ("loop", lambda path: path.symlink_to(path), InvalidJobError, "loop cannot be listed"),
    ],
)
def test_input_that_cannot_be_read_is_named_before_any_record(
    tmp_path, capfd, name, make, error, message
):
    write(tmp_path, {"good.txt": "a record"})
    if make:
        make(tmp_path / name)
    env = new_env()
    read(env, file_source(tmp_path / "good.txt", tmp_path / name).build()).print()
    with pytest.raises(error, match=message):
        env.execute()
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda folder: (folder / "b").unlink(missing_ok=True), "/b is gone"),
        (lambda folder: (folder / "a").write_text(""), "/a has been changed"),
        (lambda folder: (folder / "a").write_text("new\n" * 30_000), "/a has been changed"),
    ],
)
def test_a_file_that_changes_under_a_running_job_fails_it(tmp_path, meddle, message):
    write(tmp_path, {"a": "first\n" + "old\n" * 20_000, "b": "b"})
    lines = read(new_env(), file_source(tmp_path).build())
    with pytest.raises((JobExecutionError, RestoreError), match=message):
        collect(lines.filter(lambda line: line == "first" and meddle(tmp_path)))


# Event time


def counting_by_second(source, parallelism):
    """Each line is a timestamp, and each file is in order."""
    env = new_env({"pipeline.auto-watermark-interval": "1 ms"}, parallelism)
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    lines = env.from_source(source, strategy.with_timestamp_assigner(lambda t, _: int(t)), "times")
    ones = lines.map(lambda line: (int(line) // 1000, 1)).key_by(lambda pair: pair[0])
    windows = ones.window(TumblingEventTimeWindows.of(Time.seconds(1)))
    return windows.reduce(lambda a, b: (a[0], a[1] + b[1]))


def counts_by_second(source, parallelism=1):
    return sorted(collect(counting_by_second(source, parallelism)))


def times(*limits):
    return "".join(f"{time}\n" for time in range(*limits))


@pytest.mark.parametrize("parallelism", [1, 3])
def test_files_whose_times_overlap_or_run_backwards_have_no_late_records(tmp_path, parallelism):
    files = {"a": times(30_000, 60_000), "b": times(0, 60_000, 2), "c": times(0, 30_000), "d": ""}
    source = file_source(write(tmp_path, files)).build()
    assert counts_by_second(source, parallelism) == [(second, 1500) for second in range(60)]


def test_more_overlapping_files_than_are_kept_open_are_each_read_once(tmp_path):
    write(tmp_path, {f"{start:03}": times(start, 50_000, 100) for start in range(100)})
    source = file_source(tmp_path).build()
    assert counts_by_second(source) == [(second, 1000) for second in range(50)]


@pytest.mark.parametrize("parallelism", [1, 2])
def test_files_promised_to_be_in_time_order_lose_nothing(tmp_path, parallelism):
    write(tmp_path, {f"{part}": times(part * 9500, (part + 1) * 9500) for part in range(4)})
    source = file_source(tmp_path).in_time_order().build()
    assert counts_by_second(source, parallelism) == [(second, 1000) for second in range(38)]


class AfterEachRecord(WatermarkGenerator):
    def on_event(self, event, event_timestamp, output):
        output.emit_watermark(event_timestamp)


class CurrentWatermark(ProcessFunction):
    def process_element(self, value, ctx):
        yield int(value), ctx.timer_service().current_watermark()


@pytest.mark.parametrize("promised", [False, True])
def test_a_waiting_file_holds_the_watermark_unless_order_is_promised(tmp_path, promised):
    source = file_source(write(tmp_path, {"a": "10\n20\n", "b": "5\n"}))
    source = (source.in_time_order() if promised else source).build()
    strategy = WatermarkStrategy.for_generator(AfterEachRecord)
    strategy = strategy.with_timestamp_assigner(lambda line, _: int(line))
    seen = dict(collect(new_env().from_source(source, strategy, "t").process(CurrentWatermark())))
    assert seen[5] == (20 if promised else MIN_LONG_VALUE)


# Resuming


@pytest.mark.parametrize(("name", "pack"), [("a", bytes), ("a.gz", gzip.compress)])
def test_a_job_resumes_in_the_middle_of_a_file(tmp_path, name, pack):
    job = copying(tmp_path, {name: pack("\r\n".join(numbered("a")).encode())})
    assert 0 < len(job.fail()) < len(job.fail()) < 1500
    assert job.finish() == numbered("a")


def test_half_read_files_are_shared_out_anew_at_another_parallelism(tmp_path):
    job = copying(tmp_path, {name: "\n".join(numbered(name)) for name in "abcd"})
    assert 0 < len(job.fail(parallelism=3)) < len(job.fail(parallelism=1))
    expected = [line for name in "abcd" for line in numbered(name)]
    assert sorted(job.finish(parallelism=2)) == sorted(expected)


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda path: path.unlink(), "/a is gone.*--fresh"),
        (lambda path: os.truncate(path, 5000), "/a has been changed.*--fresh"),
        (lambda path: path.write_text("other\n" * 9000), "/a has been changed.*--fresh"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"a 700", b"a 70000")),
            "/a has been changed.*--fresh",
        ),
    ],
)
def test_a_half_read_file_that_changed_stops_the_resume_until_it_is_back(tmp_path, meddle, message):
    files = {"a": "\n".join(numbered("a"))}
    job = copying(tmp_path, files)
    before = job.fail()
    meddle(tmp_path / "input/a")
    with pytest.raises(RestoreError, match=message):
        job.finish()
    assert committed_lines(job.output) == before
    write(tmp_path / "input", files)
    assert job.finish() == numbered("a")


def test_an_empty_file_stands_in_for_an_unread_one_that_is_gone(tmp_path):
    job = copying(tmp_path, {"a": "\n".join(numbered("a")), "b": "b"})
    job.fail()
    (tmp_path / "input/b").unlink()
    with pytest.raises(RestoreError, match=r"/b is gone.*create an empty file"):
        job.finish()
    (tmp_path / "input/b").touch()
    assert job.finish() == numbered("a")


def test_a_finished_file_may_go_a_half_read_one_grow_and_a_new_one_is_reported(
    tmp_path, diagnostics
):
    job = copying(tmp_path, {"a": "a", "b": "\n".join(numbered("b"))})
    job.fail()
    (tmp_path / "input/a").unlink()
    write(tmp_path / "input", {"b": "\n".join(numbered("b", 1600)), "c": "c"})
    assert job.finish() == ["a", *numbered("b", 1600)]
    assert f"will not be read, such as {tmp_path}/input/c" in diagnostics.text


# Watching


@pytest.mark.parametrize("parallelism", [1, 3])
def test_windows_fire_as_files_arrive_though_some_readers_have_none(tmp_path, parallelism):
    source = file_source(tmp_path).monitor_continuously(Duration.of_millis(10)).build()
    with counting_by_second(source, parallelism).execute_and_collect() as counts:
        for second in range(4):
            write(tmp_path, {".draft": times(second * 1000 + 500, second * 1000 + 1500)})
            (tmp_path / ".draft").rename(tmp_path / str(second))
            assert next(counts) == (second, 1000 if second else 500)


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_watched_folder_gives_each_file_once_also_across_a_failure(tmp_path, parallelism):
    folder = write(tmp_path / "input", {"a": "\n".join(numbered("a"))})
    soon = Duration.of_millis(10)
    source = file_source(folder).monitor_continuously(soon, quiet_period=soon).build()
    job = Copying(tmp_path, lambda env: read(env, source).rebalance())
    job.fail()
    expected = [*numbered("a"), "while down"]
    write(folder, {"b": "while down"})
    client = job.env(parallelism).execute_async("copying")
    try:
        for name in "c", "0", "sub/d":
            wait_until(lambda: len(committed_lines(job.output)) >= len(expected))
            write(folder, {".draft": name, "sub/.keep": ""})
            (folder / ".draft").rename(folder / name)
            expected.append(name)
        wait_until(lambda: len(committed_lines(job.output)) >= len(expected))
    finally:
        client.cancel().result()
    assert sorted(committed_lines(job.output)) == sorted(expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: file_source(), ValueError, "needs the path"),
        (lambda: file_source(""), ValueError, "needs the path"),
        (lambda: file_source(["a"]), TypeError, "for_record_stream_format"),
        (lambda: file_source("a", stream_format="text"), TypeError, "text_line_format"),
        (lambda: StreamFormat.text_line_format("UTF-9"), ValueError, "no charset 'UTF-9'"),
        (
            lambda: file_source("a").monitor_continuously(Duration.of_millis(0)),
            ValueError,
            "positive interval",
        ),
    ],
)
def test_wrong_arguments_fail_where_the_job_is_built(call, error, message):
    with pytest.raises(error, match=message):
        call()

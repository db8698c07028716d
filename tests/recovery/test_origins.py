"""A failure's report says where its record came from, and calls no function again to find out."""

import asyncio
import gzip
import http.server
import re
import threading
from urllib.request import ProxyHandler, build_opener

import pytest

from headrace._engine.core import places
from headrace._engine.core.following import Followed
from headrace._engine.supervisor.origins import SplitIds
from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import Watermark, WatermarkGenerator
from headrace.datastream import (
    AsyncDataStream,
    AsyncFunction,
    KeyedProcessFunction,
    OutputTag,
    ProcessFunction,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat
from headrace.datastream.functions import ProcessJoinFunction
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import JobExecutionError
from headrace.table import DataTypes
from support.interrupted import Tripwire, file_source, read
from support.jobs import new_env
from support.native_input import packed_input
from support.tiers import native_chains

LINES, CULPRIT = 3000, 2501
TIERS = "off", "always"
ODD, LATE = OutputTag("odd"), OutputTag("late")
slow = pytest.mark.thorough


def check(number):
    return 1 // (number - CULPRIT)


def report(env):
    with pytest.raises(JobExecutionError) as caught:
        env.execute("origins")
    return str(caught.value)


def origin(env):
    text = report(env)
    assert "ZeroDivisionError" in text
    return found[1] if (found := re.search("^From: (.*)", text, re.MULTILINE)) else None


def env_on(tier, parallelism=1, **settings):
    return new_env({"execution.native-tier": tier, **settings}, parallelism)


@pytest.fixture
def folder(tmp_path):
    """Each line of the file `b` holds its own number. Those of `a` and `c` hold larger ones."""
    for name, first in ("a", 10_001), ("b", 1), ("c", 20_001):
        (tmp_path / name).write_text("".join(f"{first + n}\n" for n in range(LINES)))
    return tmp_path


class SortOut(ProcessFunction):
    def process_element(self, value, ctx):
        yield (ODD, value) if value % 2 else value


class Echo(AsyncFunction):
    def __init__(self, fails=False):
        self.fails = fails

    async def async_invoke(self, value):
        await asyncio.sleep(0.002 * (value % 3))
        return [check(value) if self.fails else value] * 2


class Later(KeyedProcessFunction):
    """Emits each record from a timer."""

    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(value)

    def on_timer(self, timestamp, ctx):
        yield timestamp


def timed(numbers, time=lambda n, _: n):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(0))
    return numbers.assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(time))


def near(numbers):
    return numbers.filter(lambda n: abs(n - CULPRIT) < 50)


def shuffled_thrice(numbers):
    for divisor in 7, 5:
        numbers = numbers.key_by(lambda n, d=divisor: n % d).map(lambda n: n).start_new_chain()
    return numbers.rebalance().map(lambda n: n).start_new_chain()


def joined(numbers):
    class Right(ProcessJoinFunction):
        def process_element(self, left, right, ctx):
            yield right

    left, right = (timed(numbers).key_by(lambda n: n) for _ in range(2))
    zero = Duration.of_millis(0)
    return left.interval_join(right).between(zero, zero).process(Right())


def with_misfits(numbers):
    """Some records are too large for native code, which leaves their calls to the interpreter."""
    large = numbers.map(lambda n: n << 70 if n % 50 == 1 else n)
    return large.map(lambda n: n >> 70 if n > 1 << 60 else n).key_by(lambda n: n % 3)


ROUTES = {
    "filter": lambda s: s.filter(lambda n: n % 3 == 2),
    "flat_map": lambda s: s.flat_map(lambda n: [-n] * (n % 4) + [n, n]),
    "union": lambda s: s.map(lambda n: -n).union(s.filter(lambda n: n % 2)),
    "side output": lambda s: s.process(SortOut()).get_side_output(ODD),
    "reduce": lambda s: s.key_by(lambda n: n % 7).reduce(lambda a, b: b),
    "shuffles": shuffled_thrice,
    "broadcast": lambda s: s.broadcast(),
    "custom partitioner": lambda s: s.partition_custom(lambda key, n: key % n, lambda n: n),
    "misfits": with_misfits,
    "ordered async": lambda s: AsyncDataStream.ordered_wait(near(s), Echo(), Time.minutes(5)),
    "unordered async": lambda s: AsyncDataStream.unordered_wait(near(s), Echo(), Time.minutes(5)),
    "failing async": lambda s: AsyncDataStream.ordered_wait(near(s), Echo(True), Time.minutes(5)),
}
IN_PARALLEL = "flat_map", "union", "shuffles", "broadcast", "misfits"


@pytest.mark.parametrize(
    ("route", "tier", "parallelism"),
    [
        *((route, "off", 1) for route in ROUTES),
        *(
            pytest.param(route, "always", 1, marks=[slow] * (route not in ("flat_map", "shuffles")))
            for route in ROUTES
        ),
        *(pytest.param(route, tier, 2, marks=slow) for route in IN_PARALLEL for tier in TIERS),
    ],
)
def test_the_line_is_named_behind(folder, route, tier, parallelism):
    env = env_on(tier, parallelism)
    ROUTES[route](env.read_text_file(folder).map(lambda line: int(line))).map(check)
    with native_chains() as chains:
        assert origin(env) == f"{folder}/b, line {CULPRIT}"
    if (tier, parallelism) == ("always", 1):
        assert any(each.calls > each.interpreted for c in chains for each in c.stages.values())


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=slow)])
def test_a_joined_pair_has_the_origin_of_the_record_that_completed_it(tier):
    env = env_on(tier)
    joined(env.from_collection(range(LINES))).map(check)
    assert origin(env) == f"the collection, item {CULPRIT}"


def test_input_that_batch_mode_sorts_keeps_its_origins():
    env = env_on("off", **{"execution.runtime-mode": "BATCH"})
    timed(env.from_collection(range(LINES)), lambda n, _: -n).key_by(lambda n: n % 3).map(check)
    assert origin(env) == f"the collection, item {CULPRIT}"


def test_records_that_are_alike_are_told_apart():
    env, seen = env_on("off"), []
    zeros = env.from_collection([0] * 9)
    zeros.map(lambda n: seen.append(n) or 1 // (len(seen) - 6)).start_new_chain()
    assert origin(env) == "the collection, item 5"


def test_a_key_selector_that_fails_ahead_of_a_shuffle():
    env = env_on("off", **{"pipeline.operator-chaining": False})
    env.from_collection(range(LINES)).key_by(check).map(str)
    assert origin(env) == f"the collection, item {CULPRIT}"


class FailsToClose(Echo):
    def close(self):
        check(CULPRIT)


def test_a_failure_behind_an_async_functions_last_result_names_no_origin():
    env = env_on("off")
    AsyncDataStream.ordered_wait(env.from_collection([2]), FailsToClose(), Time.minutes(5))
    assert origin(env) is None


def windows(numbers):
    tumbling = TumblingEventTimeWindows.of(Time.milliseconds(1))
    return numbers.key_by(lambda n: n % 2).window(tumbling)


class EachRecord(WatermarkGenerator):
    """A watermark generator, with which windows and timers fire in the middle of a mini-batch."""

    def on_event(self, event, timestamp, output):
        output.emit_watermark(Watermark(timestamp - 1))


def punctuated(numbers, time=lambda n, _: n):
    strategy = WatermarkStrategy.for_generator(EachRecord).with_timestamp_assigner(time)
    return numbers.assign_timestamps_and_watermarks(strategy)


WITHOUT_ORIGIN = {
    "timer": lambda s: timed(s).key_by(lambda n: n % 2).process(Later()),
    "timer within a mini-batch": lambda s: punctuated(s).key_by(lambda n: n % 2).process(Later()),
    "window": lambda s: windows(timed(s)).reduce(max),
    "window within a mini-batch": lambda s: (
        windows(punctuated(s)).side_output_late_data(LATE).reduce(max)
    ),
    "count window": lambda s: s.key_by(lambda n: n % 2).count_window(3, 1).reduce(min),
}


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=slow)])
@pytest.mark.parametrize("is_chained", [True, False])
@pytest.mark.parametrize("route", WITHOUT_ORIGIN)
def test_no_origin_is_named_behind(route, is_chained, tier):
    env = env_on(tier)
    checked = WITHOUT_ORIGIN[route](env.from_collection(range(2000, LINES))).map(check)
    if not is_chained:
        checked.start_new_chain()
    assert origin(env) is None


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=slow)])
def test_a_late_record_keeps_its_origin(tier):
    env = env_on(tier)
    numbers = punctuated(env.from_collection(range(LINES)), lambda n, _: n * (n != CULPRIT))
    windows(numbers).side_output_late_data(LATE).reduce(max).get_side_output(LATE).map(check)
    assert origin(env) == f"the collection, item {CULPRIT}"


def lines_with_gaps(header, line, *gaps):
    """Line `n` holds the number `n`, but for the gaps in the lines around the culprit."""
    lines = [header, *(line % n for n in range(2, 2 * LINES))]
    for distance, gap in enumerate(gaps, start=1):
        lines[CULPRIT - 1 - 4 * distance] = lines[CULPRIT - 1 + 4 * distance] = gap
    return b"\n".join([*lines, b""])


def csv_format():
    schema = CsvSchema.builder().add_number_column("n", DataTypes.INT()).add_string_column("note")
    return CsvReaderFormat.for_schema(schema.set_use_header().build())


def json_format():
    return JsonLinesFormat(Types.ROW_NAMED(["n"], [Types.INT()]))


FILES = {
    "a.txt": (lambda: None, lines_with_gaps(b"1", b"%d", b"\xff")),
    "a.txt.gz": (lambda: None, gzip.compress(lines_with_gaps(b"1", b"%d"))),
    "a.csv": (csv_format, lines_with_gaps(b"n,note", b"%d,a", b"", b"x,a")),
    "quoted.csv": (
        csv_format,
        lines_with_gaps(b"n,note", b"%d,a").replace(b"2498,a\n2499,a", b'2498,"a\nb"'),
    ),
    "a.jsonl": (json_format, lines_with_gaps(b"", b'{"n": %d}', b" ", b"{", b"null")),
}


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=slow)])
@pytest.mark.parametrize("name", FILES)
def test_lines_that_give_no_record_are_counted(tmp_path, name, tier):
    layout, content = FILES[name]
    (tmp_path / name).write_bytes(content)
    env = env_on(tier)
    records = read(env, file_source(tmp_path / name, stream_format=layout()).build())
    number = (lambda row: check(row[0])) if layout() else (lambda line: check(int(line)))
    records.skip_bad_records().map(number)
    with packed_input() as sizes:
        assert origin(env) == f"{tmp_path}/{name}, line {CULPRIT}"
    assert bool(sizes) == (tier == "always")


def test_a_hybrid_source_names_the_place_in_its_part(folder):
    env = env_on("off")
    first, second = (file_source(folder / name).build() for name in "ab")
    read(env, HybridSource.builder(first).add_source(second).build()).map(int).map(check)
    assert origin(env) == f"{folder}/b, line {CULPRIT}"


class Shelves(Source):
    def list_splits(self, parallelism):
        return ["upper", "lower"]

    def read(self, split, position):
        yield [1, CULPRIT if split == "lower" else 2, 3], None


def test_a_source_of_the_jobs_own_has_its_split_named():
    env = env_on("off")
    read(env, Shelves()).map(check).start_new_chain()
    assert origin(env) == "split 'lower'"


def test_a_number_that_does_not_fit_leaves_the_split():
    records = places.numbered("ab", [5, 1 << 40])
    assert [*map(places.split_and_number, places.origins_of(3, records))] == [(3, None)] * 2
    assert [*places.origins_of(1 << 23, records)] == [places.NO_ORIGIN] * 2


def test_only_the_latest_of_the_splits_that_a_source_forgets_keep_their_ids():
    ids, gone = SplitIds({"source": Shelves()}), Followed(None, is_last=True).position
    splits = [("kept", None, [], False), *((str(n), gone, [], False) for n in range(1, 20_000))]
    given = ids.of("source", splits)
    named = [ids.place_of(places.origins_of(given[n], [0])[0]) for n in ("kept", "1", "19999")]
    assert named == ["split 'kept'", None, "split '19999'"]


def test_a_watched_folder_names_the_line(folder):
    env = env_on("off")
    source = file_source(folder).monitor_continuously(Duration.of_millis(10)).build()
    read(env, source).map(int).map(check).start_new_chain()
    assert origin(env) == f"{folder}/b, line {CULPRIT}"


def test_records_that_a_checkpoint_held_keep_their_lines(tmp_path):
    """The file is read at once, so the checkpoint has all that is still to be processed."""
    (tmp_path / "a").write_bytes(
        b"".join(b"%d\n" % n if n % 5 else b"\xff\n" for n in range(1, 250))
    )
    settings = {
        "execution.checkpointing.dir": tmp_path / "checkpoints",
        "execution.checkpointing.interval": "20 ms",
        "restart-strategy.type": "none",
    }

    def run(after, last):
        env = env_on("off", **settings)
        lines = env.read_text_file(tmp_path / "a").skip_bad_records()
        lines.map(Tripwire(after)).map(lambda line: 1 // (int(line) - last))
        return report(env)

    assert re.search(rf"Record: '(\d+)'\nFrom: {tmp_path}/a, line \1\nThe last", run(3, 0))
    assert f"From: {tmp_path}/a, line 243\nThe last" in run(0, 243)


@pytest.mark.parametrize("tier", TIERS)
def test_a_failed_run_has_sent_each_request_once(tier):
    got = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(int(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"

        def charge(n):
            build_opener(ProxyHandler({})).open(url, data=str(n).encode()).close()
            return n

        env = env_on(tier)
        env.from_collection([1, 2, 3, CULPRIT]).map(charge).map(check).start_new_chain()
        try:
            assert origin(env) == "the collection, item 3"
        finally:
            server.shutdown()
    assert got == [1, 2, 3, CULPRIT]

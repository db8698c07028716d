"""Windows and joins that are edited while they hold records."""

import pytest

from headrace.savepoint import Savepoint
from support.backends import on
from support.deploys import Refused

TIMED = """
class Count(ProcessWindowFunction):
    def process(self, key, ctx, rows): yield key, ctx.window().start, len(list(rows))
timed = events.assign_timestamps_and_watermarks(
    after_each_record().with_timestamp_assigner(lambda r, _: r["t"])
).key_by(lambda r: r["k"])
"""
TENS = "TumblingEventTimeWindows.of(Time.milliseconds(10))"


def at(*times, key="a"):
    return [{"k": key, "t": time} for time in times]


def windows(assigner=TENS, options="", function="process(Count())"):
    return f"{TIMED}out(timed.window({assigner}){options}.{function}.uid('w'))"


@pytest.mark.parametrize(
    ("edited", "message"),
    [
        (
            windows(TENS.replace("10", "5")),
            r"TumblingEventTimeWindows\(10, 0\), and is now .*\(5, 0\)",
        ),
        (windows(TENS.replace("10)", "10), Time.milliseconds(2)")), r"is now .*\(10, 2\)"),
        (windows(TENS.replace("Event", "Processing")), "is now TumblingProcessingTimeWindows"),
        (
            windows("EventTimeSessionWindows.with_gap(Time.milliseconds(10))"),
            "is now EventTimeSession",
        ),
        (windows(function="reduce(lambda a, b: a)"), r"hold all records, and now hold a result of"),
        (windows(options=".evictor(CountEvictor.of(2))"), "now hold all records for an evictor"),
    ],
    ids=["size", "offset", "clock", "sessions", "function", "evictor"],
)
def test_a_window_of_another_meaning_is_refused_while_one_is_open(job, edited, message):
    job.run(windows(), at(1, 2, 3))
    with pytest.raises(Refused, match=f"{message}.*--drop-state w\\."):
        job.run(edited, at(4, 10))
    assert job.run(windows()) == ["('a', 0, 4)"]


def test_the_open_windows_can_be_dropped_or_kept(job):
    job.run(windows(), at(1, 2))
    fives, twenties = (windows(TENS.replace("10", size)) for size in ("5", "20"))
    assert job.run(fives, at(7, 10), keep=["w"]) == ["('a', 0, 2)", "('a', 5, 1)"]
    assert job.run(twenties, at(11, 20), drop=["w"]) == ["('a', 0, 1)"]


def test_a_size_may_change_while_no_window_is_open(job):
    text = windows().replace(").key_by(", ").filter(lambda r: r['k']).key_by(")
    job.run(text, at(1) + at(10, key=""))
    assert job.run(text.replace("(10)", "(5)"), at(11, 15)) == ["('a', 10, 1)"]


def test_the_size_of_a_count_window_cannot_change_under_its_counts(job):
    text = TIMED + "out(timed.count_window(2).reduce(lambda a, b: b))"
    job.run(text, at(1, 2))
    with pytest.raises(Refused, match=r"CountTumblingWindowAssigner\(2\), and is now"):
        job.run(text.replace("(2)", "(3)"), at(3))


PLAIN, TRIGGERED = "", ".trigger(EventTimeTrigger())"


@on("filesystem", "rocksdb")
@pytest.mark.parametrize(("first", "second"), [(PLAIN, TRIGGERED), (TRIGGERED, PLAIN)])
@pytest.mark.thorough
def test_a_window_may_gain_and_lose_its_trigger(job, backend, first, second):
    late = ".allowed_lateness(15)"
    assert job.run(windows(options=first + late), at(1, 2, 11) + at(12, key="b")) == ["('a', 0, 2)"]
    assert job.run(windows(options=second + late), at(3, 13)) == ["('a', 0, 3)"]
    assert job.run(windows(options=second + late), at(40, 4)) == ["('a', 10, 2)", "('b', 10, 1)"]


@pytest.mark.thorough
@pytest.mark.parametrize("tier", ["off", "always"])
def test_a_trigger_may_come_and_go_with_a_rescale(job, tier):
    settings, keys = {"execution.native-tier": tier}, "abcdefgh"
    for time, options, parallelism in [(1, PLAIN, 2), (2, TRIGGERED, 3), (3, PLAIN, 1)]:
        records = [record for key in keys for record in at(time, key=key)]
        job.run(windows(options=options), records, settings=settings, parallelism=parallelism)
    assert job.run(windows(), at(10)) == [str((key, 0, 3)) for key in keys]


def test_an_early_trigger_starts_to_fire_the_open_windows(job):
    job.run(windows(), at(1, 2))
    early = ".trigger(ContinuousEventTimeTrigger.of(Time.milliseconds(5)))"
    assert job.run(windows(options=early), at(3) + at(6, key="b")) == ["('a', 0, 3)"]
    with pytest.raises(Refused, match=r"'trigger/fire-time'.*no longer asks"):
        job.run(windows(), at(7, 10))
    assert job.run(windows(), drop=["w/trigger/fire-time"]) == ["('a', 0, 4)", "('b', 0, 1)"]


@pytest.mark.parametrize("lateness", [0, 100])
def test_under_another_lateness_each_window_fires_once_and_is_removed(job, lateness):
    job.run(windows(options=f"{TRIGGERED}.allowed_lateness(15)"), at(1, 11))
    text = windows(options=f"{TRIGGERED}.allowed_lateness({lateness})")
    assert job.run(text, at(500)) == ["('a', 10, 1)"]
    entries = Savepoint(job.folder / "checkpoints/job").entries("w")
    assert {entry.window.start for entry in entries} == {500}


AGGREGATE = """
class Mean(AggregateFunction):
    def create_accumulator(self): return {}
    def add(self, r, a): return {}
    def get_result(self, a): return a
    def merge(self, a, b): return a
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("0, 0", "a[0] + 1, 0"), ("0, 0, 0", "a[0] + 1, 0, 0")),
        (("0", "a + 1"), ("0, 0", "a[0] + 1, 0")),
        (
            ("dict(n=0)", "dict(n=a['n'] + 1)"),
            ("dict(count=0)", "dict(count=a.get('count', 0) + 1)"),
        ),
        (("0, ''", "a[0] + 1, ''"), ("'', 0", "'', a[1] + 1")),
    ],
    ids=["longer", "no longer a number", "other names", "other order"],
)
@pytest.mark.thorough
def test_an_accumulator_of_another_layout_is_refused(job, old, new):
    text = windows(function="aggregate(Mean())")
    job.run(AGGREGATE.format(*old) + text, at(1))
    with pytest.raises(Refused, match=r"another layout.*migrate_state\('window-contents'"):
        job.run(AGGREGATE.format(*new) + text, at(2))


def test_an_accumulator_may_grow_and_may_be_migrated(job):
    text = windows(function="aggregate(Mean())")
    job.run(AGGREGATE.format("()", "*a, r['t']") + text, at(1, 2))
    job.run(AGGREGATE.format("tuple()", "*a, r['t']") + text, at(3))
    text = text.replace(".uid(", ".migrate_state('window-contents', sum).uid(")
    assert job.run(AGGREGATE.format("0", "a + r['t']") + text, at(4, 10)) == ["10"]


JOIN = """
class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx): yield left["t"], right["t"]
def side(name):
    source = env.from_source(topic(), after_each_record().with_timestamp_assigner(lambda r, _: r["t"]), name)
    return source.key_by(lambda r: r["k"])
left, right = side("left"), side("right")
out(left.interval_join(right).between(Time.milliseconds(1), Time.seconds(1)).process(Pairs()))
"""  # noqa: E501


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("seconds(1))", "seconds(2))"), "its interval was from 1 ms to 1000 ms"),
        (("left.interval_join(right)", "right.interval_join(left)"), "have changed places"),
    ],
)
def test_a_join_whose_records_would_mean_something_else_is_refused(job, edit, message):
    job.run(JOIN, at(1))
    with pytest.raises(Refused, match=message):
        job.run(JOIN.replace(*edit), at(2))
    assert job.run(JOIN) == ["(1, 2)"]


@pytest.mark.thorough
def test_a_long_window_in_rocksdb_is_laid_out_anew_part_by_part(job):
    rocksdb = {"state.backend.type": "rocksdb"}
    records = [{"k": "a", "t": 1, "text": f"{n:0>2000}"} for n in range(600)]
    job.run(windows(), records, settings=rocksdb)
    job.run(windows(options=TRIGGERED), at(2), settings=rocksdb)
    assert job.run(windows(), at(10), settings=rocksdb) == ["('a', 0, 601)"]

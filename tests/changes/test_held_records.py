"""Edits to how records are keyed, ranked, joined or put in windows, while the state holds some."""

import pytest

from support.backends import on
from support.deploys import Refused

JOB = """
from datetime import timedelta
from headrace.cep import CEP, Pattern
from headrace.common import Duration
times = after_each_record().with_timestamp_assigner(lambda r, _: r["t"])
timed = events.assign_timestamps_and_watermarks(times)
rows = timed.map(lambda r: (r["k"], r["n"], r["kind"]))
KEY = lambda p: p[0]
keyed = rows.key_by(KEY)
views, buys = rows.filter(lambda p: p[2] == "view"), rows.filter(lambda p: p[2] == "buy")
TENS, SPAN = TumblingEventTimeWindows.of(Time.seconds(10)), Time.seconds(5)
class All(ProcessWindowFunction):
    def process(self, key, ctx, records): yield key, sum(p[1] for p in records)
class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx): yield left[1], right[1]
class Count(KeyedProcessFunction):
    def open(self, c): self.n = c.get_state(ValueStateDescriptor("n", ANY))
    def process_element(self, r, ctx):
        self.n.update((self.n.value() or 0) + 1)
        yield self.n.value()
"""
FIRST = [
    {"k": "a", "n": 10, "kind": "view", "t": 1000},
    {"k": "B", "n": 5, "kind": "view", "t": 1100},
]
SECOND = [
    {"k": "a", "n": 4, "kind": "buy", "t": 1500},
    {"k": "z", "n": 0, "kind": "end", "t": 99000},
]
JOINS = {
    "window join": (
        "LEFT.join(RIGHT).where(KEY).equal_to(KEY).window(TENS).apply(lambda a, b: (a[1], b[1]))"
    ),
    "interval join": (
        "LEFT.key_by(KEY).interval_join(RIGHT.key_by(KEY)).between(Time.seconds(-5), SPAN)"
        ".process(Pairs())"
    ),
    "temporal join": (
        "RIGHT.key_by(KEY).temporal_join(LEFT.key_by(KEY)).map(lambda p: (p[1][1], p[0][1]))"
    ),
}
HOLDERS = {
    **{
        name: text.replace("LEFT", "views").replace("RIGHT", "buys") for name, text in JOINS.items()
    },
    "sum": "keyed.sum(1)",
    "window": "keyed.window(TENS).process(All())",
    "evictor": "keyed.window(TENS).evictor(CountEvictor.of(5)).process(All())",
    "top": "keyed.top_n(2, lambda p: p[1])",
    "window top": "keyed.window(TENS).top_n(2, lambda p: p[1])",
    "last": "keyed.deduplicate(Duration.of_seconds(5), keep='last')",
    "pattern": (
        "CEP.pattern(keyed, Pattern.begin('one').followed_by('two')).select(lambda m: m['one'])"
    ),
}


def job_of(stream):
    return f"{JOB}out({stream})"


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_the_sides_of_a_join_cannot_change_places_although_they_share_a_source(job, join):
    text = job_of(join.replace("LEFT", "views").replace("RIGHT", "buys"))
    job.run(text, FIRST)
    with pytest.raises(Refused, match="have changed places"):
        job.run(job_of(join.replace("LEFT", "buys").replace("RIGHT", "views")), SECOND)
    assert job.run(text.replace("out(", "views = views.map(tuple)\nout(")) == ["(10, 4)"]


def test_a_flag_that_has_stayed_in_the_command_drops_a_join_whose_sides_changed_places(job):
    join = JOINS["interval join"] + ".uid('join')"
    job.run(job_of(join.replace("LEFT", "views").replace("RIGHT", "buys")), FIRST, drop=["join"])
    swapped = job_of(join.replace("LEFT", "buys").replace("RIGHT", "views"))
    assert job.run(swapped, SECOND, drop=["join"]) == []


@pytest.mark.thorough
@on("filesystem", "rocksdb")
@pytest.mark.parametrize("stream", HOLDERS.values(), ids=HOLDERS)
def test_a_selector_that_gives_only_some_held_records_another_key_is_refused(job, stream):
    text = job_of(stream)
    job.run(text, [*FIRST, {**FIRST[0], "t": 1200}])
    with pytest.raises(Refused, match="under the key 'B', and would now have the key 'b'"):
        job.run(text.replace("p: p[0]\n", "p: p[0].lower()\n"), SECOND)
    assert job.run(text.replace("p: p[0]\n", "p: str(p[0])\n"))


def test_a_new_step_does_not_hide_a_changed_selector(job):
    job.run(job_of("rows.key_by(KEY).sum(1)"), FIRST)
    with pytest.raises(Refused, match="would now have the key 'view'"):
        job.run(job_of("rows.filter(bool).key_by(lambda p: p[2]).sum(1)"), SECOND)


def test_a_step_may_take_over_a_part_of_the_selector(job):
    window = ".window(TENS).process(All())"
    job.run(job_of("rows.key_by(lambda p: p[0].lower())" + window), FIRST)
    moved = job_of("rows.map(lambda p: (p[0].lower(), *p[1:])).key_by(KEY)" + window)
    assert job.run(moved, SECOND) == ["('a', 14)", "('b', 5)"]


@pytest.mark.parametrize("name", ["top", "window top"])
def test_a_ranking_by_something_else_is_refused(job, name):
    text = job_of(HOLDERS[name])
    job.run(text, FIRST)
    with pytest.raises(Refused, match=r"with the rank (10|5), and would now have the rank -"):
        job.run(text.replace("p: p[1])", "p: -p[1])"), SECOND)
    same = text.replace("p: p[1])", "p: float(p[1]))")
    assert "[('a', 10, 'view'), ('a', 4, 'buy')]" in job.run(same)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (HOLDERS["window join"], HOLDERS["window"], "is a join"),
        (HOLDERS["window top"], "keyed.window(TENS).aggregate(Collect())", r"is a top_n\(\)"),
    ],
    ids=["join", "top"],
)
def test_a_window_does_not_take_the_contents_of_another_sort_of_window(job, old, new, message):
    collect = """
class Collect(AggregateFunction):
    def create_accumulator(self): return []
    def add(self, value, held): return [*held, value]
    def get_result(self, held): return held
    def merge(self, a, b): return a + b"""
    job.run(job_of(old + ".uid('w')"), FIRST)
    with pytest.raises(Refused, match=message):
        job.run(collect + job_of(new + ".uid('w')"), SECOND)


OWN_WINDOWS = """
class Own(WindowAssigner):
    def assign_windows(self, record, t, context): return [TimeWindow(BOUNDS)]
    def get_default_trigger(self, env): return EventTimeTrigger()
    def is_event_time(self): return True"""


def test_the_jobs_own_assigner_cannot_move_the_bounds_of_open_windows(job):
    text = OWN_WINDOWS.replace("BOUNDS", "t // 5000 * 5000, t // 5000 * 5000 + 5000")
    text += job_of("keyed.window(Own()).process(All())")
    job.run(text, FIRST)
    with pytest.raises(Refused, match="its assigner now makes"):
        job.run(text.replace("5000", "8000"), SECOND)
    assert job.run(text.replace("t // 5000 * 5000", "t - t % 5000")) == ["('B', 5)", "('a', 14)"]


def test_windows_around_each_record_are_no_change(job):
    text = OWN_WINDOWS.replace("BOUNDS", "t - 1000, t + 4000")
    text += job_of("keyed.window(Own()).process(All())")
    job.run(text, FIRST)
    edited = text.replace("yield key, sum", "yield sum")
    assert job.run(edited, SECOND) == ["10", "4", "5"]


def test_calendar_windows_cannot_change_their_zone_while_one_is_open(job):
    text = job_of("keyed.window(CalendarEventTimeWindows.days('Europe/Berlin')).process(All())")
    job.run(text, FIRST)
    with pytest.raises(Refused, match=r"its assigner was .*Berlin.*Tokyo"):
        job.run(text.replace("Europe/Berlin", "Asia/Tokyo"), SECOND)


@pytest.mark.parametrize(
    ("stream", "old", "new", "message"),
    [
        ("timed", "p['k']", "p['kind']", "from the field 'k', but the job now takes 'kind'"),
        ("rows", "p[0]", "p[2]", "from the field 0, but the job now takes 2"),
        ("rows", "(p[0], 'eu')", "('eu', p[0])", "is part 0 of the saved keys"),
    ],
)
def test_a_key_from_another_field_of_the_same_type_is_refused(job, stream, old, new, message):
    def keyed_by(key):
        return job_of(f"{stream}.key_by(lambda p: {key}).process(Count())")

    job.run(keyed_by(old), FIRST)
    with pytest.raises(Refused, match=message):
        job.run(keyed_by(new), SECOND)
    assert job.run(keyed_by(f"{old} or None")) == ["1", "2"]


def test_the_key_field_is_still_awaited_after_a_run_that_had_no_record(job):
    job.run(job_of("timed.key_by(lambda r: r['k']).process(Count())"), FIRST)
    edited = job_of(
        "timed.filter(lambda r: r['n'] < 5).key_by(lambda r: r['kind']).process(Count())"
    )
    assert job.run(edited) == []
    with pytest.raises(Refused, match="from the field 'k'"):
        job.run(edited, SECOND)


def test_a_key_may_follow_its_field_to_another_position(job):
    job.run(job_of("rows.key_by(KEY).process(Count())"), FIRST)
    moved = job_of("rows.map(lambda p: p[::-1]).key_by(lambda p: p[2]).process(Count())")
    assert job.run(moved, SECOND) == ["1", "2"]


COUNTING = JOB + "out(events.STEP.key_by(lambda r: r['k']).process(Count()))"


def test_a_filter_cannot_change_the_type_of_keys(job):
    job.run(COUNTING.replace(".STEP", ""), FIRST)
    assert job.run(
        COUNTING.replace("STEP", "filter(bool)"), [{"k": 1, "n": 0, "kind": "", "t": 0}]
    ) == ["1"]


def test_a_rare_type_among_many_saved_keys_is_no_change(job):
    many = [{"k": str(number), "n": 0, "kind": "", "t": 0} for number in range(3000)]
    job.run(COUNTING.replace(".STEP", ""), [*many, {"k": 7, "n": 0, "kind": "", "t": 0}])
    assert job.run(
        COUNTING.replace("STEP", "map(dict)"), [{"k": 7, "n": 0, "kind": "", "t": 0}]
    ) == ["2"]

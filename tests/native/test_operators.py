"""Each kind of stage against the interpreter, with side exits among the native calls."""

import time
from collections import namedtuple
from dataclasses import dataclass, field

import pytest

from headrace.common import Duration, Row, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    CoMapFunction,
    KeyedProcessFunction,
    OutputTag,
    ProcessFunction,
    ProcessWindowFunction,
    WindowFunction,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import (
    AggregatingStateDescriptor,
    ListStateDescriptor,
    ReducingStateDescriptor,
    ValueStateDescriptor,
)
from headrace.datastream.window import (
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    SlidingProcessingTimeWindows,
    TumblingEventTimeWindows,
)
from support.native_events import ANY, KEYS, assert_mostly_native, events, timed, with_side_exit
from support.tiers import on_both_tiers, run_on, wholly_native
from support.typed_tables import use_small_slices

LATE = OutputTag("late")


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_reduce(key):
    def build(env):
        keyed = env.from_collection(events(1, key=key)).key_by(lambda event: event[0])
        return keyed.reduce(lambda a, b: (a[0], a[1] + with_side_exit(b[1]), max(a[2], b[2])))

    assert_mostly_native(on_both_tiers(build), "Reduce")


@pytest.mark.parametrize("how", ["sum", "min", "max", "min_by", "max_by"])
@pytest.mark.parametrize(
    "make", [tuple, list, lambda e: Row(*e), lambda e: Row(k=e[0], n=e[1], t=e[2])]
)
def test_field_reductions(how, make):
    records = [make(event) for event in events(2, 200)]
    wholly_native(lambda env: getattr(env.from_collection(records).key_by(lambda e: e[0]), how)(1))


def test_tables_grow_and_their_strings_move():
    records = [(f"key number {n % 7000}", "x" * (n % 50)) for n in range(30_000)]

    def build(env):
        keyed = env.from_collection(records).key_by(lambda pair: pair[0])
        return keyed.reduce(lambda a, b: (a[0], a[1][-40:] + b[1])).filter(
            lambda p: len(p[1]) == 63
        )

    assert not wholly_native(build).side_exits


@pytest.mark.parametrize("odd", [2**70, 1.5, "text"])
def test_state_that_stops_fitting_goes_back_to_the_interpreter(odd):
    records = [(n % 5, n) for n in range(600)]
    records[400] = 1, odd

    def build(env):
        keyed = env.from_collection(records).key_by(lambda pair: pair[0])
        return keyed.reduce(lambda a, b: b if b[1] == odd else (a[0], a[1], b[1])[:2])

    run = on_both_tiers(build)
    assert "new type" in run.stages[0].deoptimised or "64 bits" in run.stages[0].deoptimised


@pytest.mark.parametrize("twin", [1.0, True])
def test_a_key_of_another_type_finds_the_state_of_its_equal(twin):
    records = [(n % 3, 1) for n in range(400)] + [(twin, 1), (1, 1)] * 5
    run = on_both_tiers(
        lambda env: env.from_collection(records).key_by(lambda pair: pair[0]).sum(1)
    )
    assert run.records[-1][0] == "tuple(1, 143)"


@dataclass
class Profile:
    visits: int = 0
    recent: list = field(default_factory=list)
    note: str | None = None


class Mean(AggregateFunction):
    def create_accumulator(self):
        return {"n": 0, "total": 0}

    def add(self, value, totals):
        totals["n"] += 1
        totals["total"] += with_side_exit(value[1]) / 3
        return totals

    def merge(self, a, b):
        return {"n": a["n"] + b["n"], "total": a["total"] + b["total"]}

    def get_result(self, totals):
        return totals["n"], totals["total"] / totals["n"]


class EveryKindOfState(KeyedProcessFunction):
    def open(self, context):
        self.profile = context.get_state(ValueStateDescriptor("profile", ANY))
        self.due = context.get_state(ValueStateDescriptor("due", ANY))
        self.highest = context.get_reducing_state(ReducingStateDescriptor("highest", max, ANY))
        self.mean = context.get_aggregating_state(AggregatingStateDescriptor("mean", Mean(), ANY))
        self.seen = context.get_list_state(ListStateDescriptor("seen", ANY))

    def process_element(self, event, ctx):
        profile = self.profile.value()
        if profile is None:
            profile = Profile()
        profile.visits += 1
        profile.recent = [each for each in profile.recent if each > event[2] - 300] + [event[2]]
        profile.note = f"é{event[1]}" if event[1] % 2 else None
        self.profile.update(profile)
        self.highest.add(event[1])
        self.seen.add(str(event[1]))
        if (due := self.due.value()) is not None:
            ctx.timer_service().delete_event_time_timer(due)
        self.due.update(ctx.timestamp() // 100 * 100 + 200)
        ctx.timer_service().register_event_time_timer(self.due.value())
        self.mean.add(event)
        yield ctx.get_current_key(), profile, ctx.timer_service().current_watermark()

    def on_timer(self, timestamp, ctx):
        seen = list(self.seen.get())
        yield (
            ctx.get_current_key(),
            self.highest.get(),
            self.mean.get(),
            seen,
            with_side_exit(len(seen) + 10),
        )
        self.seen.update(seen[-1:])
        for state in (self.due, self.highest, self.mean):
            state.clear()
        if timestamp % 300 == 0:
            self.profile.clear()
            ctx.timer_service().register_event_time_timer(timestamp + 1)


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_states_and_timers(key):
    def build(env):
        return timed(env, events(3, key=key)).key_by(lambda e: e[0]).process(EveryKindOfState())

    assert_mostly_native(on_both_tiers(build), "KeyedProcess")


class CountsInPlace(KeyedProcessFunction):
    def open(self, context):
        self.counts = context.get_state(ValueStateDescriptor("counts", ANY))

    def process_element(self, event, ctx):
        if self.counts.value() is None:
            self.counts.update({"low": 0, "high": 0})
        self.counts.value()["low" if event[1] < 30 else "high"] += 1
        yield self.counts.value()


def test_a_fetched_value_that_is_changed_stays_changed_as_on_the_heap():
    on_both_tiers(
        lambda env: (
            env.from_collection(events(4, 100)).key_by(lambda e: e[0]).process(CountsInPlace())
        )
    )


class Bounds(ProcessWindowFunction):
    def process(self, key, context, elements):
        window = context.window()
        yield key, window.start, window.end, context.current_watermark(), list(elements)


class Counted(WindowFunction):
    def apply(self, key, window, inputs):
        yield key, window.max_timestamp(), with_side_exit(len(inputs) + 10)


class RemembersWindows(ProcessWindowFunction):
    def process(self, key, context, elements):
        count = context.global_state().get_state(ValueStateDescriptor("windows", ANY))
        count.update((count.value() or 0) + 1)
        yield key, count.value(), list(elements)


WINDOWS = {
    "tumbling": TumblingEventTimeWindows.of(Time.milliseconds(250), Time.milliseconds(-30)),
    "sliding": SlidingEventTimeWindows.of(Time.milliseconds(250), Time.milliseconds(100)),
    "with gaps": SlidingEventTimeWindows.of(Time.milliseconds(70), Time.milliseconds(100)),
    "sessions": EventTimeSessionWindows.with_gap(Time.milliseconds(45)),
}
FUNCTIONS = {
    "reduce": lambda w: w.reduce(lambda a, b: (a[0], a[1] - with_side_exit(b[1]) + a[1] % 3, b[2])),
    "aggregate": lambda w: w.aggregate(Mean(), Bounds()),
    "interpreted function": lambda w: w.aggregate(Mean(), RemembersWindows()),
    "all records": lambda w: w.apply(Counted()),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("windows", WINDOWS.values(), ids=WINDOWS)
def test_windows(windows, function):
    def build(env):
        return function(
            timed(env, events(5, key=KEYS["str"])).key_by(lambda e: e[0]).window(windows)
        )

    run = on_both_tiers(build)
    stage = [each for each in run.stages if each.has_state][-1]
    assert run.error is None
    assert not stage.deoptimised
    assert stage.interpreted < stage.calls / 5


@pytest.mark.parametrize("keys", [2, 200])
def test_records_reach_all_their_sliding_windows_while_the_table_moves(monkeypatch, keys):
    use_small_slices(monkeypatch)
    windows = SlidingEventTimeWindows.of(Time.milliseconds(650), Time.milliseconds(50))

    def build(env):
        keyed = timed(env, events(8, keys=keys, key=KEYS["str"])).key_by(lambda e: e[0])
        return FUNCTIONS["reduce"](keyed.window(windows))

    assert_mostly_native(on_both_tiers(build), "SlidingEventTimeWindows")


@pytest.mark.parametrize("lateness", [0, 60])
@pytest.mark.parametrize("windows", WINDOWS.values(), ids=WINDOWS)
def test_late_records(windows, lateness):
    def windowed(env):
        keyed = timed(env, events(6)).key_by(lambda event: event[0])
        return (
            keyed.window(windows)
            .allowed_lateness(lateness)
            .side_output_late_data(LATE)
            .aggregate(Mean(), Bounds())
        )

    assert on_both_tiers(windowed).records
    assert on_both_tiers(lambda env: windowed(env).get_side_output(LATE)).records


class Resting(Source):
    """Ends a while after its last record, since the end of input drops processing-time timers."""

    def __init__(self, records):
        self.records = records

    def read(self, split, position):
        for start in range(0, len(self.records), 25):
            yield self.records[start : start + 25], None
        for _ in range(3):
            time.sleep(0.05)
            yield [], None


def test_processing_time_windows_count_each_record_in_each_of_its_windows():
    class Count(ProcessWindowFunction):
        def process(self, key, context, elements):
            yield sum(totals[0] for totals in elements)

    def build(env):
        windows = SlidingProcessingTimeWindows.of(Time.milliseconds(40), Time.milliseconds(20))
        stream = env.from_source(
            Resting(events(7, 600)), WatermarkStrategy.no_watermarks(), "events"
        )
        return stream.key_by(lambda e: e[0]).window(windows).aggregate(Mean(), Count())

    run = run_on("always", build)
    assert sum(int(count) for count, _ in run.records) == 1200
    assert_mostly_native(run, "SlidingProcessingTimeWindows")


def test_processing_time_timers_fire():
    class Soon(KeyedProcessFunction):
        def process_element(self, event, ctx):
            timers = ctx.timer_service()
            timers.register_processing_time_timer(timers.current_processing_time() + 5)

        def on_timer(self, timestamp, ctx):
            yield ctx.get_current_key()

    def build(env):
        source = Resting([(n, 0, 0) for n in range(50)])
        stream = env.from_source(source, WatermarkStrategy.no_watermarks(), "events")
        return stream.key_by(lambda e: e[0]).process(Soon())

    run = run_on("always", build)
    assert sorted(int(key) for key, _ in run.records) == list(range(50))
    assert run.native_calls >= 49


class Routes(ProcessFunction):
    def process_element(self, event, ctx):
        if event[1] % 3:
            yield LATE, event[1]
        yield (OutputTag("unread"), 1) if event[1] == 0 else event


def test_side_outputs():
    on_both_tiers(lambda env: env.from_collection(events(8, 200)).process(Routes()))
    wholly_native(
        lambda env: env.from_collection(events(8, 200)).process(Routes()).get_side_output(LATE)
    )


def test_two_inputs():
    class Either(CoMapFunction):
        def map1(self, number):
            return number * 2 if number % 5 else None

        def map2(self, text):
            return text.upper()

    def build(env):
        return (
            env.from_collection(range(100))
            .connect(env.from_collection(["a", "é"] * 50))
            .map(Either())
        )

    native = run_on("always", build)
    assert sorted(native.records) == sorted(run_on("off", build).records)
    assert native.native_calls > 150


Pair = namedtuple("Pair", "name amount")


@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (lambda n: n * 2**27, Types.INT()),
        (lambda n: n / 7, Types.FLOAT()),
        (lambda n: n > 3, Types.LONG()),
        (lambda n: [n, n / 2], Types.TUPLE([Types.DOUBLE(), Types.DOUBLE()])),
        (lambda n: (n, None, 2), Types.LIST(Types.SHORT())),
        (lambda n: Pair(str(n), n), Types.ROW_NAMED(["a", "b"], [Types.STRING(), Types.DOUBLE()])),
        (lambda n: {"b": n, "a": "x"}, Types.ROW_NAMED(["a", "b"], [Types.STRING(), Types.INT()])),
        (lambda n: Row(b=n, a="x"), Types.ROW_NAMED(["a", "b"], [Types.STRING(), Types.INT()])),
        (lambda n: n if n > 5 else str(n), Types.STRING()),
    ],
)
def test_declared_types(function, declared):
    on_both_tiers(lambda env: env.from_collection(range(20)).map(function, declared))


def test_watermarks_follow_native_timestamps():
    def build(env):
        strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(1))
        stream = env.from_collection(events(9)).assign_timestamps_and_watermarks(
            strategy.with_timestamp_assigner(lambda event, _: event[2] + 0.5)
        )
        return stream.key_by(lambda e: e[0]).window(WINDOWS["tumbling"]).aggregate(Mean())

    run = wholly_native(build, {"pipeline.auto-watermark-interval": "1 ms"})
    assert run.chains[-1].head.routes[0].target.operator.watermark > 0


def test_one_record_may_become_more_than_any_buffer_holds():
    def build(env):
        many = env.from_collection([3, 200_000, 5]).flat_map(lambda n: (str(i) for i in range(n)))
        return many.filter(lambda text: text.endswith("999") or len(text) == 1)

    wholly_native(build)


def test_two_parts_of_a_record_that_are_one_list_stay_one():
    def lengths(pair):
        pair[0].append(0)
        return len(pair[0]), len(pair[1])

    pairs = [(each := [n], each if n % 9 == 0 else [n]) for n in range(200)]
    run = on_both_tiers(lambda env: env.from_collection(pairs).map(lengths))
    assert {record for record, _ in run.records} == {"tuple(2, 2)", "tuple(2, 1)"}
    assert run.native_calls > 100

"""Slips that would give wrong output in silence. Each is an error that says what to write."""

import functools
from collections import namedtuple
from datetime import UTC, datetime

import pytest

from headrace.common import Duration, Row, Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import (
    AsyncDataStream,
    AsyncFunction,
    CoFlatMapFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    ProcessFunction,
    ProcessWindowFunction,
    SinkFunction,
    SourceFunction,
)
from headrace.datastream.connectors.base import Sink, SinkWriter
from headrace.datastream.connectors.datagen import DataGeneratorSource
from headrace.datastream.functions import CoGroupFunction, FlatJoinFunction, ProcessJoinFunction
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import JobExecutionError
from support.jobs import collect, new_env
from support.tiers import on_both_tiers, run_on, wholly_native

NEW_YEAR = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
TAG = OutputTag("odd", Types.INT())
MINUTES = TumblingEventTimeWindows.of(Time.minutes(1))
Alert = namedtuple("Alert", "low high")


def numbers(env=None):
    return (env or new_env()).from_collection([1, 2, 3])


def timed(env, time_of=lambda n, _: n, strategy=None):
    strategy = strategy or WatermarkStrategy.for_monotonous_timestamps()
    return numbers(env).assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(time_of))


def one_key(stream):
    return stream.key_by(lambda _: 0)


def having(interface, **methods):
    return type("Mine", (interface,), methods)()


async def allowed(*_):
    return False


async def async_results(*_):
    yield 1


def several(*_):
    yield 1


class Allowed:
    async def __call__(self, value):
        return False


ASYNC_USES = {
    "filter": lambda: numbers().filter(allowed),
    "map": lambda: numbers().map(allowed),
    "flat_map": lambda: numbers().flat_map(async_results),
    "key_by": lambda: numbers().key_by(allowed),
    "reduce": lambda: one_key(numbers()).reduce(allowed),
    "partial": lambda: numbers().filter(functools.partial(allowed, 1)),
    "callable object": lambda: numbers().filter(Allowed()),
    "open": lambda: numbers().map(having(MapFunction, map=abs, open=allowed)),
    "process": lambda: one_key(numbers()).process(having(ProcessFunction, process_element=allowed)),
    "on_timer": lambda: one_key(numbers()).process(
        having(KeyedProcessFunction, process_element=several, on_timer=async_results)
    ),
    "sink": lambda: numbers().add_sink(having(SinkFunction, invoke=allowed)),
    "source": lambda: new_env().add_source(having(SourceFunction, run=allowed)),
    "generated source": lambda: DataGeneratorSource(allowed),
    "timestamps": lambda: timed(new_env(), allowed),
    "watermarks": lambda: WatermarkStrategy.for_generator(
        type(having(WatermarkGenerator, on_event=allowed))
    ),
    "an async function's open": lambda: AsyncDataStream.ordered_wait(
        numbers(), having(AsyncFunction, async_invoke=allowed, open=allowed), Time.seconds(1)
    ),
}


@pytest.mark.parametrize("use", ASYNC_USES)
def test_an_async_def_is_refused_where_nothing_would_await_it(use):
    with pytest.raises(TypeError, match=r"never awaits \S+, which is an `async def`.*AsyncDataS"):
        ASYNC_USES[use]()


@pytest.mark.parametrize("call", ["filter", "map", "flat_map"])
def test_so_is_a_call_of_one_that_a_plain_function_returns(call):
    run = on_both_tiers(lambda env: getattr(numbers(env), call)(lambda n: allowed(n)))

    assert "returned a call of the async function allowed, which nothing awaits" in run.error
    assert run.records == []


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda: numbers().map(several), r"`return`, or use flat_map\(\)"),
        (lambda: numbers().filter(several), "`return`$"),
        (lambda: numbers().key_by(several), "`return`$"),
        (lambda: one_key(numbers()).reduce(several), "`return`$"),
        (lambda: numbers().add_sink(having(SinkFunction, invoke=several)), "`return`$"),
        (lambda: new_env().add_source(having(SourceFunction, run=several)), "`ctx.collect"),
    ],
)
def test_a_generator_function_is_refused_where_nothing_would_iterate(use, advice):
    with pytest.raises(
        TypeError, match=f"what several yields. In place of `yield`, write {advice}"
    ):
        use()


def test_a_filter_that_forgot_any_does_not_keep_every_record():
    run = on_both_tiers(lambda env: numbers(env).filter(lambda n: (n == each for each in (7, 8))))

    assert "put any() or all() around it" in run.error


RECORDS = {
    "dict": lambda n: {"card": n},
    "str": lambda n: str(n),
    "bytes": lambda n: b"ab",
    "Row": lambda n: Row(n, n),
    "Alert": lambda n: Alert(n, n),
    "tuple ('word'": lambda n: ("word", n),
    "tuple (": lambda n: (TAG, n),
    "int": lambda n: n + 1,
}


@pytest.mark.parametrize("kind", RECORDS)
def test_a_returned_record_is_not_taken_apart(kind):
    make = RECORDS[kind]

    class Alerts(KeyedProcessFunction):
        def process_element(self, value, ctx):
            if value > 1:
                return make(value)
            return [value]

    run = on_both_tiers(lambda env: one_key(numbers(env)).process(Alerts()))

    assert f"process_element must give any number of records, but returned one: {kind}" in run.error
    assert "Write `yield record` or `return [record]`" in run.error
    assert run.records == [("1", None)]


def a_dict(self, *_):
    return {"card": 1}


def set_timer(self, value, ctx):
    ctx.timer_service().register_event_time_timer(5)


def joined(env, join):
    both = getattr(timed(env), join)(timed(env))
    return both.where(lambda _: 0).equal_to(lambda _: 0).window(MINUTES)


PLACES = {
    "flat_map": lambda env: numbers(env).flat_map(lambda n: {"card": n}),
    "co_flat_map": lambda env: (
        numbers(env)
        .connect(numbers(env))
        .flat_map(having(CoFlatMapFunction, flat_map1=a_dict, flat_map2=a_dict))
    ),
    "on_timer": lambda env: one_key(timed(env)).process(
        having(KeyedProcessFunction, process_element=set_timer, on_timer=a_dict)
    ),
    "window": lambda env: (
        one_key(timed(env)).window(MINUTES).process(having(ProcessWindowFunction, process=a_dict))
    ),
    "interval join": lambda env: (
        one_key(timed(env))
        .interval_join(one_key(timed(env)))
        .between(Duration.of_millis(0), Duration.of_millis(1))
        .process(having(ProcessJoinFunction, process_element=a_dict))
    ),
    "flat join": lambda env: joined(env, "join").apply(having(FlatJoinFunction, join=a_dict)),
    "co_group": lambda env: joined(env, "co_group").apply(having(CoGroupFunction, co_group=a_dict)),
}


@pytest.mark.parametrize("place", PLACES)
def test_nor_in_any_other_function_that_gives_several(place):
    errors = [run_on(tier, PLACES[place]).error for tier in ("off", "always")]

    assert all("returned one: dict {'card': " in error for error in errors)


def test_a_record_that_a_generator_returns_is_not_lost():
    def both(n):
        if n == 1:
            return None
        yield n
        if n == 3:
            return -n

    run = on_both_tiers(lambda env: numbers(env).flat_map(both))

    assert "both yields, so what it returned would be lost: int -3" in run.error


@pytest.mark.parametrize(
    ("function", "results"),
    [
        (lambda n: (n, n + 0.5), [1, 1.5]),
        (lambda n: ("a", str(n)), ["a", "1"]),
        (lambda n: (("word", n),), [("word", 1)]),
        (lambda n: ["word", n], ["word", 1]),
        (lambda n: {"a": n}.items(), [("a", 1)]),
        (lambda n: range(n), [0]),
        (lambda n: str(n)[1:], []),
    ],
)
def test_other_iterables_are_several_records(function, results):
    assert collect(new_env().from_collection([1]).flat_map(function)) == results


def test_a_tuple_of_records_stays_native():
    assert len(wholly_native(lambda env: numbers(env).flat_map(lambda n: (n, -n))).records) == 6


def test_the_identity_takes_any_record_apart():
    records = new_env().from_collection(["ab", {"c": 1}, ("d", 2)])

    assert collect(records.flat_map(lambda each: each)) == ["a", "b", "c", "d", 2]


def timer_at(time_of, domain="event"):
    def process_element(self, value, ctx):
        register(ctx.timer_service(), time_of(value))
        yield value

    def register(timers, time):
        if domain == "event":
            timers.register_event_time_timer(time)
        else:
            timers.register_processing_time_timer(time)

    function = having(KeyedProcessFunction, process_element=process_element)
    return lambda env: one_key(numbers(env)).process(function)


def from_function(time):
    def run(self, ctx):
        ctx.collect_with_timestamp(1, time)

    return lambda env: env.add_source(having(SourceFunction, run=run))


def late_in_seconds(n, *_):
    return NEW_YEAR + 0.25 if n == 3 else NEW_YEAR * 1000.0


@pytest.mark.parametrize(
    "build",
    [
        lambda env: timed(env, late_in_seconds),
        timer_at(late_in_seconds),
        timer_at(late_in_seconds, "processing"),
        from_function(NEW_YEAR + 0.25),
    ],
)
def test_a_time_in_float_seconds_is_refused(build):
    error = on_both_tiers(build).error

    assert f"is {NEW_YEAR}.25, which looks like seconds" in error
    assert "Write `int(seconds * 1000)`" in error


@pytest.mark.parametrize("start", [0, NEW_YEAR * 1000])
def test_float_milliseconds_lose_their_fraction_without_a_word(diagnostics, start):
    run = wholly_native(lambda env: timed(env, lambda n, _: start + n + 0.75))

    assert [timestamp for _, timestamp in run.records] == [start + 1, start + 2, start + 3]
    assert "looks like" not in diagnostics.text


def unit_warnings(diagnostics):
    return [each.message for each in diagnostics.records if "looks like" in each.message]


@pytest.mark.parametrize("tier", ["off", "always"])
@pytest.mark.parametrize(
    ("build", "unit"),
    [
        (lambda env: timed(env, lambda n, _: NEW_YEAR + n), "seconds"),
        (lambda env: timed(env, lambda n, _: NEW_YEAR * 10**6), "microseconds"),
        (
            lambda env: timed(
                env, lambda n, _: NEW_YEAR * 10**9, WatermarkStrategy.no_watermarks()
            ),
            "nanoseconds",
        ),
        (timer_at(lambda n: NEW_YEAR + n), "seconds"),
        (from_function(NEW_YEAR), "seconds"),
    ],
)
def test_whole_times_in_another_unit_get_one_warning(diagnostics, tier, build, unit):
    run = run_on(tier, build)

    [warning] = unit_warnings(diagnostics)
    assert f"which looks like {unit}, but times are milliseconds" in warning
    assert run.records


@pytest.mark.thorough
def test_several_workers_share_that_warning(diagnostics):
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    spread = numbers(new_env(parallelism=2)).rebalance().map(abs)
    collect(
        spread.assign_timestamps_and_watermarks(
            strategy.with_timestamp_assigner(lambda *_: NEW_YEAR)
        )
    )

    assert len(unit_warnings(diagnostics)) == 1


def test_a_sinks_writer_cannot_be_async_either():
    sink = having(Sink, create_writer=lambda *_: having(SinkWriter, write=allowed))
    env = new_env()
    numbers(env).sink_to(sink)

    with pytest.raises(JobExecutionError, match=r"sink_to\(\) never awaits allowed"):
        env.execute()

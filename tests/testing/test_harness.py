import threading
from dataclasses import dataclass

import pytest

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    KeyedCoProcessFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    TimeDomain,
)
from headrace.datastream.state import StateTtlConfig, ValueStateDescriptor
from headrace.datastream.window import (
    EventTimeSessionWindows,
    TimeWindow,
    TumblingEventTimeWindows,
    TumblingProcessingTimeWindows,
)
from headrace.errors import InvalidJobError, RestoreError
from headrace.testing import Harness
from support.backends import on


@dataclass
class Seen:
    times: int


class Silence(KeyedProcessFunction):
    def __init__(self, ttl=None):
        self.descriptor = ValueStateDescriptor("seen", Types.PICKLED_BYTE_ARRAY())
        if ttl:
            self.descriptor.enable_time_to_live(StateTtlConfig.new_builder(ttl).build())

    def open(self, context):
        self.seen = context.get_state(self.descriptor)

    def process_element(self, value, ctx):
        self.seen.update(Seen((self.seen.value() or Seen(0)).times + 1))
        ctx.timer_service().register_event_time_timer(ctx.timestamp() + 100)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), self.seen.value()


def silence(stream, ttl=None):
    return stream.key_by(str.lower).process(Silence(ttl)).uid("silence")


def summed(assigner):
    return lambda stream: stream.key_by(lambda n: n % 2).window(assigner).reduce(lambda a, b: a + b)


def test_a_timer_fires_at_its_watermark_and_no_thread_starts():
    threads = set(threading.enumerate())
    harness = Harness(silence)
    harness.send("A", 5)
    harness.advance_watermark(104)
    assert (harness.take_output(), harness.timers("a")) == ([], [105])
    harness.advance_watermark(105)
    assert harness.take_output(timestamps=True) == [(("a", Seen(1)), 105)]
    assert (harness.timers("a"), harness.state("a")) == ([], {"seen": Seen(1)})
    assert set(threading.enumerate()) <= threads


@on("filesystem", "rocksdb-cramped")
def test_a_restore_has_the_state_timers_and_clock_of_its_snapshot():
    with Harness(silence) as first:
        first.advance_clock(77)
        first.send("a", 5)
        snapshot = first.snapshot()
        first.send("a", 6)
        assert first.state("a") == {"seen": Seen(2)}
    assert [entry.value for entry in snapshot.lookup("silence", "a")] == [105, Seen(1)]
    with Harness(silence, restore=snapshot) as second:
        second.end_input()
        assert second.take_output() == [("a", Seen(1))]
        assert second.snapshot().timestamp == 77


def test_state_that_fits_no_operator_is_refused():
    harness = Harness(silence)
    harness.send("a", 5)
    with pytest.raises(RestoreError, match="fits no operator"):
        Harness(lambda stream: stream.map(str), restore=harness.snapshot())


def test_the_clock_stops_at_each_timer():
    class Ticks(KeyedProcessFunction):
        def process_element(self, value, ctx):
            ctx.timer_service().register_processing_time_timer(3000)

        def on_timer(self, timestamp, ctx):
            yield (now := ctx.timer_service().current_processing_time())
            ctx.timer_service().register_processing_time_timer(now + 3000)

    harness = Harness(lambda stream: stream.key_by(str).process(Ticks()))
    harness.send("a")
    harness.advance_clock(9000)
    assert harness.take_output() == [3000, 6000, 9000]
    assert harness.timers("a", TimeDomain.PROCESSING_TIME) == [12000]


def test_state_expires_by_the_clock():
    harness = Harness(lambda stream: silence(stream, Time.seconds(10)))
    harness.send("a", 0)
    harness.advance_clock(9_999)
    assert harness.state("a") == {"seen": Seen(1)}
    harness.advance_clock(20_000)
    assert harness.state("a") == {}


def test_windows_fill_and_fire_and_late_records_go_to_their_output():
    late = OutputTag("late")

    def build(stream):
        windows = stream.key_by(lambda n: n % 2).window(
            TumblingEventTimeWindows.of(Time.seconds(1))
        )
        sums = windows.side_output_late_data(late).reduce(lambda a, b: a + b)
        return {"sums": sums, "late": sums.get_side_output(late)}

    harness = Harness(build)
    for number, time in (1, 0), (3, 999), (5, 1000):
        harness.send(number, time)
    assert harness.windows(1) == {TimeWindow(0, 1000): 4, TimeWindow(1000, 2000): 5}
    harness.advance_watermark(999)
    harness.send(7, 1)
    assert (harness.take_output("sums"), harness.take_output("late")) == ([4], [7])


def test_sessions_merge_across_a_restore():
    build = summed(EventTimeSessionWindows.with_gap(Time.milliseconds(10)))
    first = Harness(build)
    first.send(1, 0)
    first.send(3, 18)
    second = Harness(build, restore=first.snapshot())
    second.send(5, 9)
    assert (second.windows(1), second.state(1)) == ({TimeWindow(0, 28): 9}, {})


def test_a_processing_time_window_follows_the_clock():
    harness = Harness(summed(TumblingProcessingTimeWindows.of(Time.seconds(1))))
    harness.send(1)
    harness.advance_clock(500)
    harness.send(3)
    assert harness.take_output() == []
    harness.advance_clock(1000)
    assert harness.take_output() == [4]


def test_a_watermark_strategy_runs():
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(0))
    strategy = strategy.with_timestamp_assigner(lambda number, _: number)
    build = summed(TumblingEventTimeWindows.of(Time.seconds(1)))
    harness = Harness(lambda stream: build(stream.assign_timestamps_and_watermarks(strategy)))
    harness.send(1)
    harness.send(1001)
    harness.advance_clock(200)
    assert harness.take_output() == [1]


def test_two_inputs_have_the_lower_watermark():
    class Times(KeyedCoProcessFunction):
        def process_element1(self, value, ctx):
            yield "left", ctx.get_current_key(), ctx.timer_service().current_watermark()

        def process_element2(self, value, ctx):
            yield "right", ctx.get_current_key(), ctx.timer_service().current_watermark()

    harness = Harness(lambda a, b: a.connect(b).key_by(str, len).process(Times()), inputs=2)
    harness.advance_watermark(5)
    harness.advance_watermark(9, input=1)
    harness.send("abc", input=1)
    harness.send(7)
    assert harness.take_output() == [("right", 3, 5), ("left", "7", 5)]


def test_a_functions_error_is_raised_as_it_is_and_closing_closes_it(capsys):
    class Divide(MapFunction):
        def map(self, value):
            return 1 / value

        def close(self):
            print("closed")

    with Harness(lambda stream: stream.map(Divide())) as harness, pytest.raises(ZeroDivisionError):
        harness.send(0)
    assert capsys.readouterr().out == "closed\n"


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda h: Harness(Silence()), TypeError, "needs a function such as"),
        (lambda h: Harness(lambda stream: None), TypeError, "must return a stream, not None"),
        (lambda h: h.send("a", input=1), ValueError, "at most 0"),
        (lambda h: h.advance_clock(-1), ValueError, "at least 0"),
        (lambda h: h.take_output("late"), InvalidJobError, r"call take_output\(\)"),
        (lambda h: (h.end_input(), h.send("a")), InvalidJobError, "has ended"),
    ],
)
def test_misuse_is_named(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(Harness(silence))

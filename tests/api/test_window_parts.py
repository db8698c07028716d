"""Windows, assigners, triggers and evictors, each on its own."""

import pickle
from io import BytesIO
from types import SimpleNamespace

import pytest

from headrace.common.time import Duration, Time
from headrace.datastream import window as w
from headrace.datastream.window import CountWindow, GlobalWindow, TimeWindow, TriggerResult
from headrace.errors import BadRecordError

ms = Time.milliseconds
WINDOW = TimeWindow(0, 40)


class Cell:
    """Value state, or reducing state."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.content = None

    def get(self):
        return self.content

    value = get

    def update(self, value):
        self.content = value

    def add(self, value):
        reduce = self.descriptor.get_reduce_function().reduce
        self.content = value if self.content is None else reduce(self.content, value)

    def clear(self):
        self.content = None


class Context:
    """The context of one key and window, for a trigger or an assigner."""

    def __init__(self, now=0, watermark=-1):
        self.now, self.watermark = now, watermark
        self.cells = {}
        self.event_timers, self.clock_timers = set(), set()
        self.register_event_time_timer = self.event_timers.add
        self.delete_event_time_timer = self.event_timers.discard
        self.register_processing_time_timer = self.clock_timers.add
        self.delete_processing_time_timer = self.clock_timers.discard

    def get_current_processing_time(self):
        return self.now

    def get_current_watermark(self):
        return self.watermark

    def get_runtime_context(self):
        return self

    def get_state(self, descriptor):
        return self.cells.setdefault(descriptor.name, Cell(descriptor))

    get_partitioned_state = merge_partitioned_state = get_state


def firing_times(timers, on_timer, ctx):
    times = []
    while timers:
        time = min(timers)
        timers.remove(time)
        if on_timer(time, WINDOW, ctx).is_fire():
            times.append(time)
    return times


class Labelled(TimeWindow):
    pass


@pytest.mark.parametrize(
    "value", [TimeWindow(-5, 5), CountWindow(3), GlobalWindow(), w.TimestampedValue("a", 1)]
)
def test_pickles_use_the_public_path(value):
    data = pickle.dumps(value)
    assert b"headrace.datastream.window" in data and b"_engine" not in data
    assert pickle.loads(data) == value


def test_a_window_subclass_keeps_its_fields():
    window = Labelled(0, 1)
    window.label = "a"
    constructor, arguments, (fields, _), *_ = window.__reduce_ex__(5)
    assert (type(constructor(*arguments)), fields) == (Labelled, {"label": "a"})


@pytest.mark.parametrize(
    ("serializer", "window"),
    [
        (w.TimeWindowSerializer(), TimeWindow(-5, 5)),
        (w.CountWindowSerializer(), CountWindow(3)),
        (w.GlobalWindowSerializer(), GlobalWindow()),
    ],
)
def test_serializers_round_trip(serializer, window):
    stream = BytesIO()
    serializer.serialize(window, stream)
    stream.seek(0)
    assert {serializer.deserialize(stream)} == {window}


def test_windows_that_touch_merge():
    merges = []
    callback = SimpleNamespace(merge=lambda parts, whole: merges.append((len(parts), whole)))
    spans = [(10, 20), (21, 30), (0, 10), (2, 4), (21, 30), (40, 60), (45, 50)]
    TimeWindow.merge_windows([TimeWindow(*span) for span in spans], callback)
    assert merges == [(3, TimeWindow(0, 20)), (2, TimeWindow(40, 60))]


@pytest.mark.parametrize(("size", "slide", "offset"), [(10, 10, 0), (10, 3, -2), (3, 10, 4)])
def test_sliding_windows_are_those_that_hold_the_timestamp(size, slide, offset):
    assigner = w.SlidingEventTimeWindows.of(ms(size), Duration.of_millis(slide), ms(offset))
    every = [TimeWindow(n * slide + offset, n * slide + offset + size) for n in range(20, -20, -1)]
    for time in range(-25, 25):
        expected = [window for window in every if window.start <= time < window.end]
        assert assigner.assign_windows(None, time, None) == expected


def test_processing_time_windows_read_the_clock():
    tumbling = w.TumblingProcessingTimeWindows.of(ms(10), ms(1))
    sessions = w.ProcessingTimeSessionWindows.with_gap(ms(5))
    assert tumbling.assign_windows("a", None, Context(now=25)) == [TimeWindow(21, 31)]
    assert sessions.assign_windows("a", None, Context(now=25)) == [TimeWindow(25, 30)]
    assert isinstance(tumbling.get_default_trigger(None), w.ProcessingTimeTrigger)


@pytest.mark.parametrize(
    "assigner",
    [
        w.TumblingEventTimeWindows.of(ms(10)),
        w.SlidingEventTimeWindows.of(ms(10), ms(5)),
        w.EventTimeSessionWindows.with_gap(ms(10)),
        w.EventTimeSessionWindows.with_dynamic_gap(len),
    ],
    ids=repr,
)
def test_event_time_needs_a_timestamp(assigner):
    with pytest.raises(BadRecordError, match="assign_timestamps_and_watermarks"):
        assigner.assign_windows("a", None, Context())


def test_a_dynamic_gap_must_be_positive():
    assigner = w.DynamicEventTimeSessionWindows.with_dynamic_gap(len)
    assert assigner.assign_windows("abc", 1, None) == [TimeWindow(1, 4)]
    with pytest.raises(BadRecordError, match="gap"):
        assigner.assign_windows("", 1, None)


@pytest.mark.parametrize("arguments", [(10,), (ms(0),), (ms(10), ms(10)), (ms(10), ms(-10))])
def test_a_bad_size_names_the_assigner(arguments):
    with pytest.raises((TypeError, ValueError), match="TumblingEventTimeWindows"):
        w.TumblingEventTimeWindows.of(*arguments)


@pytest.mark.parametrize(
    ("assigner", "ids"),
    [
        (w.CountTumblingWindowAssigner.of(2), [[0], [0], [1], [1], [2]]),
        (w.CountSlidingWindowAssigner.of(4, 2), [[0], [0], [1, 0], [1, 0], [2, 1]]),
        (w.CountSlidingWindowAssigner.of(1, 3), [[0], [], [], [1], []]),
    ],
    ids=repr,
)
def test_count_windows(assigner, ids):
    ctx = Context()
    assert [[window.id for window in assigner.assign_windows(0, None, ctx)] for _ in ids] == ids


def test_event_time_trigger_waits_unless_the_record_is_late():
    trigger, ctx = w.EventTimeTrigger.create(), Context()
    assert trigger.on_element(0, 3, WINDOW, ctx) is TriggerResult.CONTINUE
    assert firing_times(ctx.event_timers, trigger.on_event_time, ctx) == [39]
    ctx.watermark = 39
    trigger.on_merge(WINDOW, ctx)
    assert trigger.on_element(0, 3, WINDOW, ctx) is TriggerResult.FIRE
    assert not ctx.event_timers


def test_continuous_triggers_fire_at_each_interval_and_once_at_the_end():
    ctx = Context(now=12)
    by_event = w.ContinuousEventTimeTrigger.of(ms(10))
    by_event.on_element(0, 3, WINDOW, ctx)
    assert firing_times(ctx.event_timers, by_event.on_event_time, ctx) == [10, 20, 30, 39]
    by_event.clear(WINDOW, ctx)
    by_clock = w.ContinuousProcessingTimeTrigger.of(ms(10))
    by_clock.on_element(0, None, WINDOW, ctx)
    assert firing_times(ctx.clock_timers, by_clock.on_processing_time, ctx) == [20, 30, 39]


def test_a_purging_count_trigger():
    trigger, ctx = w.PurgingTrigger.of(w.CountTrigger.of(2)), Context()
    results = [trigger.on_element(n, None, WINDOW, ctx).name for n in range(4)]
    assert results == ["CONTINUE", "FIRE_AND_PURGE"] * 2


def test_delta_trigger_measures_from_the_last_record_that_fired():
    trigger, ctx = w.DeltaTrigger.of(2, lambda old, new: new - old), Context()
    assert [n for n in range(8) if trigger.on_element(n, None, WINDOW, ctx).is_fire()] == [3, 6]


@pytest.mark.parametrize(("reset", "due"), [(False, 10), (True, 14)])
def test_timeout_trigger_fires_a_window_that_is_not_full(reset, due):
    trigger = w.ProcessingTimeoutTrigger.of(w.CountTrigger.of(3), ms(10), reset)
    ctx = Context()
    for ctx.now in (0, 4):
        trigger.on_element(0, None, WINDOW, ctx)
    assert firing_times(ctx.clock_timers, trigger.on_processing_time, ctx) == [due]
    fired = [trigger.on_element(0, None, WINDOW, ctx).is_fire() for _ in range(3)]
    assert (fired, ctx.clock_timers) == ([False, False, True], set())


@pytest.mark.parametrize(
    "trigger",
    [
        w.EventTimeTrigger(),
        w.ProcessingTimeTrigger(),
        w.ContinuousEventTimeTrigger(10),
        w.ContinuousProcessingTimeTrigger(10),
        w.PurgingTrigger(w.CountTrigger(2)),
        w.DeltaTrigger(1, max),
        w.ProcessingTimeoutTrigger(w.EventTimeTrigger(), 5),
    ],
    ids=lambda trigger: type(trigger).__name__,
)
def test_clear_leaves_no_timer_and_no_state(trigger):
    trigger, ctx = pickle.loads(pickle.dumps(trigger)), Context()
    trigger.on_element(1, 3, WINDOW, ctx)
    trigger.clear(WINDOW, ctx)
    assert not ctx.event_timers and not ctx.clock_timers
    assert all(cell.content is None for cell in ctx.cells.values())


@pytest.mark.parametrize(
    ("make", "kept"),
    [
        (lambda after: w.CountEvictor.of(2, after), [9, 6]),
        (lambda after: w.CountEvictor.of(5, after), [1, 5, 9, 6]),
        (lambda after: w.TimeEvictor.of(ms(4), after), [9, 6]),
        (lambda after: w.DeltaEvictor.of(3, lambda a, b: abs(a - b), after), [5, 6]),
    ],
)
@pytest.mark.parametrize("after", [False, True])
def test_evictors_edit_the_list_before_or_after(make, kept, after):
    values = [1, 5, 9, 6]
    evictor, elements = make(after), [w.TimestampedValue(n, n) for n in values]
    evictor.evict_before(elements, len(elements), WINDOW, None)
    assert [e.get_value() for e in elements] == (values if after else kept)
    evictor.evict_after(elements, len(elements), WINDOW, None)
    assert [e.get_value() for e in elements] == kept

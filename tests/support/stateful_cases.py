"""One branch of a job for each stateful operator and each kind of state.

Records are `(key, time, number)`. They come from one split with a watermark after each, so a
branch's results depend neither on its parallelism nor on when checkpoints fall.
"""

import asyncio
import operator
import random
from dataclasses import dataclass
from pathlib import Path

from headrace.cep import CEP, Pattern
from headrace.common import Row, Time, Types
from headrace.datastream import (
    AggregateFunction,
    AsyncDataStream,
    AsyncFunction,
    BroadcastProcessFunction,
    CheckpointedFunction,
    CheckpointListener,
    CoFlatMapFunction,
    CoMapFunction,
    DataStream,
    FlatMapFunction,
    KeyedBroadcastProcessFunction,
    KeyedCoProcessFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    ProcessJoinFunction,
    ProcessWindowFunction,
    state,
    window,
)
from headrace.datastream.functions import ProcessAllWindowFunction
from headrace.datastream.operators import OneInputStreamOperator, TwoInputStreamOperator
from support.scripted import Listed, Stateful, WithTimestamp, first_field

COUNT, BOUND = 240, 30
ANY = Types.PICKLED_BYTE_ARRAY()
LATE = OutputTag("late")
ms = Time.milliseconds
EVENS = Pattern.begin("even").where(lambda record: record[2] % 2 == 0).times(1, 2)
EVEN_THEN_ODD = EVENS.followed_by("odd").where(lambda record: record[2] % 2).within(ms(300))


def _records():
    rng, keys = random.Random(7), ["a", "b", "c", 4, 5, ("f", 6), ("g", 7)]
    for number in range(COUNT):
        delay = rng.randrange(60, 200) if is_straggler(number) else rng.randrange(BOUND)
        yield rng.choice(keys), 1000 + 10 * number - delay, number


def is_straggler(number):
    return number % 8 == 5


RECORDS = list(_records())
PUNCTUAL = [record for record in RECORDS if not is_straggler(record[2])]
LEFT, RIGHT = ([record for record in PUNCTUAL if record[2] % 2 == side] for side in (0, 1))


@dataclass
class Inputs:
    """`left` and `right` have nothing late. The file `last_leg` appears after the last restore."""

    records: DataStream
    left: DataStream
    right: DataStream
    last_leg: Path

    @property
    def keyed(self):
        return self.records.key_by(first_field)

    @property
    def both(self):
        return self.left.connect(self.right).key_by(first_field, first_field)


class Numbers(AggregateFunction):
    """Works in place, which a snapshot must not see."""

    def create_accumulator(self):
        return []

    def add(self, value, accumulator):
        accumulator.append(value[2])
        return accumulator

    def get_result(self, accumulator):
        return sorted(accumulator)

    def merge(self, acc_a, acc_b):
        return acc_a + acc_b


def add_up(first, second):
    return first[0], max(first[1], second[1]), first[2] + second[2]


def add_in_place(first, second):
    first["numbers"] += second["numbers"]
    return first


def _use_value(held, value, ctx):
    held.update([*(held.value() or ()), value[2]])
    yield value[0], held.value()


def _use_map(held, value, ctx):
    held.put(value[2] % 5, (held.get(value[2] % 5) or 0) + value[2])
    held.remove(value[2] % 7)
    yield value[0], sorted(held.items())


def _use_appending(held, value, ctx):
    held.add(value)
    yield value[0], held.get()


STATES = {
    "value": (lambda: state.ValueStateDescriptor("s", ANY), _use_value),
    "list": (lambda: state.ListStateDescriptor("s", ANY), _use_appending),
    "map": (lambda: state.MapStateDescriptor("s", ANY, ANY), _use_map),
    "reducing": (lambda: state.ReducingStateDescriptor("s", add_up, ANY), _use_appending),
    "aggregating": (lambda: state.AggregatingStateDescriptor("s", Numbers(), ANY), _use_appending),
}


def keyed_state(kind, expiring):
    descriptor, use = STATES[kind][0](), STATES[kind][1]
    if expiring:
        ttl = state.StateTtlConfig.new_builder(Time.hours(1)).cleanup_full_snapshot().build()
        descriptor.enable_time_to_live(ttl)
    return lambda i: i.keyed.process(Stateful(descriptor, use))


class Reminders(KeyedProcessFunction):
    """A timer for each record. Every third record takes back its key's previous one."""

    def open(self, runtime_context):
        self.previous = runtime_context.get_state(state.ValueStateDescriptor("previous", ANY))

    def process_element(self, value, ctx):
        if value[2] % 3 == 0 and self.previous.value():
            ctx.timer_service().delete_event_time_timer(self.previous.value())
        self.previous.update(value[1] + 400)
        ctx.timer_service().register_event_time_timer(value[1] + 400)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), timestamp, self.previous.value()


class Snooze(KeyedProcessFunction):
    """Each record's timer sets itself again until the last leg, so every checkpoint holds it."""

    def __init__(self, last_leg):
        self.last_leg = last_leg

    def process_element(self, value, ctx):
        ctx.timer_service().register_processing_time_timer(0)

    def on_timer(self, timestamp, ctx):
        timers = ctx.timer_service()
        if self.last_leg.exists():
            yield ctx.get_current_key()
        else:
            timers.register_processing_time_timer(timers.current_processing_time() + 300)


class Balance(KeyedCoProcessFunction):
    def open(self, runtime_context):
        self.seen = runtime_context.get_list_state(state.ListStateDescriptor("seen", ANY))

    def process_element1(self, value, ctx):
        self.seen.add(value)
        ctx.timer_service().register_event_time_timer(value[1] + 100)

    def process_element2(self, value, ctx):
        self.seen.add(value)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), sorted(n for _, time, n in self.seen if time <= timestamp)


class Tally(CoMapFunction, CoFlatMapFunction):
    """Numbers a key's records, whichever side they come from."""

    def open(self, runtime_context):
        descriptor = state.ReducingStateDescriptor("count", operator.add, Types.INT())
        self.count = runtime_context.get_reducing_state(descriptor)

    def map1(self, value):
        self.count.add(1)
        return value[0], self.count.get()

    def flat_map1(self, value):
        yield self.map1(value)

    map2, flat_map2 = map1, flat_map1


RULES = state.MapStateDescriptor("rules", ANY, ANY)


class Rules(BroadcastProcessFunction):
    """The last broadcast record has each subtask report its share of all of them."""

    def process_element(self, value, ctx):
        pass

    def process_broadcast_element(self, value, ctx):
        rules = ctx.get_broadcast_state(RULES)
        rules.put(value[2], value)
        if value == RIGHT[-1]:
            yield from own_share(self, rules.values())


class KeyedRules(KeyedBroadcastProcessFunction):
    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(value[1] + 100)

    def process_broadcast_element(self, value, ctx):
        ctx.get_broadcast_state(RULES).put(value[2], value[1])

    def on_timer(self, timestamp, ctx):
        times = ctx.get_broadcast_state(RULES).values()
        yield ctx.get_current_key(), timestamp, sum(time <= timestamp for time in times)


def own_share(function, records):
    task = function.get_runtime_context()
    subtasks, index = task.get_number_of_parallel_subtasks(), task.get_index_of_this_subtask()
    return [record for record in records if record[2] % subtasks == index]


class Buffer(FlatMapFunction, CheckpointedFunction):
    """Gets every record, and holds its share of them until the last."""

    def __init__(self, union):
        self.union = union

    def initialize_state(self, context):
        store = context.get_operator_state_store()
        get = store.get_union_list_state if self.union else store.get_list_state
        self.saved = get(state.ListStateDescriptor("held", ANY))
        restored = list(self.saved.get()) if context.is_restored() else []
        self.held = own_share(self, restored) if self.union else restored

    def snapshot_state(self, context):
        self.saved.update(self.held)

    def flat_map(self, value):
        self.held += own_share(self, [value])
        if value == RECORDS[-1]:
            yield from self.held


class KeyedThroughContext(MapFunction, CheckpointedFunction, CheckpointListener):
    def initialize_state(self, context):
        descriptor = state.ListStateDescriptor("numbers", ANY)
        self.numbers = context.get_keyed_state_store().get_list_state(descriptor)
        self.taken = []

    def snapshot_state(self, context):
        self.taken.append(context.get_checkpoint_id())

    def notify_checkpoint_complete(self, checkpoint_id):
        assert checkpoint_id in self.taken

    def map(self, value):
        self.numbers.add(value[2])
        return value[0], sum(self.numbers.get())


class Revisions(ProcessWindowFunction):
    def process(self, key, context, elements):
        descriptor = state.ReducingStateDescriptor("firings", operator.add, Types.INT())
        stores = context.window_state(), context.global_state()
        counts = [store.get_reducing_state(descriptor) for store in stores]
        for count in counts:
            count.add(1)
        yield key, context.window().start, len(elements), [count.get() for count in counts]


class AllListed(ProcessAllWindowFunction):
    def process(self, context, elements):
        yield context.window().start, [record[2] for record in elements]


class Unpacked(ProcessWindowFunction):
    def process(self, key, context, elements):
        return elements


class Paired(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left[2], right[2]


class SlowLookup(AsyncFunction):
    """Some calls last until the last leg, so they are in flight at every checkpoint."""

    def __init__(self, last_leg):
        self.last_leg = last_leg

    async def async_invoke(self, value):
        while value[2] % 40 == 10 and not self.last_leg.exists():
            await asyncio.sleep(0.05)
        return [value]


class Hoard(OneInputStreamOperator):
    def initialize_state(self, context):
        descriptor = state.ListStateDescriptor("held", ANY)
        self.held = context.get_operator_state_store().get_list_state(descriptor)

    def process_element(self, value, ctx):
        self.held.add(value)

    def close(self):
        yield from self.held.get()


class KeyedPairOperator(TwoInputStreamOperator):
    def process_element1(self, value, ctx):
        return self.function.process_element1(value, ctx)

    def process_element2(self, value, ctx):
        return self.function.process_element2(value, ctx)

    def on_timer(self, timestamp, ctx):
        return self.function.on_timer(timestamp, ctx)


TUMBLING = window.TumblingEventTimeWindows.of(ms(200))
SLIDING = window.SlidingEventTimeWindows.of(ms(300), ms(100))
SESSIONS = window.EventTimeSessionWindows.with_gap(ms(90))
DYNAMIC = window.EventTimeSessionWindows.with_dynamic_gap(lambda record: 40 + record[2] % 90)
GLOBAL = window.GlobalWindows.create()
ROW = Types.ROW_NAMED(["key", "time", "number"], [ANY, Types.LONG(), Types.LONG()])


def windows(assigner, trigger=None, evictor=None):
    def build(inputs):
        windowed = inputs.keyed.window(assigner)
        windowed = windowed.trigger(trigger) if trigger else windowed
        return (windowed.evictor(evictor) if evictor else windowed).aggregate(Numbers())

    return build


def with_lateness(assigner, function, trigger=None):
    def build(inputs):
        windowed = inputs.keyed.window(assigner).allowed_lateness(60).side_output_late_data(LATE)
        results = (windowed.trigger(trigger) if trigger else windowed).process(function)
        return results.union(results.get_side_output(LATE))

    return build


def rolling(method):
    return lambda i: getattr(i.keyed, method)(1)


def reduced_in_place(inputs):
    records = inputs.records.map(lambda r: {"key": r[0], "numbers": [r[2]]}).set_parallelism(1)
    return records.key_by(lambda record: record["key"]).reduce(add_in_place)


def summed_rows(inputs):
    rows = inputs.records.map(lambda record: Row(*record), ROW).set_parallelism(1)
    return rows.key_by(lambda row: row.key).sum("number")


def window_pairs(pairing, assigner, function):
    def build(inputs):
        paired = pairing(inputs.left, inputs.right).where(first_field).equal_to(first_field)
        return paired.window(assigner).apply(function)

    return build


def interval_join(inputs):
    joined = inputs.left.key_by(first_field).interval_join(inputs.right.key_by(first_field))
    return joined.between(ms(-150), ms(250)).process(Paired())


def lookups(wait):
    def build(inputs):
        results = wait(inputs.records, SlowLookup(inputs.last_leg), Time.minutes(5), COUNT + 1)
        return results.process(WithTimestamp())

    return build


def on_the_wall_clock(assigner):
    return lambda i: i.keyed.window(assigner).process(Unpacked())


def _distance(old, new):
    return abs(new[2] - old[2])


CASES = {
    **{name: rolling(name) for name in ("sum", "min", "max", "min_by", "max_by")},
    "reduce": lambda i: i.keyed.reduce(add_up),
    "inlined reduce": lambda i: i.keyed.reduce(lambda a, b: (a[0], b[1], a[2] + b[2])),
    "reduce in place": reduced_in_place,
    "sum of rows": summed_rows,
    **{f"{kind} state": keyed_state(kind, False) for kind in STATES},
    **{f"{kind} state with ttl": keyed_state(kind, True) for kind in STATES},
    "event-time timers": lambda i: i.keyed.process(Reminders()),
    "processing-time timers": lambda i: i.records.key_by(lambda r: r[2]).process(
        Snooze(i.last_leg)
    ),
    "keyed co-process": lambda i: i.both.process(Balance()),
    "keyed co-map": lambda i: i.both.map(Tally()),
    "keyed co-flat-map": lambda i: i.both.flat_map(Tally()),
    "broadcast": lambda i: i.left.connect(i.right.broadcast(RULES)).process(Rules()),
    "keyed broadcast": lambda i: (
        i.left.key_by(first_field).connect(i.right.broadcast(RULES)).process(KeyedRules())
    ),
    "operator list state": lambda i: i.records.broadcast().flat_map(Buffer(union=False)),
    "operator union state": lambda i: i.records.broadcast().flat_map(Buffer(union=True)),
    "keyed state store": lambda i: i.keyed.map(KeyedThroughContext()),
    "tumbling": windows(TUMBLING),
    "tumbling reduce": lambda i: i.keyed.window(TUMBLING).reduce(add_up),
    "sliding": windows(SLIDING),
    "sessions": windows(SESSIONS),
    "dynamic sessions": windows(DYNAMIC),
    "count": lambda i: i.keyed.count_window(5).reduce(add_up),
    "sliding count": lambda i: i.keyed.count_window(6, 2).aggregate(Numbers()),
    "window_all": lambda i: i.records.window_all(SLIDING).process(AllListed()),
    "count trigger": windows(GLOBAL, window.CountTrigger.of(4)),
    "purging trigger": windows(SESSIONS, window.PurgingTrigger.of(window.CountTrigger.of(2))),
    "delta trigger": windows(GLOBAL, window.DeltaTrigger.of(25, _distance)),
    "continuous trigger": windows(SLIDING, window.ContinuousEventTimeTrigger.of(ms(70))),
    "count evictor": windows(GLOBAL, window.CountTrigger.of(2), window.CountEvictor.of(5)),
    "time evictor": windows(SESSIONS, None, window.TimeEvictor.of(ms(100))),
    "late tumbling": with_lateness(TUMBLING, Revisions()),
    "late sliding": with_lateness(SLIDING, Revisions()),
    "late with a trigger": with_lateness(TUMBLING, Revisions(), window.EventTimeTrigger()),
    "late sessions": with_lateness(SESSIONS, Listed()),
    "processing-time tumbling": on_the_wall_clock(window.TumblingProcessingTimeWindows.of(ms(700))),
    "processing-time sessions": on_the_wall_clock(
        window.ProcessingTimeSessionWindows.with_gap(ms(700))
    ),
    "interval join": interval_join,
    "window join": window_pairs(DataStream.join, TUMBLING, lambda a, b: (a[2], b[2])),
    "co_group": window_pairs(
        DataStream.co_group, SESSIONS, lambda first, second: [(sorted(first), sorted(second))]
    ),
    "sort": lambda i: i.keyed.sort_by_event_time(),
    "deduplicate": lambda i: i.keyed.deduplicate(ms(150), keep="last"),
    "top-N": lambda i: i.keyed.top_n(3, lambda record: record[2] % 50),
    "temporal join": lambda i: i.left.key_by(first_field).temporal_join(
        i.right.key_by(first_field)
    ),
    "pattern": lambda i: CEP.pattern(i.keyed, EVEN_THEN_ODD).select(dict),
    "top-N of a day": lambda i: (
        i.keyed.window(window.CalendarEventTimeWindows.days("UTC"))
        .top_n(3, lambda r: r[2] % 50)
        .flat_map(iter)
    ),
    "look-up join": lambda i: i.records.lookup_join(first_field, lambda keys: {"a": 1, "b": 2}),
    "map_batches": lambda i: i.records.map_batches(list),
    "ordered async": lookups(AsyncDataStream.ordered_wait),
    "unordered async": lookups(AsyncDataStream.unordered_wait),
    "transform": lambda i: i.records.transform("hoard", None, Hoard()),
    "keyed transform": lambda i: i.both.transform("pair", None, KeyedPairOperator(Balance())),
}

_PAIRS = [(left, right) for left in LEFT for right in RIGHT if left[0] == right[0]]

MODELS = {
    "processing-time timers": list(range(COUNT)),
    "processing-time tumbling": RECORDS,
    "processing-time sessions": RECORDS,
    "broadcast": RIGHT,
    "operator list state": RECORDS,
    "operator union state": RECORDS,
    "transform": RECORDS,
    "map_batches": RECORDS,
    "ordered async": [(record, record[1]) for record in RECORDS],
    "unordered async": [(record, record[1]) for record in RECORDS],
    "interval join": [(a[2], b[2]) for a, b in _PAIRS if -150 <= b[1] - a[1] <= 250],
    "window join": [(a[2], b[2]) for a, b in _PAIRS if a[1] // 200 == b[1] // 200],
}
"""The results of the cases for which they are plain to see."""

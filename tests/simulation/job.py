"""The simulated job. Its output is one multiset, in whatever order its records meet."""

import random
from functools import cache
from types import SimpleNamespace

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import AggregateFunction, KeyedProcessFunction, ProcessWindowFunction
from headrace.datastream.connectors import RollingPolicy, Source
from headrace.datastream.functions import ProcessJoinFunction
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, StateTtlConfig
from headrace.datastream.window import EventTimeSessionWindows, SlidingEventTimeWindows
from simulation.disk import CHECKPOINTS, OUTPUT
from support.jobs import file_sink, new_env

SHAPES = 30
NATIVE_SHAPES = 54
"""The further shapes have the other operators that keep state in native tables."""
DISORDER_MS = 40
WINDOW_MS, SLIDE_MS, GAP_MS, JOIN_MS = 200, 100, 60, 50
_SECONDS_PER_BLOCK = 0.03


PACING = SimpleNamespace(world=None, is_catching_up=False, share_arrived=1, holds_last_record=False)
"""What the source asks of the running simulation.

The digest of a job's code does not look into a namespace, so each start has the same code.
"""


def arrived(split, records):
    """How many of the split's records are there to be read."""
    is_held = split == "a" and PACING.holds_last_record
    return min(int(PACING.share_arrived * len(records)), len(records) - is_held)


@cache
def splits_of(shape):
    """Each split's `(name, key, timestamp)` records."""
    rng = random.Random(shape)
    return {
        split: [
            (f"{split}{n}", rng.choice([0, 1, 2, "x", "y"]), 25 * n - rng.randrange(DISORDER_MS))
            for n in range(rng.choice([2, 20, 30]) if split != "a" else 40)
        ]
        for split in "abcd"[: rng.randint(1, 4)]
    }


class Events(Source):
    """In a catch-up run it waits for more, like a topic. With one split it ends, like a table."""

    def __init__(self, shape):
        self._shape = shape
        self._run = SimpleNamespace(is_catching_up=PACING.is_catching_up)
        self._positions = {}

    def list_splits(self, parallelism):
        return list(splits_of(self._shape))

    def is_bounded(self):
        return not self._run.is_catching_up or len(splits_of(self._shape)) == 1

    def get_fingerprint(self):
        return str(self._shape)

    def has_backlog(self, split):
        return self._positions.get(split, 0) < arrived(split, splits_of(self._shape)[split])

    def read(self, split, position):
        records, position, world = splits_of(self._shape)[split], position or 0, PACING.world
        is_table = self._run.is_catching_up and self.is_bounded()
        while position < (arrived(split, records) if is_table else len(records)):
            ready_at = world.now + _SECONDS_PER_BLOCK * world.rng.random()
            stop = min(position + world.rng.randint(1, 4), arrived(split, records))
            block = records[position:stop]
            position = self._positions[split] = position + len(block)
            yield block, position
            while world.now < ready_at:
                yield [], position


class Count(KeyedProcessFunction):
    """Its state is a list that it changes in place, which a snapshot must not see."""

    def open(self, runtime_context):
        self.seen = runtime_context.get_list_state(ListStateDescriptor("seen", Types.STRING()))

    def process_element(self, value, ctx):
        self.seen.add(value[0])
        ctx.timer_service().register_event_time_timer(value[2] // 100 * 100 + 99)
        yield f"count {value[1]} {len(self.seen.get())}"

    def on_timer(self, timestamp, ctx):
        yield f"timer {ctx.get_current_key()} {timestamp}"


class Size(ProcessWindowFunction):
    def __init__(self, label):
        self.label = label

    def process(self, key, context, elements):
        yield f"{self.label} {key} {context.window().start} {len(elements)}"


class Tally(KeyedProcessFunction):
    """Counts in a map. Native code leaves some of its calls to the interpreter, once begun.

    Both its maps have a time to live. That of the counts never runs out. The other map has a copy
    of each count, which expires and is swept while the job runs, but must never be a wrong one.
    """

    def open(self, runtime_context):
        def expiring(name, ttl):
            descriptor = MapStateDescriptor(name, Types.LONG(), Types.LONG())
            descriptor.enable_time_to_live(StateTtlConfig.new_builder(ttl).build())
            return runtime_context.get_map_state(descriptor)

        self.tally = expiring("tally", Time.days(365))
        self.recent = expiring("recent", Time.milliseconds(60))

    def process_element(self, value, ctx):
        slot = value[2] % 3
        count = (self.tally.get(slot) or 0) + 1
        if (self.recent.get(slot) or count - 1) != count - 1:
            yield f"outdated copy {value[1]} {slot}"
        self.tally.put(slot, count)
        self.recent.put(slot, count)
        shift = 70 if value[2] % 5 == 0 else 0  # which takes the number past 64 bits
        yield f"tally {value[1]} {slot} {count << shift >> shift}"


class Total(AggregateFunction):
    def create_accumulator(self):
        return 0

    def add(self, value, accumulator):
        return accumulator + value[2]

    def get_result(self, accumulator):
        return f"total {accumulator}"

    def merge(self, a, b):
        return a + b


class Pair(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield f"pair {left[0]} {right[0]}"


def running_count(events):
    ones = events.map(lambda value: (value[1], 1)).key_by(lambda pair: pair[0])
    counts = ones.reduce(lambda a, b: (a[0], a[1] + b[1]))
    return counts.map(lambda pair: f"reduce {pair[0]} {pair[1]}")


def parts_of(shape):
    if shape >= SHAPES:
        return random.Random(shape).sample(["tally", "total", "pair", "reduce"], 2)
    return random.Random(shape).sample(["count", "sliding", "session", "record"], 2)


def build(shape, settings, rng):
    """The job, with parallelisms and a rolling policy that `rng` chooses."""
    env = new_env({"execution.checkpointing.dir": CHECKPOINTS, **settings}, rng.randint(1, 3))
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(DISORDER_MS))
    strategy = strategy.with_timestamp_assigner(lambda value, _: value[2])
    events = env.from_source(Events(shape), strategy, "events")
    keyed = events.key_by(lambda value: value[1])
    sliding = SlidingEventTimeWindows.of(Time.milliseconds(WINDOW_MS), Time.milliseconds(SLIDE_MS))
    sessions = EventTimeSessionWindows.with_gap(Time.milliseconds(GAP_MS))
    bounds = Duration.of_millis(0), Duration.of_millis(JOIN_MS)
    parts = {
        "count": lambda: keyed.process(Count()),
        "sliding": lambda: keyed.window(sliding).process(Size("sliding")),
        "session": lambda: keyed.window(sessions).process(Size("session")),
        "record": lambda: events.rebalance().map(lambda value: f"record {value[0]}"),
        "tally": lambda: keyed.process(Tally()),
        "total": lambda: keyed.window(sliding).aggregate(Total()),
        "pair": lambda: keyed.interval_join(keyed).between(*bounds).process(Pair()),
        "reduce": lambda: running_count(events),
    }
    first, second = (parts[name]() for name in parts_of(shape))
    policy = rng.choice([None, RollingPolicy.default_rolling_policy(part_size=150)])
    if shape % 2:
        sinks = [first.union(second).sink_to(file_sink(OUTPUT, policy))]
    else:
        sinks = [stream.sink_to(file_sink(OUTPUT, policy)) for stream in (first, second)]
    if rng.random() < 0.3:
        rng.choice([events, first, *sinks]).set_parallelism(rng.randint(1, 3))
    return env._new_job("execute", "job")

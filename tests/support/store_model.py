"""A function that does whatever its records say to keyed state, and a plain model of the results.

A script is a list of `(clock, calls)`. A call is `(key, steps, exits, watermark)`, and a step is
`(code, number)`. If `exits` is set, compiled code takes a side exit once the steps are done.
"""

import random
from collections import defaultdict

from headrace.common import Time, Types
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import AggregateFunction, KeyedProcessFunction, state
from support.tiers import uncompiled

ANY = Types.PICKLED_BYTE_ARRAY()
TTL_MS = 100

VALUE_GET, VALUE_SET, VALUE_EXTEND, LIST_GET, LIST_ADD, LIST_SET = range(6)
MAP_GET, MAP_HAS, MAP_IS_EMPTY, MAP_ITEMS, MAP_PUT, MAP_REMOVE = range(6, 12)
SUM_GET, SUM_ADD, MEAN_GET, MEAN_ADD, TIMER_SET, TIMER_DELETE, CLEAR = range(12, 19)
_CODES = [*range(19), LIST_ADD, MAP_PUT, MAP_PUT, MAP_GET, TIMER_SET]
_STATES = "value", "list", "map", "sum", "mean"


def script(seed, batches=40, size=25):
    chance, clock, watermark, result = random.Random(seed), 0, 0, []
    for _ in range(batches):
        clock += chance.choice([0, 1, 20, 49, 50, 51, 99, 100])
        calls = []
        for _ in range(size):
            watermark += (is_rising := chance.random() < 0.05) * 7
            steps = [
                (chance.choice(_CODES), watermark + chance.randrange(40))
                for _ in range(chance.randint(1, 5))
            ]
            key = "ключ" * (n := int(chance.expovariate(0.3))) + str(n)
            calls.append((key, steps, chance.random() < 0.15, watermark * is_rising))
        result.append((clock, calls))
    return result


class WhenTold(WatermarkGenerator):
    def on_event(self, call, timestamp, output):
        if call[3]:
            output.emit_watermark(call[3])


class Mean(AggregateFunction):
    def create_accumulator(self):
        return [0, 0]

    def add(self, value, accumulator):
        accumulator[0] += value
        accumulator[1] += 1
        return accumulator

    def get_result(self, accumulator):
        return accumulator[0] // accumulator[1]

    def merge(self, a, b):
        raise NotImplementedError


def time_to_live(renews_on_read, shows_expired):
    """A sweep runs by the real clock. It would decide what is shown, so those states have none."""
    builder = state.StateTtlConfig.new_builder(Time.milliseconds(TTL_MS))
    if renews_on_read:
        builder.update_ttl_on_read_and_write()
    if shows_expired:
        builder.return_expired_if_not_cleaned_up().disable_cleanup_in_background()
    return builder.build()


class Obedient(KeyedProcessFunction):
    """`rules` is None, or what `time_to_live` takes. It emits its key with all that it reads."""

    def __init__(self, rules):
        self.rules = rules

    def open(self, context):
        descriptors = [
            state.ValueStateDescriptor("value", ANY),
            state.ListStateDescriptor("list", ANY),
            state.MapStateDescriptor("map", ANY, ANY),
            state.ReducingStateDescriptor("sum", lambda a, b: a + b, ANY),
            state.AggregatingStateDescriptor("mean", Mean(), ANY),
        ]
        for each in descriptors if self.rules else ():
            each.enable_time_to_live(time_to_live(*self.rules))
        self.value = context.get_state(descriptors[0])
        self.list = context.get_list_state(descriptors[1])
        self.map = context.get_map_state(descriptors[2])
        self.sum = context.get_reducing_state(descriptors[3])
        self.mean = context.get_aggregating_state(descriptors[4])

    def process_element(self, call, ctx):
        read = ""
        for code, number in call[1]:
            read = f"{read}{self.step(code, number, ctx)};"
        yield call[0], uncompiled(read) if call[2] else read

    def step(self, code, number, ctx):
        name = f"n{number % 6}"
        if code == VALUE_GET:
            return f"{self.value.value()}"
        if code == LIST_GET:
            return ",".join([f"{n}{text}" for n, text in self.list.get()])
        if code == MAP_GET:
            return f"{self.map.get(name)}"
        if code == MAP_HAS:
            return f"{self.map.contains(name)}"
        if code == MAP_IS_EMPTY:
            return f"{self.map.is_empty()}"
        if code == MAP_ITEMS:
            return ",".join(sorted([f"{key}={value}" for key, value in self.map.items()]))
        if code == SUM_GET:
            return f"{self.sum.get()}"
        if code == MEAN_GET:
            return f"{self.mean.get()}"
        if code == VALUE_SET:
            self.value.update(name if number % 4 else None)
        elif code == VALUE_EXTEND:
            self.value.update(f"{self.value.value() or ''}é")
        elif code == LIST_ADD:
            self.list.add((number, name))
        elif code == LIST_SET:
            self.list.update([(n, name) for n in range(number % 3)])
        elif code == MAP_PUT:
            self.map.put(name, f"{number}")
        elif code == MAP_REMOVE:
            self.map.remove(name)
        elif code == SUM_ADD:
            self.sum.add(number)
        elif code == MEAN_ADD:
            self.mean.add(number)
        elif code == TIMER_SET:
            ctx.timer_service().register_event_time_timer(number // 5 * 5)
        elif code == TIMER_DELETE:
            ctx.timer_service().delete_event_time_timer(number // 5 * 5)
        elif number % 5 == 0:
            self.value.clear()
        elif number % 5 == 1:
            self.list.clear()
        elif number % 5 == 2:
            self.map.clear()
        elif number % 5 == 3:
            self.sum.clear()
        else:
            self.mean.clear()
        return ""

    def on_timer(self, timestamp, ctx):
        self.sum.add(1)
        read = f"{timestamp}:{self.sum.get()}"
        yield ctx.get_current_key(), uncompiled(read) if timestamp % 4 == 0 else read


class _Key:
    """One key's state. Each state is a dict of `[value, stamp]`, by a name or by a number."""

    def __init__(self, rules):
        self.ttl = TTL_MS if rules else float("inf")
        self.renews, self.shows = rules or (False, False)
        self.units = {name: {} for name in _STATES}
        self.timers, self.now, self.added = set(), 0, 0

    def read(self, name, place=0):
        if (unit := self.units[name].get(place)) is None:
            return None
        if unit[1] + self.ttl <= self.now:
            del self.units[name][place]
            return unit[0] if self.shows else None
        unit[1] = self.now if self.renews else unit[1]
        return unit[0]

    def read_all(self, name):
        found = [(place, self.read(name, place)) for place in list(self.units[name])]
        return [each for each in found if each[1] is not None]

    def write(self, name, value, place=0):
        self.units[name][place] = [value, self.now]

    def append(self, item):
        self.added += 1
        self.write("list", item, self.added)

    def step(self, code, number):
        name, units = f"n{number % 6}", self.units
        reads = {
            VALUE_GET: lambda: self.read("value"),
            LIST_GET: lambda: ",".join(f"{n}{text}" for _, (n, text) in self.read_all("list")),
            MAP_GET: lambda: self.read("map", name),
            MAP_HAS: lambda: self.read("map", name) is not None,
            MAP_IS_EMPTY: lambda: (
                not any(
                    self.shows or stamp + self.ttl > self.now for _, stamp in units["map"].values()
                )
            ),
            MAP_ITEMS: lambda: ",".join(sorted(f"{k}={v}" for k, v in self.read_all("map"))),
            SUM_GET: lambda: self.read("sum"),
            MEAN_GET: lambda: sum(seen) // len(seen) if (seen := self.read("mean")) else None,
        }
        writes = {
            VALUE_SET: lambda: self.write("value", name) if number % 4 else units["value"].clear(),
            VALUE_EXTEND: lambda: self.write("value", (self.read("value") or "") + "é"),
            LIST_ADD: lambda: self.append((number, name)),
            LIST_SET: lambda: [units["list"].clear(), *map(self.append, items)],
            MAP_PUT: lambda: self.write("map", str(number), name),
            MAP_REMOVE: lambda: units["map"].pop(name, None),
            SUM_ADD: lambda: self.write("sum", (self.read("sum") or 0) + number),
            MEAN_ADD: lambda: self.write("mean", [*(self.read("mean") or ()), number]),
            TIMER_SET: lambda: self.timers.add(number // 5 * 5),
            TIMER_DELETE: lambda: self.timers.discard(number // 5 * 5),
            CLEAR: lambda: units[_STATES[number % 5]].clear(),
        }
        if code in reads:
            return str(reads[code]())
        items = [(n, name) for n in range(number % 3)]
        writes[code]()
        return ""

    def fire(self, watermark):
        for time in sorted(time for time in self.timers if time <= watermark):
            self.timers.remove(time)
            self.step(SUM_ADD, 1)
            yield f"{time}:{self.step(SUM_GET, 0)}"


def expected(batches, rules):
    """What `Obedient` emits for each key, in order, by the end of its input."""
    keys, results = defaultdict(lambda: _Key(rules)), defaultdict(list)

    def fire(watermark, clock):
        for key, own in keys.items():
            own.now = clock
            results[key] += own.fire(watermark)

    for clock, calls in batches:
        for key, steps, _, watermark in calls:
            keys[key].now = clock
            results[key].append("".join(keys[key].step(*step) + ";" for step in steps))
            if watermark:
                fire(watermark, clock)
    fire(float("inf"), batches[-1][0])
    return dict(results)

"""How the processor time of one hot key grows with its size, on each tier.

Each case runs at 1, 4 and 16 times its size, in a process of its own. A case whose work is linear
has a growth near 4 from one size to the next, and a quadratic one near 16. The native tier is
forced, and the time that it spends compiling is left out. The run fails if a case grows faster
than `--limit` on a tier, unless Python's own operation does so too.
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any
from unittest import mock

from headrace._engine.native.chain import NativeChain
from headrace._engine.native.tier import Tier
from headrace.common import Configuration, Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    DataStream,
    KeyedProcessFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.state import (
    ListStateDescriptor,
    MapStateDescriptor,
    StateTtlConfig,
    ValueStateDescriptor,
)
from headrace.datastream.window import (
    CountEvictor,
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
)

FACTORS = 1, 4, 16
TIERS = "off", "always"
NOISE_SECONDS = 0.25
"""Growth is not judged on a run that is shorter than this."""
ANY = Types.PICKLED_BYTE_ARRAY()

Build = Callable[[StreamExecutionEnvironment, int], DataStream]


@dataclass
class Case:
    build: Build
    size: int
    is_linear_in_python: bool = True


CASES: dict[str, Case] = {}


# Input


def in_order(size: int) -> Iterable[int]:
    return range(size)


def shuffled(size: int) -> Iterable[int]:
    return (n * 7919 % size for n in range(size))


def backwards_in_pairs(size: int) -> Iterable[int]:
    """Every other record starts a session, and the next joins it to all the later ones."""
    return (n ^ 1 for n in backwards(size))


def backwards(size: int) -> Iterable[int]:
    return reversed(range(size))


def hot_key(env: StreamExecutionEnvironment, times: Iterable[int], lag_ms: int = 10**9) -> Any:
    """Each record is its own timestamp, and the watermark is so far behind."""
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(lag_ms))
    strategy = strategy.with_timestamp_assigner(lambda n, _: n)
    return env.from_collection(times).assign_timestamps_and_watermarks(strategy).key_by(lambda _: 0)


def now_and_then(n: int) -> int:
    """One call in 200 needs the interpreter, for an integer of more than 64 bits."""
    return (n + 1) * 2**62 * 4 // 2**62 if n % 200 == 199 else n


# Keyed state


class Stateful(KeyedProcessFunction):
    def __init__(self, step: Callable[[Any, int, Any], Any]) -> None:
        self.step = step

    def open(self, runtime_context: Any) -> None:
        self.value = runtime_context.get_state(ValueStateDescriptor("value", ANY))
        self.items = runtime_context.get_list_state(ListStateDescriptor("items", ANY))
        self.map = runtime_context.get_map_state(MapStateDescriptor("map", ANY, ANY))

    def process_element(self, n: int, ctx: Any) -> Iterator[int]:
        if self.step(self, n, ctx) == -1:
            yield n


def stateful(size: int = 20_000, is_linear_in_python: bool = True) -> Callable[[Any], None]:
    def register(step: Any) -> None:
        CASES[step.__name__.replace("_", " ")] = Case(
            lambda env, count: hot_key(env, in_order(count)).process(Stateful(step)),
            size,
            is_linear_in_python,
        )

    return register


@stateful()
def value_list_append(state: Any, n: int, ctx: Any) -> None:
    items = state.value.value() or []
    items.append((n, str(n)))
    state.value.update(items)


@stateful()
def value_list_assignment(state: Any, n: int, ctx: Any) -> None:
    items = state.value.value() or [0]
    if n >= len(items):
        items = items + items
    items[n] = n
    state.value.update(items)


@stateful()
def value_list_as_stack(state: Any, n: int, ctx: Any) -> None:
    items = state.value.value() or []
    items += [n, n]
    items.pop()
    state.value.update(items)


@stateful()
def value_list_in_dict(state: Any, n: int, ctx: Any) -> None:
    held = state.value.value() or {"count": 0, "items": []}
    held["items"].append(n)
    held["count"] += 1
    state.value.update(held)


@stateful()
def value_nested_lists(state: Any, n: int, ctx: Any) -> None:
    rows = state.value.value() or [[], []]
    rows[n % 2].append(n)
    state.value.update(rows)


@stateful()
def value_dict(state: Any, n: int, ctx: Any) -> None:
    counts = state.value.value() or {}
    counts[n] = counts.get(n // 2, 0) + 1
    state.value.update(counts)


@stateful()
def value_set(state: Any, n: int, ctx: Any) -> None:
    seen = state.value.value() or set()
    seen.add(n)
    state.value.update(seen)


@stateful(2_000, is_linear_in_python=False)
def value_text_append(state: Any, n: int, ctx: Any) -> None:
    state.value.update((state.value.value() or "") + "some words ")


@stateful()
def value_text_length(state: Any, n: int, ctx: Any) -> int:
    text = state.value.value() or "é"
    if len(text) < 8 * n:
        state.value.update(text + text)
    return len(text) + ord(text[len(text) // 2])


@stateful()
def list_state(state: Any, n: int, ctx: Any) -> None:
    state.items.add((n, str(n)))


@stateful()
def list_state_with_interpreted_calls(state: Any, n: int, ctx: Any) -> None:
    state.items.add(now_and_then(n))


@stateful()
def map_state(state: Any, n: int, ctx: Any) -> None:
    state.map.put(n, n)
    state.map.remove(n // 2)


@stateful()
def map_state_with_interpreted_calls(state: Any, n: int, ctx: Any) -> None:
    state.map.put(n, now_and_then(n))


@stateful()
def timers(state: Any, n: int, ctx: Any) -> None:
    ctx.timer_service().register_event_time_timer(n * 7919 % 1_000_003)
    ctx.timer_service().delete_event_time_timer(n // 2 * 7919 % 1_000_003)


@stateful()
def timers_with_interpreted_calls(state: Any, n: int, ctx: Any) -> None:
    ctx.timer_service().register_event_time_timer(now_and_then(n))


class Gather(AggregateFunction):
    def create_accumulator(self) -> list[int]:
        return []

    def add(self, value: int, accumulator: list[int]) -> list[int]:
        accumulator.append(value)
        return accumulator

    def merge(self, a: list[int], b: list[int]) -> list[int]:
        return a + b

    def get_result(self, accumulator: list[int]) -> int:
        return len(accumulator)


def extended(ours: list[int], theirs: list[int]) -> list[int]:
    ours.extend(theirs)
    return ours


def as_lists(env: StreamExecutionEnvironment, size: int) -> Any:
    return hot_key(env, in_order(size)).map(lambda n: [n]).key_by(lambda _: 0)


class Beside(KeyedProcessFunction):
    """Every other record has a key of its own, whose state comes and goes."""

    def open(self, runtime_context: Any) -> None:
        self.items = runtime_context.get_list_state(ListStateDescriptor("items", ANY))

    def process_element(self, n: int, ctx: Any) -> None:
        self.items.add(n)
        if n % 2:
            self.items.clear()


CASES["list state beside passing keys"] = Case(
    lambda env, size: (
        env.from_collection(range(size)).key_by(lambda n: n % 2 * n).process(Beside())
    ),
    100_000,
)


class Expiring(Stateful):
    def open(self, runtime_context: Any) -> None:
        items, entries = ListStateDescriptor("items", ANY), MapStateDescriptor("map", ANY, ANY)
        for descriptor in items, entries:
            descriptor.enable_time_to_live(StateTtlConfig.new_builder(Time.hours(1)).build())
        self.items = runtime_context.get_list_state(items)
        self.map = runtime_context.get_map_state(entries)


class Emitting(Stateful):
    def process_element(self, n: int, ctx: Any) -> Iterator[Any]:
        self.step(self, n, ctx)
        yield self.value.value()


def add_to_both(state: Any, n: int, ctx: Any) -> None:
    state.items.add(n)
    state.map.put(n, state.map.get(n // 2) or state.map.is_empty())


def append_number(state: Any, n: int, ctx: Any) -> None:
    items = state.value.value() or []
    items.append(n)
    state.value.update(items)


def interpreted_length(items: list[int]) -> int:
    return len(items) * 2**64 >> 64


CASES["list and map state that expire"] = Case(
    lambda env, size: hot_key(env, in_order(size)).process(Expiring(add_to_both)), 5_000
)
CASES["value list to the interpreter"] = Case(
    lambda env, size: (
        hot_key(env, in_order(size)).process(Emitting(append_number)).map(interpreted_length)
    ),
    1_000,
    is_linear_in_python=False,  # each record is a copy of the list, on either tier
)
CASES["reduce into a list"] = Case(
    lambda env, size: as_lists(env, size).reduce(extended).map(lambda items: items[-1]), 1_000
)


# Windows and joins


class Count(ProcessWindowFunction):
    def process(self, key: int, context: Any, elements: Any) -> Iterator[int]:
        yield len(elements)


class Pairs(ProcessJoinFunction):
    def process_element(self, left: int, right: int, ctx: Any) -> Iterator[int]:
        yield now_and_then(left) if left < 0 else right


def ms(count: int) -> Time:
    return Time.milliseconds(count)


def windowed(
    name: str, order: Callable[[int], Iterable[int]], then: Callable[[Any], Any], size: int = 10_000
) -> None:
    CASES[name] = Case(lambda env, count: then(hot_key(env, (10 * n for n in order(count)))), size)


def sessions(keyed: Any, gap_ms: int) -> Any:
    return keyed.window(EventTimeSessionWindows.with_gap(ms(gap_ms)))


def one_window(keyed: Any) -> Any:
    return keyed.window(TumblingEventTimeWindows.of(ms(10**9)))


def sliding(keyed: Any) -> Any:
    return keyed.window(SlidingEventTimeWindows.of(ms(10**9), ms(10**9 // 4)))


def late_records(env: StreamExecutionEnvironment, size: int) -> DataStream:
    """Many windows have fired and are kept, and one record in fifty comes late for one."""
    times = (n // 2 if n % 50 == 49 else n for n in range(size))
    windows = hot_key(env, times, 0).window(TumblingEventTimeWindows.of(ms(2)))
    result: DataStream = windows.allowed_lateness(10**9).reduce(max)
    return result


def joined(
    order: Callable[[int], Iterable[int]], sign: int = 1
) -> Callable[[StreamExecutionEnvironment, int], Any]:
    def build(env: StreamExecutionEnvironment, size: int) -> Any:
        left, right = (hot_key(env, (sign * n for n in order(size))) for _ in range(2))
        return left.interval_join(right).between(ms(0), ms(1)).process(Pairs())

    return build


windowed("window aggregate into a list", in_order, lambda k: one_window(k).aggregate(Gather()))
windowed("window process", in_order, lambda k: one_window(k).process(Count()), 50_000)
windowed("sliding process", in_order, lambda k: sliding(k).process(Count()))
windowed("window evictor", in_order, lambda k: one_window(k).evictor(CountEvictor(9)).reduce(max))
windowed("count window", in_order, lambda k: k.count_window(10**9).process(Count()))
windowed("sliding count window", in_order, lambda k: k.count_window(20, 5).process(Count()))
windowed("one session process", in_order, lambda k: sessions(k, 30).process(Count()))
windowed("one session into a list", in_order, lambda k: sessions(k, 30).aggregate(Gather()))
windowed("merging sessions process", shuffled, lambda k: sessions(k, 12).process(Count()), 5_000)
windowed(
    "sessions with interpreted calls",
    in_order,
    lambda keyed: sessions(keyed, 10).reduce(lambda a, b: now_and_then(b // 10)),
)
windowed("merging backwards", backwards_in_pairs, lambda k: sessions(k, 12).process(Count()), 5_000)
CASES["window with late records"] = Case(late_records, 10_000)
CASES["interval join with interpreted calls"] = Case(joined(backwards, -1), 5_000)
for each in in_order, shuffled, backwards:
    label = each.__name__.replace("_", " ")
    windowed(f"sessions {label}", each, lambda keyed: sessions(keyed, 3).reduce(max), 5_000)
    CASES[f"interval join {label}"] = Case(joined(each), 5_000)


# Operations within one call, whose argument is the size

NUMBERS = list(range(200_000))
SQUARES = {n: n * n for n in NUMBERS}
ROWS = {size: NUMBERS[:size] for size in (2_000 * factor for factor in FACTORS)}
TEXT = "é" * 200_000


def within_a_call(is_linear_in_python: bool = True) -> Callable[[Any], None]:
    def register(function: Any) -> None:
        CASES[f"call: {function.__name__.replace('_', ' ')}"] = Case(
            lambda env, size: env.from_collection([size] * 50).map(function),
            2_000,
            is_linear_in_python,
        )

    return register


@within_a_call()
def list_append(size: int) -> int:
    return len([n * 2 for n in range(size)])


@within_a_call()
def list_assignment(size: int) -> int:
    totals = [0] * size
    for n in range(1, size):
        totals[n] = totals[n - 1] + n
    return totals[-1]


@within_a_call()
def list_as_stack(size: int) -> int:
    stack = [0]
    for n in range(size):
        stack.append(n)
        stack.append(n)
        stack.pop()
    return len(stack)


@within_a_call()
def list_insert_near_the_end(size: int) -> int:
    items = [0]
    for n in range(size):
        items.insert(len(items) - 1, n)
    return len(items)


@within_a_call()
def list_index_of_an_early_item(size: int) -> int:
    items = list(range(size))
    return sum(items.index(n % 3) for n in range(size))


@within_a_call(is_linear_in_python=False)
def list_pop_first(size: int) -> int:
    items, total = list(range(size)), 0
    while items:
        total += items.pop(0)
    return total


@within_a_call()
def in_a_dict(size: int) -> int:
    known = {n: n for n in range(size)}
    return sum(1 for n in range(size) if 2 * n in known)


@within_a_call()
def in_a_set(size: int) -> int:
    known = set(range(size))
    return sum(1 for n in range(size) if 2 * n in known)


@within_a_call()
def text_append(size: int) -> int:
    text = ""
    for n in range(size):
        text += f"{n},"
    return len(text)


@within_a_call()
def text_index(size: int) -> int:
    text = "aé" * size
    return sum(1 for n in range(len(text)) if text[n] == "a")


@within_a_call()
def text_find_from(size: int) -> int:
    text, at = "a long word " * size, 0
    for _ in range(size):
        at = text.find("word", at) + 1
    return at


@within_a_call()
def constant_dict_and_list(size: int) -> int:
    return sum(SQUARES[NUMBERS[n]] for n in range(size))


@within_a_call()
def constant_rows(size: int) -> int:
    return sum(ROWS[size][n] for n in range(size))


@within_a_call()
def constant_text(size: int) -> int:
    return sum(ord(TEXT[n]) for n in range(size))


# Measuring


def measure(name: str, tier: str) -> tuple[list[float], str]:
    """The seconds at each size, and what the native tier made of the largest."""
    compiling, plan, seconds = 0.0, Tier._plan, []
    chains: list[NativeChain] = []

    def timed_plan(self: Tier) -> None:
        nonlocal compiling
        began = time.process_time()
        plan(self)
        compiling += time.process_time() - began
        chains.extend([self.chain] if isinstance(self.chain, NativeChain) else [])

    for factor in FACTORS:
        settings = Configuration().set_string("execution.native-tier", tier)
        env = StreamExecutionEnvironment.get_execution_environment(settings)
        CASES[name].build(env, CASES[name].size * factor).filter(lambda n: n == -1).print()
        chains.clear()
        compiling, began = 0.0, time.process_time()
        with mock.patch.object(Tier, "_plan", timed_plan):
            env.execute()
        seconds.append(time.process_time() - began - compiling)
    reasons = (stage.deoptimised for chain in chains for stage in chain.stages.values())
    return seconds, next((each for each in reasons if each and "planned anew" not in each), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names contain one of these")
    parser.add_argument("--limit", type=float, default=7, help="the growth that fails a case")
    arguments = parser.parse_args()
    failed, interpreted = [], 0.0
    print(f"{'case':38}{'tier':8}{'x1':>7}{'x4':>7}{'x16':>7} growth  left native code, since it")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, case in CASES.items():
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            for tier in TIERS:
                seconds, reason = pool.submit(measure, name, tier).result()
                growth = seconds[-1] / seconds[-2]
                times = "".join(f"{each:7.2f}" for each in seconds)
                print(f"{name:38}{tier:8}{times}{growth:7.1f}  {reason}", flush=True)
                is_judged = case.is_linear_in_python and seconds[-1] > NOISE_SECONDS
                interpreted = seconds[-1] if tier == "off" else interpreted
                # A case that leaves native code between two sizes only catches up.
                is_behind = tier == "off" or seconds[-1] > 2 * interpreted
                if is_judged and is_behind and growth > arguments.limit:
                    failed.append(f"{name} ({tier})")
    if failed:
        sys.exit(f"These grow too fast: {', '.join(failed)}")


if __name__ == "__main__":
    main()

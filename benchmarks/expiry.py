"""What a time to live costs a compiled job, for each kind of state.

Each job reads lines of keys and amounts, and keeps a little state for each of its keys. It runs
with no time to live, with one that writes renew, and with one that reads renew too. A time is the
least processor time of several runs, in which the three take turns. The time to live is longer than
the pause between two records of a key, so all three keep the same state and give the same results,
and it is short enough that the sweep runs. The script fails if one costs more than `--limit`.
"""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from headrace.common import Configuration, Time, Types, WatermarkStrategy
from headrace.datastream import AggregateFunction, KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.state import (
    AggregatingStateDescriptor,
    ListStateDescriptor,
    MapStateDescriptor,
    ReducingStateDescriptor,
    StateTtlConfig,
    ValueStateDescriptor,
)

LONG = Types.LONG()
TTL = Time.seconds(1)
RULES: dict[str, StateTtlConfig | None] = {
    "none": None,
    "on write": StateTtlConfig.new_builder(TTL).build(),
    "on read too": StateTtlConfig.new_builder(TTL).update_ttl_on_read_and_write().build(),
}


class Mean(AggregateFunction):
    def create_accumulator(self) -> tuple[int, int]:
        return 0, 0

    def add(self, value: int, accumulator: tuple[int, int]) -> tuple[int, int]:
        return accumulator[0] + value, accumulator[1] + 1

    def get_result(self, accumulator: tuple[int, int]) -> int:
        return accumulator[0] // accumulator[1]

    def merge(self, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
        return a[0] + b[0], a[1] + b[1]


def count(state: Any, amount: int) -> int:
    state.update(total := (state.value() or 0) + 1)
    return total


def last_few(state: Any, amount: int) -> int:
    state.add(amount)
    amounts = state.get()
    if len(amounts) == 4:
        state.clear()
    return sum(amounts)


def tally(state: Any, amount: int) -> int:
    state.put(amount % 4, total := (state.get(amount % 4) or 0) + 1)
    return total


def fold(state: Any, amount: int) -> int:
    state.add(amount)
    return state.get()


# For each kind of state: its descriptor, the method that gets it, and what a record does with it.
KINDS: dict[str, tuple[Callable[[], Any], str, Callable[[Any, int], int]]] = {
    "value": (lambda: ValueStateDescriptor("s", LONG), "get_state", count),
    "list": (lambda: ListStateDescriptor("s", LONG), "get_list_state", last_few),
    "map": (lambda: MapStateDescriptor("s", LONG, LONG), "get_map_state", tally),
    "reducing": (lambda: ReducingStateDescriptor("s", max, LONG), "get_reducing_state", fold),
    "aggregating": (
        lambda: AggregatingStateDescriptor("s", Mean(), LONG),
        "get_aggregating_state",
        fold,
    ),
}


class Keeper(KeyedProcessFunction):
    def __init__(self, kind: str, rule: str) -> None:
        self.kind, self.rule = kind, rule

    def open(self, runtime_context: Any) -> None:
        declare, getter, self.use = KINDS[self.kind]
        descriptor = declare()
        if config := RULES[self.rule]:
            descriptor.enable_time_to_live(config)
        self.state = getattr(runtime_context, getter)(descriptor)

    def process_element(self, record: tuple[int, int], ctx: Any) -> Iterator[int]:
        if (result := self.use(self.state, record[1])) < 0:
            yield result


def parse(line: str) -> tuple[int, int]:
    key, amount = line.split(",")
    return int(key), int(amount)


def write_input(folder: Path, records: int, keys: int) -> None:
    """One file of a million lines, under as many names as it takes."""
    chance, first = random.Random(1), folder / "0.csv"
    lines = (f"{chance.randrange(keys)},{chance.randrange(1000)}\n" for _ in range(10**6))
    first.write_text("".join(lines))
    for number in range(1, records // 10**6):
        (folder / f"{number}.csv").write_bytes(first.read_bytes())


def seconds_of(folder: Path, kind: str, rule: str) -> float:
    env = StreamExecutionEnvironment.get_execution_environment(Configuration()).set_parallelism(1)
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), str(folder))
    lines = env.from_source(source.build(), WatermarkStrategy.no_watermarks(), "lines")
    lines.map(parse).key_by(lambda record: record[0]).process(Keeper(kind, rule)).print()
    began = time.process_time()
    env.execute("expiry")
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"some of: {', '.join(KINDS)}")
    parser.add_argument("--millions", type=int, default=40, help="of records")
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--limit", type=float, default=0.3, help="the cost that fails a job")
    arguments = parser.parse_args()
    records, worst = arguments.millions * 10**6, 0.0
    print(f"{'state':14}{'records/s':>12}" + "".join(f"{rule:>14}" for rule in [*RULES][1:]))
    with tempfile.TemporaryDirectory() as scratch:
        write_input(Path(scratch), records, arguments.keys)
        for kind in arguments.kinds or KINDS:
            runs = [
                [seconds_of(Path(scratch), kind, rule) for rule in RULES]
                for _ in range(arguments.runs)
            ]
            plain, *expiring = map(min, zip(*runs, strict=True))
            costs = [each / plain - 1 for each in expiring]
            worst = max(worst, *costs)
            line = "".join(f"{cost:+14.0%}" for cost in costs)
            print(f"{kind:14}{records / plain:12,.0f}{line}", flush=True)
    if worst > arguments.limit:
        sys.exit(f"a time to live costs {worst:.0%}, which is more than {arguments.limit:.0%}")


if __name__ == "__main__":
    main()

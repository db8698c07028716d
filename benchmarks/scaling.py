"""How the cost of pending timers and open sessions grows with their number.

Each record has its own key and its own time, in a scattered order, and no watermark comes before
the end. So all timers or sessions are pending at once, and then all fire. Each run is a process of
its own, timed around `execute`.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from headrace.common import Time, WatermarkStrategy
from headrace.datastream import DataStream, KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.data_stream import KeyedStream
from headrace.datastream.window import EventTimeSessionWindows

SCATTER = 7_919  # a prime, so that every time is used once


class Remind(KeyedProcessFunction):
    def process_element(self, number: int, ctx: KeyedProcessFunction.Context) -> None:
        ctx.timer_service().register_event_time_timer(ctx.timestamp() + 1000)

    def on_timer(self, timestamp: int, ctx: KeyedProcessFunction.OnTimerContext) -> Iterator[int]:
        yield ctx.get_current_key()


def timers(keyed: KeyedStream) -> DataStream:
    return keyed.process(Remind())


def sessions(keyed: KeyedStream) -> DataStream:
    return keyed.window(EventTimeSessionWindows.with_gap(Time.seconds(1))).reduce(max)


JOBS = {"timers": timers, "sessions": sessions}


def seconds_for(job: str, count: int) -> float:
    env = StreamExecutionEnvironment.get_execution_environment()
    times = WatermarkStrategy.no_watermarks().with_timestamp_assigner(
        lambda number, _: number * SCATTER % count
    )
    numbers = env.from_source(NumberSequenceSource(1, count), times, "numbers")
    fired = JOBS[job](numbers.key_by(lambda number: number))
    counts = fired.map(lambda _: 1).key_by(lambda _: 0).reduce(lambda a, b: a + b)
    began = time.perf_counter()
    with counts.filter(lambda seen: seen >= count).execute_and_collect() as results:
        if list(results) != [count]:
            raise SystemExit(f"not all {job} fired once")
    return time.perf_counter() - began


def median_seconds(job: str, count: int, repeat: int) -> float:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        return statistics.median(pool.map(seconds_for, [job] * repeat, [count] * repeat))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="and ten times as many")
    parser.add_argument("--repeat", type=int, default=5)
    asked = parser.parse_args()
    for job in JOBS:
        few, many = (median_seconds(job, asked.count * n, asked.repeat) for n in (1, 10))
        print(
            f"{job}: {asked.count:,} take {few:.2f} s, and {asked.count * 10:,} take {many:.2f} s, "
            f"which is {many / few:.1f} times as long",
            flush=True,
        )


if __name__ == "__main__":
    main()

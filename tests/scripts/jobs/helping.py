"""Functions that start processes, in a script with no `if __name__ == "__main__"`.

The arguments are the parallelism, `execute` or `collect`, and the start methods to try.
"""

import functools
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

from headrace.datastream import MapFunction, StreamExecutionEnvironment

PARALLELISM, RUN, *METHODS = sys.argv[1:]
FACTOR = None


@dataclass(frozen=True)
class Scaled:
    number: int


def set_factor(factor):
    global FACTOR
    FACTOR = factor


@functools.cache
def scale(number):
    return Scaled(number * FACTOR)


def sleep(has_started):
    if has_started:
        has_started.set()
    while True:
        time.sleep(0.05)


def speak():
    print("a helper prints", end="!\n")
    logging.getLogger("helper").warning("a helper logs")


def status_after(context, number, waits):
    has_started = context.Event() if waits else None
    helper = context.Process(target=sleep, args=[has_started])
    helper.start()
    if has_started:
        has_started.wait()
    os.kill(helper.pid, number)
    helper.join()
    return helper.exitcode


def check_programs():
    for number in signal.SIGTERM, signal.SIGINT:
        with subprocess.Popen(["sleep", "1000"]) as program:
            program.send_signal(number)
            assert program.wait() == -number


def check(method):
    with ThreadPoolExecutor() as threads:
        threads.submit(check_programs).result()
    check_programs()
    context = multiprocessing.get_context(method)
    assert status_after(context, signal.SIGTERM, waits=False) == -signal.SIGTERM
    assert status_after(context, signal.SIGTERM, waits=True) == -signal.SIGTERM
    assert status_after(context, signal.SIGINT, waits=True) == 1
    with context.Pool(1, set_factor, [3]) as pool:
        assert pool.map(scale, [1, 2]) == [Scaled(3), Scaled(6)]
    speaker = context.Process(target=speak)
    speaker.start()
    speaker.join()
    return f"{method} works"


class WithPool(MapFunction):
    """It never shuts its pool down, and leaves a daemon, as a script may."""

    def open(self, context):
        self.pools = {}

    @staticmethod
    def doubled(scaled):
        return Scaled(2 * scaled.number)

    def map(self, method):
        assert multiprocessing.get_start_method() == METHODS[0]
        context = multiprocessing.get_context(method)
        pool = self.pools[method] = ProcessPoolExecutor(1, context)
        assert pool.submit(self.doubled, Scaled(2)).result() == Scaled(4)
        context.Process(target=sleep, args=[None], daemon=True).start()
        return method


print("the script runs", flush=True)
logging.basicConfig()
signal.signal(signal.SIGINT, signal.default_int_handler)
multiprocessing.set_start_method(METHODS[0])
env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(int(PARALLELISM))
verdicts = env.from_collection(METHODS).rebalance().map(WithPool()).map(check)
if RUN == "execute":
    verdicts.print()
    env.execute()
else:
    print(*verdicts.execute_and_collect(), sep="\n")

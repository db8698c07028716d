"""A job under faults for half an hour: is its output exact, and does anything that it uses grow?

Its operators are compiled, and state is on RocksDB, with incremental checkpoints on S3. Throughout,
processes are paused and the storage is taken away. For two thirds of the time, workers are killed
and the job is rescaled too, and for the first third the whole job is killed. So the supervisor and
the workers each live long enough to show a leak. The job's own messages go to standard error.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import psutil
from gauges import WORKERS, Gauges
from traffic import DISORDER_MS, GAP_MS, PARTITIONS, REACH_MS, WINDOW_MS, Traffic

from servers.kafka import Broker
from servers.running import running
from servers.s3 import BUCKET, S3Server
from support.jobs import committed_lines, wait_until
from support.processes import Shell

PATIENCE_SECONDS = 300
SETTINGS = {
    "execution.native-tier": "always",
    "state.backend.type": "rocksdb",
    "state.backend.rocksdb.memory.fixed-per-slot": "16 mb",
    "execution.checkpointing.incremental": "true",
    "execution.checkpointing.interval": "1 s",
    "execution.checkpointing.dir": f"s3://{BUCKET}/checkpoints",
    "execution.checkpointing.tolerable-failed-checkpoints": 100,
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 10_000,
}


class Soak:
    def __init__(self, shell, broker, storage, asked):
        self.shell, self.broker, self.storage = shell, broker, storage
        self.rng = random.Random(asked.seed)
        self.traffic = Traffic(broker, asked.rate, asked.seed)
        self.sessions = broker.new_topic(3)
        (local := shell.folder / "local").mkdir()
        self.variables = storage.client_environment() | {
            "TMPDIR": str(local),
            "HEADRACE_RUN_DIR": str(local),
        }
        self.pairs = shell.folder / "pairs"
        bucket = storage.folder / "data" / BUCKET
        self.gauges = Gauges(asked.minutes * 60, local, bucket, self.pairs)
        self.parallelism = WORKERS
        self.suffered = Counter()

    def start(self):
        keys = [f"-D{key}={value}" for key, value in SETTINGS.items()]
        places = self.broker.address, self.traffic.topic, self.sessions
        spans = DISORDER_MS, GAP_MS, REACH_MS, WINDOW_MS
        script = Path(__file__).with_name("job.py"), *places, *spans
        self.job = self.shell.headrace(
            "run", *keys, f"-Dparallelism.default={self.parallelism}", *script, **self.variables
        )
        self.gauges.pid = self.job.pid

    def some_process(self):
        job = psutil.Process(self.job.pid)
        return self.rng.choice(job.children() or [job])

    def next_parallelism(self):
        """Every other one is that which the gauges measure."""
        return self.rng.choice([1, 3, 4]) if self.parallelism == WORKERS else WORKERS

    def kill_worker(self):
        """At parallelism 1 the script's process may be the worker, and then there is none."""
        if not (workers := psutil.Process(self.job.pid).children()):
            return False
        with suppress(psutil.NoSuchProcess):
            self.rng.choice(workers).kill()

    def kill_job(self):
        print(self.job.kill().err, end="", file=sys.stderr)
        self.parallelism = self.next_parallelism()
        self.start()

    def rescale(self, parallelism=None):
        self.job.until(lambda: "RUNNING" in self.command("list"))
        self.parallelism = parallelism or self.next_parallelism()
        self.command("rescale", "soak", self.parallelism)

    def warm_up_supervisor(self):
        """The first time that it runs the worker itself, it loads RocksDB, which stays loaded."""
        for parallelism in (1, WORKERS):
            if parallelism != self.parallelism:
                self.rescale(parallelism)
                self.suffered["rescale"] += 1
            self.await_output()

    def command(self, *arguments):
        return self.shell.headrace(*arguments, **self.variables).ends(seconds=180).out

    def pause(self):
        pid = self.rng.choice([-self.job.pid, self.job.pid, self.some_process().pid])
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(self.rng.uniform(1, 6))
            os.kill(pid, signal.SIGCONT)

    def outage(self):
        with self.rng.choice([self.storage.stopped, self.storage.frozen])():
            time.sleep(self.rng.uniform(1, 6))

    def suffer(self, faults, until):
        """Most faults wait until output flows again. The rest may strike during a recovery."""
        while time.monotonic() < until:
            if self.rng.random() < 0.8:
                self.await_output()
            time.sleep(self.rng.uniform(2, 16))
            self.check_alive()
            self.inflict(self.rng.choice(faults))

    def check_alive(self):
        if self.job.popen.poll() is not None:
            sys.exit(f"the job has given up:\n{self.job.err}")

    def await_output(self):
        def count_files():
            self.check_alive()
            return len([*self.pairs.glob("*/part-*")])

        before, deadline = count_files(), time.monotonic() + PATIENCE_SECONDS
        while count_files() < before + 8:  # more than a restore commits
            if time.monotonic() > deadline:
                sys.exit(f"the job has stalled:\n{self.job.err}")
            time.sleep(1)

    def inflict(self, fault):
        self.suffered[fault.__name__] += fault() is not False

    def finish(self):
        """Returns what is wrong with the output."""
        self.traffic.end()
        topic, ended = self.traffic.topic, time.monotonic()

        def is_read():
            time.sleep(1)
            groups = topic, f"{topic}-sql"
            return all(self.broker.lag(each, topic) == [0] * PARTITIONS for each in groups)

        wait_until(is_read, 600)
        print(f"The last event was in a checkpoint after {time.monotonic() - ended:.0f} s")
        time.sleep(3)  # for the last watermark
        self.job.signal_all(signal.SIGTERM)
        print(self.job.ends(128 + signal.SIGTERM).err, end="", file=sys.stderr)
        wrong = []
        for name, got, right in (
            ("sessions", self.broker.read(self.sessions), self.traffic.sessions()),
            ("pairs", committed_lines(self.pairs), self.traffic.pairs()),
            ("totals", committed_lines(self.shell.folder / "totals"), self.traffic.totals()),
        ):
            got, right = Counter(got), Counter(right)
            lost, extra = (right - got).total(), (got - right).total()
            print(f"{right.total():,} {name}: {lost} lost, {extra} doubled or wrong")
            wrong += [name] * bool(lost or extra or not right)
        return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=400, help="events a second")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    with ExitStack() as stack:
        broker, storage = (stack.enter_context(running(each)) for each in (Broker, S3Server))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        soak = Soak(stack.enter_context(closing(Shell(folder))), broker, storage, asked)
        began, third = time.monotonic(), asked.minutes * 20
        mild = [soak.pause, soak.outage]
        harsh = [*mild, soak.kill_worker, soak.kill_worker, soak.rescale]
        soak.start()
        soak.suffer([*harsh, soak.kill_job, soak.kill_job], began + third)
        soak.warm_up_supervisor()
        soak.suffer(harsh, began + 2 * third)
        if soak.parallelism != WORKERS:
            soak.inflict(soak.rescale)
        soak.suffer(mild, began + 3 * third)
        print(f"{soak.traffic.count:,} events. Faults: {dict(soak.suffered)}")
        if problems := soak.finish() + soak.gauges.report():
            sys.exit(f"Wrong or growing: {', '.join(problems)}")


if __name__ == "__main__":
    main()

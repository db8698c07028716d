"""A job under faults for half an hour: is its output exact, and does anything that it uses grow?

State is on RocksDB, with incremental checkpoints on S3. For two thirds of the time, workers and the
whole job are killed, paused and rescaled, and the storage is taken away. In the last third there
are only pauses and outages, which the job's processes outlive.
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
from gauges import Gauges
from traffic import DISORDER_MS, GAP_MS, PARTITIONS, REACH_MS, Traffic

from servers.kafka import Broker
from servers.running import running
from servers.s3 import BUCKET, S3Server
from support.jobs import committed_lines, wait_until
from support.processes import Shell

SETTINGS = {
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
        self.gauges = Gauges(
            asked.minutes * 60, local, storage.folder / "data" / BUCKET, self.pairs
        )

    def start(self, parallelism):
        keys = [f"-D{key}={value}" for key, value in SETTINGS.items()]
        places = self.broker.address, self.traffic.topic, self.sessions
        script = Path(__file__).with_name("job.py"), *places, DISORDER_MS, GAP_MS, REACH_MS
        self.job = self.shell.headrace(
            "run", *keys, f"-Dparallelism.default={parallelism}", *script, **self.variables
        )
        self.gauges.pid = self.job.pid

    def some_process(self):
        job = psutil.Process(self.job.pid)
        return self.rng.choice(job.children() or [job])

    def kill_worker(self):
        if (process := self.some_process()).pid == self.job.pid:
            return self.kill_job()
        with suppress(psutil.NoSuchProcess):
            process.kill()

    def kill_job(self, parallelism=None):
        self.job.kill()
        self.start(parallelism or self.rng.randint(1, 4))

    def rescale(self):
        self.job.until(lambda: "soak" in self.shell.headrace("list", **self.variables).ends().out)
        self.shell.headrace("rescale", "soak", self.rng.randint(1, 4), **self.variables).ends()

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
        suffered = Counter()
        while time.monotonic() < until:
            time.sleep(self.rng.uniform(4, 16))
            if self.job.popen.poll() is not None:
                sys.exit(f"the job has given up:\n{self.job.err[-4000:]}")
            (fault := self.rng.choice(faults))()
            suffered[fault.__name__] += 1
        return suffered

    def finish(self):
        """Returns what is wrong with the output."""
        self.traffic.end()
        topic = self.traffic.topic
        wait_until(lambda: time.sleep(1) or self.broker.lag(topic, topic) == [0] * PARTITIONS, 600)
        time.sleep(3)  # for the last watermark
        self.job.signal_all(signal.SIGTERM)
        self.job.ends(128 + signal.SIGTERM)
        wrong = []
        for name, got, right in (
            ("sessions", self.broker.read(self.sessions), self.traffic.sessions()),
            ("pairs", committed_lines(self.pairs), self.traffic.pairs()),
        ):
            got, right = Counter(got), Counter(right)
            lost, extra = (right - got).total(), (got - right).total()
            print(f"{right.total():,} {name}: {lost} lost, {extra} doubled or wrong")
            wrong += [name] * bool(lost or extra or not right)
        return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=1000, help="events a second")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    with ExitStack() as stack:
        broker, storage = (stack.enter_context(running(each)) for each in (Broker, S3Server))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        soak = Soak(stack.enter_context(closing(Shell(folder))), broker, storage, asked)
        began, seconds, mild = time.monotonic(), asked.minutes * 60, [soak.pause, soak.outage]
        soak.start(2)
        every = [*mild, soak.kill_worker, soak.kill_worker, soak.kill_job, soak.rescale]
        suffered = soak.suffer(every, began + 0.62 * seconds)
        soak.kill_job(parallelism=2)
        suffered += soak.suffer(mild, began + seconds)
        print(f"{soak.traffic.count:,} events. Faults: {dict(suffered)}")
        if problems := soak.finish() + soak.gauges.report():
            sys.exit(f"Wrong or growing: {', '.join(problems)}")


if __name__ == "__main__":
    main()

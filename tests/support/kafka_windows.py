"""Feeds `kafka_windows_job`, strikes at it and at its servers, and checks what is committed."""

import random
import signal
import threading
import time
from collections import Counter
from pathlib import Path

JOB = Path(__file__).with_name("kafka_windows_job.py")

_PARTITIONS = 4
_KEYS = 200
_FIRST_TIMESTAMP = 1_600_000_000_000


class WindowedRun:
    def __init__(self, shell, broker, database, seed):
        self.shell, self.broker, self.database = shell, broker, database
        self.rng = random.Random(seed)
        self.events, self.sums = broker.new_topic(_PARTITIONS), broker.new_topic(3)
        database.run("CREATE TABLE sums (key int, start bigint, amount bigint)")
        database.run("CREATE TABLE totals (key int PRIMARY KEY, start bigint, amount bigint)")
        self.expected = Counter()
        self.event_count = 0
        self._seen = set(), set()
        self._is_over = threading.Event()
        self._undelivered = []
        self._producer = broker.producer(**{"reconnect.backoff.max.ms": 500})
        self._sending = threading.Lock()
        self._feeder = threading.Thread(target=self._feed, args=[random.Random(seed)], daemon=True)
        self._feeder.start()

    def _feed(self, rng):
        """Out of order within the job's bound."""

        def send(partition, key, timestamp, amount):
            with self._sending:
                self._producer.produce(
                    self.events,
                    f"{key},{timestamp},{amount}",
                    partition=partition,
                    timestamp=timestamp,
                    on_delivery=lambda error, _: error and self._undelivered.append(error),
                )

        now = _FIRST_TIMESTAMP
        while not self._is_over.wait(0.02):
            now += 20
            for _ in range(30):
                key, timestamp = rng.randrange(_KEYS), now - rng.randrange(50)
                amount = rng.randrange(1, 1000)
                send(rng.randrange(_PARTITIONS), key, timestamp, amount)
                self.expected[key, timestamp // 100 * 100] += amount
                self.event_count += 1
            self._producer.poll(0)
        for partition in range(_PARTITIONS):  # closes every window but its own
            send(partition, 0, now + 10_000, 0)
        assert self._producer.flush(120) == 0

    def start(self, parallelism):
        settings = {
            "parallelism.default": parallelism,
            "execution.checkpointing.interval": "100ms",
            "execution.checkpointing.dir": "checkpoints",
            "pipeline.auto-watermark-interval": "20ms",
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 1000,
            "restart-strategy.fixed-delay.delay": "500ms",
        }
        options = [word for key, value in settings.items() for word in ("-D", f"{key}={value}")]
        places = self.broker.address, self.events, self.sums, self.database.url
        return self.shell.headrace("run", *options, JOB, *places)

    def _count(self):
        return self.database.run("SELECT count(*) FROM sums")[0][0]

    def wait_for_progress(self, job):
        """Twice, since the first new rows may be those of a restored checkpoint."""
        for _ in range(2):
            before = self._count()
            job.until(lambda: time.sleep(0.05) or self._count() > before)  # noqa: B023

    def kill_once(self, parallelism, during_start):
        job = self.start(parallelism)
        if not during_start:
            self.wait_for_progress(job)
        time.sleep(self.rng.uniform(0.2, 1.5) if during_start else self.rng.uniform(0, 0.5))
        job.kill()
        self.check_so_far()

    def outlast(self, server, parallelism):
        """The job goes on by itself after the server has crashed and come back."""
        job = self.start(parallelism)
        self.wait_for_progress(job)
        # A restarted broker forgets a producer whose timestamps are old, unless it is in a
        # transaction. So a batch in flight could reach the input twice.
        with self._sending:
            self._producer.flush(60)
            server.stop()
            time.sleep(2)
            server.start()
        self.wait_for_progress(job)
        job.kill()
        self.check_so_far()

    def _committed(self):
        in_kafka = [tuple(map(int, text.split(","))) for text in self.broker.read(self.sums)]
        return in_kafka, self.database.run("SELECT * FROM sums")

    def check_so_far(self):
        """Nothing is doubled, wrong or taken back."""
        for rows, seen in zip(self._committed(), self._seen, strict=True):
            assert len(set(rows)) == len(rows)
            assert not [row for row in rows if self.expected[row[:2]] != row[2]]
            assert not seen.difference(rows)
            seen.update(rows)

    def finish(self, parallelism):
        self._is_over.set()
        self._feeder.join()
        assert not self._undelivered
        job = self.start(parallelism)
        job.until(lambda: time.sleep(0.1) or self._count() >= len(self.expected))
        job.until(lambda: self.broker.lag(self.events, self.events) == [0] * _PARTITIONS)
        job.signal_all(signal.SIGTERM)
        job.ends(128 + signal.SIGTERM)
        assert "late record" not in job.err

        expected = sorted((*window, amount) for window, amount in self.expected.items())
        assert [sorted(rows) for rows in self._committed()] == [expected, expected]
        totals = {}
        for key, start, amount in expected:
            totals[key] = key, start, amount + totals.get(key, (0, 0, 0))[2]
        assert self.database.run("SELECT * FROM totals ORDER BY key") == list(totals.values())

    def close(self):
        self._is_over.set()

"""What a job uses, sampled every second, and whether any of it grows.

The run has nine periods. The median of the last is held against that of an earlier one: the first
after the warm-up of whatever holds the resource. Use depends on the parallelism, so only the
samples with two workers count.
"""

import os
import statistics
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

PERIODS = 9
WORKERS = 2
# Folders last from the first period, the supervisor from the fourth, and workers from the seventh.
_FOLDERS, _SUPERVISOR, _WORKERS = 2, 5, 8
# RocksDB's log and manifest fill up to these sizes and start again, in each of six databases.
_LOGS_MB, _MANIFESTS_MB = 6 * 1.05, 6 * 0.26


class Gauge(NamedTuple):
    name: str
    baseline_period: int
    factor: float
    slack: float


GAUGES = (
    Gauge("Supervisor, MB", _SUPERVISOR, 1.03, 0),
    Gauge("Largest worker, MB", _WORKERS, 1.03, 0),
    Gauge("Supervisor's descriptors", _SUPERVISOR, 1, 2),
    Gauge("A worker's descriptors", _WORKERS, 1, 2),
    Gauge("Local disk, MB", _FOLDERS, 1.25, _LOGS_MB + _MANIFESTS_MB),
    Gauge("Checkpoint storage, MB", _FOLDERS, 1.25, _MANIFESTS_MB),
    Gauge("Checkpoint files", _FOLDERS, 1.25, 0),
    Gauge("Uncommitted output files", _FOLDERS, 1, 2),
)


def _sizes(folder, prefix=""):
    for parent, _, names in os.walk(folder):
        for name in filter(lambda name: name.startswith(prefix), names):
            with suppress(FileNotFoundError):
                yield os.path.getsize(os.path.join(parent, name))


class Gauges:
    """`pid` is the job's process of the moment."""

    def __init__(self, seconds, local, checkpoints, output):
        self.pid = None
        self._folders = local, checkpoints, output
        self._samples = [[] for _ in range(PERIODS)]
        threading.Thread(target=self._watch, args=[seconds], daemon=True).start()

    def _watch(self, seconds):
        began = time.monotonic()
        while (period := int((time.monotonic() - began) / seconds * PERIODS)) < PERIODS:
            with suppress(psutil.Error):  # it has just been killed
                workers = (job := psutil.Process(self.pid)).children() if self.pid else []
                if len(workers) == WORKERS:
                    self._samples[period].append(self._sample(job, workers))
            time.sleep(1)

    def _sample(self, job, workers):
        local, checkpoints, output = self._folders
        stored = [*_sizes(checkpoints)]
        return (
            job.memory_info().rss / 1e6,
            max(each.memory_info().rss for each in workers) / 1e6,
            job.num_fds(),
            max(each.num_fds() for each in workers),
            sum(_sizes(local)) / 1e6,
            sum(stored) / 1e6,
            len(stored),
            len([*_sizes(output, prefix=".")]),
        )

    def report(self):
        """Prints the medians, and returns the names of those that grew or could not be compared."""
        print(f"{'Period':26}", *(f"{n + 1:7}" for n in range(PERIODS)), "  Limit")
        print(f"{'Samples':26}", *(f"{len(period):7}" for period in self._samples))
        grown = []
        for n, gauge in enumerate(GAUGES):
            medians = [
                statistics.median([each[n] for each in period] or [float("nan")])
                for period in self._samples
            ]
            limit = medians[gauge.baseline_period - 1] * gauge.factor + gauge.slack
            print(f"{gauge.name:26}", *(f"{each:7.2f}" for each in (*medians, limit)))
            if not medians[-1] <= limit:
                grown.append(gauge.name)
        return grown

"""What a job uses, sampled every second, and whether any of it grows."""

import os
import statistics
import threading
import time
from contextlib import suppress

import psutil

PERIODS = 6
TOLERANCE = 1.25
NAMES = (
    *("Supervisor, MB", "Largest worker, MB", "Supervisor's descriptors", "A worker's descriptors"),
    *("Local disk, MB", "Checkpoint storage, MB", "Checkpoint files", "Uncommitted output files"),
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
                if self.pid and (workers := (job := psutil.Process(self.pid)).children()):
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
        """Prints each period's median, and returns the names of those that grew.

        The last two periods have the same processes throughout, so a slow leak shows between them.
        """
        grown = []
        for n, name in enumerate(NAMES):
            medians = [statistics.median(each[n] for each in period) for period in self._samples]
            print(f"{name:26}", *(f"{each:8.1f}" for each in medians))
            if medians[-1] > TOLERANCE * medians[-2] + 1:
                grown.append(name)
        return grown

"""A watched folder that is listed and read by hand, on a clock that the test moves."""

import pickle

from headrace._engine.core.following import Followed, with_news
from headrace.common import Duration
from headrace.datastream.connectors.base import SourceReaderContext
from support.interrupted import file_source

QUIET_SECONDS = 5


class Watched:
    """`records` has all that was read. `positions` is what a checkpoint would hold."""

    def __init__(self, *paths, stream_format=None):
        builder = file_source(*paths, stream_format=stream_format)
        self.source = builder.monitor_continuously(Duration.of_seconds(1)).build()
        self.source.reader_context = SourceReaderContext(self._wake)
        self.records, self.positions, self.now = [], {}, 0
        self.open_splits = set()
        self.restore()

    def _wake(self, split):
        self._is_woken = True

    def restore(self):
        self.positions = pickle.loads(pickle.dumps(self.positions))
        self._watcher = self.source.watch_splits("", self.positions, frozenset())
        self._watcher._clock = lambda: self.now

    def list(self, seconds_later=0.1):
        self.now += seconds_later
        for split, news in self._watcher.poll().items():
            self.positions[split] = with_news(self.positions.get(split, [None]), news.position)
            self.open_splits.add(split)

    def read(self, batches=None):
        """Return the new records. Each split is read until it ends, waits, or gave `batches`."""
        before = len(self.records)
        for split in [each for each in self.positions if each in self.open_splits]:
            for count, reading in enumerate(self._readings(split), 1):
                assert not any(reading[2:]), reading[2]
                self.records += reading[0]
                self.positions[split] = reading[1]
                if count == batches or not (reading[0] or self._is_woken):
                    break
            else:
                self.open_splits.remove(split)
                if Followed.of(self.positions[split]).is_last:
                    del self.positions[split]
        return self.records[before:]

    def _readings(self, split):
        self._is_woken = False
        for reading in self.source.read(split, self.positions[split]):
            yield reading
            self._is_woken = False

    def step(self, seconds_later=0.1):
        self.list(seconds_later)
        return self.read()

    def settle(self):
        """Let two quiet periods pass, and return the new records."""
        return [record for _ in range(2 * QUIET_SECONDS + 1) for record in self.step(1)]

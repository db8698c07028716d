"""A source that emits its records and then stays open."""

from headrace.datastream.connectors.base import Source


class ThenSilent(Source):
    def __init__(self, records):
        self.records = records

    def is_bounded(self):
        return False

    def read(self, split, position):
        yield self.records, 1
        while True:
            yield [], 1

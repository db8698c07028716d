"""Each subtask gets its own copy of a function, opened and closed exactly once."""

import tempfile
from pathlib import Path

from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.functions import MapFunction


class Traced(MapFunction):
    def __init__(self, folder):
        self.folder = folder
        self.calls = []

    def open(self, runtime_context):
        self.index = runtime_context.get_index_of_this_subtask()
        self.calls.append("open")

    def map(self, value):
        self.calls.append("map")
        return value

    def close(self):
        with open(Path(self.folder, str(self.index)), "a") as log:
            log.write(" ".join([*self.calls, "close"]))


def run():
    env = StreamExecutionEnvironment.get_execution_environment()
    env.set_parallelism(2)
    with tempfile.TemporaryDirectory() as folder:
        function = Traced(folder)
        list(env.from_collection([1, 2, 3, 4]).rebalance().map(function).execute_and_collect())
        logs = [(path.name, path.read_text()) for path in Path(folder).iterdir()]
    return [*logs, ("original", function.calls)]

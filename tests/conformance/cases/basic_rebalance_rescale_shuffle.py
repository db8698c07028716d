"""Rebalance and rescale deal records out evenly; shuffle loses and repeats none."""

from collections import Counter

from pyflink.common import Types
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.functions import MapFunction


class Where(MapFunction):
    def __init__(self, label):
        self.label = label

    def open(self, runtime_context):
        self.index = runtime_context.get_index_of_this_subtask()

    def map(self, value):
        return self.label, self.index, value


def run():
    env = StreamExecutionEnvironment.get_execution_environment()
    env.set_parallelism(3)
    source = env.from_collection(list(range(12)), Types.INT())
    placed = (
        source.rebalance()
        .map(Where("rebalance"))
        .union(source.rescale().map(Where("rescale")), source.shuffle().map(Where("shuffle")))
    )
    rows = list(placed.execute_and_collect())
    loads = Counter((label, index) for label, index, _ in rows if label != "shuffle")
    labels = {row[0] for row in rows}
    return list(loads.items()) + [(k, sorted(r[2] for r in rows if r[0] == k)) for k in labels]

"""After one failure, state and source resume from a checkpoint: each record counts once."""

import os
import tempfile
import time
from pathlib import Path

from pyflink.common import Configuration, Types, WatermarkStrategy
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.connectors.number_seq import NumberSequenceSource
from pyflink.datastream.functions import KeyedProcessFunction
from pyflink.datastream.state import ValueStateDescriptor


class Total(KeyedProcessFunction):
    def __init__(self, marker):
        self.marker = marker

    def open(self, runtime_context):
        self.total = runtime_context.get_state(ValueStateDescriptor("total", Types.LONG()))

    def process_element(self, value, ctx):
        self.total.update((self.total.value() or 0) + value)
        ctx.timer_service().register_event_time_timer(0)
        if value == 35 and not os.path.exists(self.marker):
            Path(self.marker).touch()
            raise RuntimeError("planned failure")

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), self.total.value()


def slow(value):
    time.sleep(0.05)  # time for checkpoints before the failure
    return value


def run():
    config = Configuration()
    config.set_string("restart-strategy.type", "fixed-delay")
    config.set_string("restart-strategy.fixed-delay.attempts", "3")
    config.set_string("restart-strategy.fixed-delay.delay", "100 ms")
    config.set_string("python.fn-execution.bundle.size", "1")
    env = StreamExecutionEnvironment.get_execution_environment(config)
    env.set_parallelism(1)
    env.enable_checkpointing(100)
    numbers = env.from_source(NumberSequenceSource(1, 40), WatermarkStrategy.no_watermarks(), "n")
    with tempfile.TemporaryDirectory() as folder:
        marker = os.path.join(folder, "failed")
        totals = numbers.map(slow).key_by(lambda n: n % 3).process(Total(marker))
        return [*list(totals.execute_and_collect()), ("failed", os.path.exists(marker))]

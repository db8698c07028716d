"""Lines written before a failure are committed exactly once."""

import tempfile
import time
from pathlib import Path

from pyflink.common import Configuration, Encoder, Types, WatermarkStrategy
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import FileSink
from pyflink.datastream.connectors.number_seq import NumberSequenceSource


def run():
    config = Configuration()
    config.set_string("restart-strategy.type", "fixed-delay")
    config.set_string("restart-strategy.fixed-delay.attempts", "3")
    config.set_string("restart-strategy.fixed-delay.delay", "100 ms")
    config.set_string("python.fn-execution.bundle.size", "1")
    env = StreamExecutionEnvironment.get_execution_environment(config)
    env.set_parallelism(1)
    env.enable_checkpointing(100)
    with tempfile.TemporaryDirectory() as folder:
        marker, output = Path(folder, "failed"), Path(folder, "out")

        def render(n):
            time.sleep(0.05)  # time for checkpoints before the failure
            if n == 20 and not marker.exists():
                marker.touch()
                raise RuntimeError("planned failure")
            return f"line {n:02}"

        source = NumberSequenceSource(1, 24)
        numbers = env.from_source(source, WatermarkStrategy.no_watermarks(), "numbers")
        sink = FileSink.for_row_format(str(output), Encoder.simple_string_encoder()).build()
        numbers.map(render, Types.STRING()).sink_to(sink)
        env.execute()
        lines = [line for path in output.glob("*/part-*") for line in path.read_text().splitlines()]
        return [*lines, ("failed", marker.exists())]

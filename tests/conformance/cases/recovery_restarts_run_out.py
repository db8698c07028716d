"""With two restarts allowed a job runs three times, then execute raises the user's error."""

import os
import tempfile
from pathlib import Path

from pyflink.common import Configuration
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.functions import MapFunction

ORDERED = True


class AlwaysFails(MapFunction):
    def __init__(self, log):
        self.log = log

    def map(self, value):
        with open(self.log, "a") as log:
            log.write(f"tried {value}\n")
        raise ValueError("the sluice is jammed")


def run():
    config = Configuration()
    config.set_string("restart-strategy.type", "fixed-delay")
    config.set_string("restart-strategy.fixed-delay.attempts", "2")
    config.set_string("restart-strategy.fixed-delay.delay", "100 ms")
    config.set_string("python.fn-execution.bundle.size", "1")
    env = StreamExecutionEnvironment.get_execution_environment(config)
    env.set_parallelism(1)
    with tempfile.TemporaryDirectory() as folder:
        log = os.path.join(folder, "log")
        env.from_collection([7]).map(AlwaysFails(log)).print()
        try:
            env.execute()
        except Exception as error:
            return [*Path(log).read_text().splitlines(), "the sluice is jammed" in str(error)]
    return ["no error"]

"""A count for each time around a repeated hour, which wrote `format_3_repeated_hour`.

That is one checkpoint from each backend, at parallelism 2, after each key had come once. It was
written by running `python -m upgrade.job.repeated_hour` in `tests` with the release of format 3.
"""

import shutil
import tempfile
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from headrace.common import Configuration, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source

FIXTURE = Path(__file__).parents[1] / "format_3_repeated_hour"
BACKENDS = "hashmap", "rocksdb"
KEYS = [
    datetime(2024, 11, 3, hour, minute, tzinfo=ZoneInfo("America/New_York"), fold=minute % 2)
    for hour in (1, 2)
    for minute in range(12)
]


class Times(Source):
    def read(self, split, position):
        if position is None:
            yield KEYS, 1
            while True:
                yield [], 1
        yield [key.replace(fold=1 - key.fold) for key in KEYS], 2


def build(settings):
    configuration = Configuration()
    for key, value in {"pipeline.max-parallelism": 8, **settings}.items():
        configuration.set_string(key, str(value))
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    times = env.from_source(Times(), WatermarkStrategy.no_watermarks(), "times").uid("times")
    return times.map(lambda key: (key, 1)).key_by(lambda pair: pair[0]).sum(1).uid("counts")


def write(backend, scratch):
    settings = {
        "parallelism.default": 2,
        "state.backend.type": backend,
        "execution.checkpointing.interval": "1 s",
        "execution.checkpointing.dir": scratch,
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }
    counts = build(settings)
    counts.print()
    job = counts.get_execution_environment().execute_async("hour")
    while not any(scratch.glob("hour/chk-3-*/_metadata")):
        time.sleep(0.1)
    job.cancel().result()
    shutil.copytree(max(scratch.glob("hour/chk-*/_metadata")).parent, FIXTURE / backend)


if __name__ == "__main__":
    for each in BACKENDS:
        with tempfile.TemporaryDirectory() as folder:
            write(each, Path(folder))

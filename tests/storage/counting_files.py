"""A script that counts the lines of files by key, into two file sinks.

It takes the input's and the output's folder. It crawls until the local file `finish` exists.
"""

import os
import sys
import time

from headrace.common import Encoder, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    FileSource,
    RollingPolicy,
    StreamFormat,
)
from headrace.datastream.state import ValueStateDescriptor


class Count(KeyedProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, line, ctx):
        self.count.update((self.count.value() or 0) + 1)
        yield f"{line} {self.count.value()}"


class ByParity(BucketAssigner):
    def get_bucket_id(self, element, context):
        return f"parity={int(element.split()[0]) % 2}"


def crawl(line):
    if not os.path.exists("finish"):
        time.sleep(0.01)
    return line


source, output = sys.argv[1:]
env = StreamExecutionEnvironment.get_execution_environment()
files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), source).build()
lines = env.from_source(files, WatermarkStrategy.no_watermarks(), "input").map(crawl)
counts = lines.key_by(lambda line: int(line) % 13).process(Count())
counts.sink_to(
    FileSink.for_row_format(f"{output}/prompt", Encoder.simple_string_encoder())
    .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
    .build()
)
# Where it can, this sink keeps its files open across checkpoints.
counts.sink_to(
    FileSink.for_row_format(f"{output}/packed", Encoder.simple_string_encoder())
    .with_bucket_assigner(ByParity())
    .with_compression("gzip")
    .build()
)
env.execute("counting")

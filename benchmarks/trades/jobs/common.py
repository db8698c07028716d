"""The sources and sinks of a job that is started as `python JOB.py INPUT OUTPUT [TIER]`."""

import sys
import tempfile

from headrace.common import Configuration, Encoder, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink, FileSource, StreamFormat

START = 1_709_251_200_000  # 1 March 2024, when every sample begins


def read(env, file_format=None):
    file_format = file_format or StreamFormat.text_line_format()
    source = FileSource.for_record_stream_format(file_format, sys.argv[1]).build()
    return env.from_source(source, WatermarkStrategy.no_watermarks(), "input")


def text_sink(name):
    return FileSink.for_row_format(f"{sys.argv[2]}/{name}", Encoder.simple_string_encoder()).build()


def bulk_sink(name, writers):
    return FileSink.for_bulk_format(f"{sys.argv[2]}/{name}", writers).build()


def run(job):
    with tempfile.TemporaryDirectory() as checkpoints:
        settings = Configuration().set_string("execution.checkpointing.dir", checkpoints)
        if sys.argv[3:]:
            settings.set_string("execution.native-tier", sys.argv[3])
        env = StreamExecutionEnvironment.get_execution_environment(settings)
        env.set_parallelism(1)
        env.enable_checkpointing(1000)
        job(env)
        env.execute(job.__name__)

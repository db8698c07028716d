"""A job that copies a stream to files, and can be made to fail just after a checkpoint."""

import time

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointedFunction, CheckpointListener, MapFunction
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.errors import JobExecutionError
from support.jobs import committed_lines, file_sink, new_env


def file_source(*paths, stream_format=None):
    """A builder, of text lines by default."""
    stream_format = stream_format or StreamFormat.text_line_format()
    return FileSource.for_record_stream_format(stream_format, *paths)


def read(env, source):
    return env.from_source(source, WatermarkStrategy.no_watermarks(), "input")


class Tripwire(MapFunction, CheckpointedFunction, CheckpointListener):
    """Crawls until a complete checkpoint covers `after` of its records, then soon fails."""

    def __init__(self, after):
        self.after = after
        self.seen = 0
        self.seen_at_checkpoint = {}
        self.fails_at = None

    def initialize_state(self, context):
        pass

    def snapshot_state(self, context):
        self.seen_at_checkpoint[context.get_checkpoint_id()] = self.seen

    def notify_checkpoint_complete(self, checkpoint_id):
        if self.after and self.seen_at_checkpoint[checkpoint_id] >= self.after:
            self.fails_at = self.fails_at or self.seen + 10

    def map(self, record):
        self.seen += 1
        if self.seen == self.fails_at:
            raise RuntimeError("tripped")
        if self.after:
            time.sleep(0.001 if self.seen < self.after + 200 else 0.02)
        return record


class Copying:
    """`make_stream(env)` gives the records. Their `str` goes to `output`."""

    def __init__(self, folder, make_stream, policy=None):
        self.output = folder / "output"
        self.sink = file_sink(self.output, policy)
        self.make_stream = make_stream
        self.settings = {
            "execution.checkpointing.dir": folder / "checkpoints",
            "execution.checkpointing.interval": "20 ms",
            "restart-strategy.type": "none",
        }

    def env(self, parallelism=1, fail_after=None):
        env = new_env(self.settings, parallelism)
        self.make_stream(env).map(Tripwire(fail_after)).sink_to(self.sink)
        return env

    def fail(self, parallelism=1, after=50):
        with pytest.raises(JobExecutionError, match="tripped"):
            self.env(parallelism, after).execute("copying")
        return committed_lines(self.output)

    def finish(self, parallelism=1):
        self.env(parallelism).execute("copying")
        return committed_lines(self.output)

"""A job that watches a folder, which wrote `format_3_watched`. Do not change what it does."""

from surroundings import IS_WRITING, dawdle

from headrace.common import Duration, Encoder, WatermarkStrategy
from headrace.datastream import MapFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    FileSource,
    RollingPolicy,
    StreamFormat,
)


class Dawdle(MapFunction):
    """A worker loads the script's classes first, and so learns of `here://` in time."""

    def map(self, record):
        return dawdle(record)


env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(
    3_600_000 if IS_WRITING else 50
).get_checkpoint_config().set_checkpoint_storage_dir("here:///checkpoints")
files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "here:///in")
source = files.monitor_continuously(Duration.of_millis(50)).build()
sink = FileSink.for_row_format("here:///out", Encoder.simple_string_encoder())
sink = sink.with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
sink = sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build()
env.from_source(source, WatermarkStrategy.no_watermarks(), "in").map(Dawdle()).sink_to(sink)
env.execute("watching")

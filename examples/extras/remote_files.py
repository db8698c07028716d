"""Keeps files and checkpoints on HDFS or S3, and sums what it reads back: remote_files.py URI"""

import sys

from headrace.common import Encoder
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink

place = sys.argv[1]
env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(1000)
env.get_checkpoint_config().set_checkpoint_storage_dir(f"{place}/checkpoints")

sink = FileSink.for_row_format(f"{place}/rain", Encoder.simple_string_encoder())
env.from_collection(["weir 3", "mill 9", "weir 4"]).sink_to(sink.build())
env.execute("write")

lines = env.read_text_file(f"{place}/rain")
rain = lines.map(str.split).map(lambda words: (words[0], int(words[1])))
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("read")

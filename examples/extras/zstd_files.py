"""Writes Zstandard files to a folder, and sums what it reads back: zstd_files.py FOLDER"""

import sys

from headrace.common import Encoder
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink

folder = sys.argv[1]
env = StreamExecutionEnvironment.get_execution_environment()

sink = FileSink.for_row_format(folder, Encoder.simple_string_encoder()).with_compression("zstd")
env.from_collection(["weir 3", "mill 9", "weir 4"]).sink_to(sink.build())
env.execute("write")

rain = env.read_text_file(folder).map(str.split).map(lambda words: (words[0], int(words[1])))
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("read")

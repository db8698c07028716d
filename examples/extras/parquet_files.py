"""Writes Parquet files to a folder, and sums what it reads back: parquet_files.py FOLDER"""

import sys

from headrace.common import WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink, FileSource
from headrace.datastream.formats.parquet import ParquetBulkWriters, ParquetColumnarRowInputFormat
from headrace.table import DataTypes

folder = sys.argv[1]
columns = DataTypes.ROW(
    [DataTypes.FIELD("site", DataTypes.STRING()), DataTypes.FIELD("mm", DataTypes.INT())]
)
env = StreamExecutionEnvironment.get_execution_environment()

rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
rain.sink_to(FileSink.for_bulk_format(folder, ParquetBulkWriters.for_row_type(columns)).build())
env.execute("write")

source = FileSource.for_bulk_file_format(ParquetColumnarRowInputFormat(columns), folder).build()
rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "rain")
rows.map(lambda row: (row.site, row.mm)).key_by(lambda pair: pair[0]).sum(1).print()
env.execute("read")

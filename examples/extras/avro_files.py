"""Writes Avro files to a folder, and sums what it reads back: avro_files.py FOLDER"""

import json
import sys

from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink
from headrace.datastream.formats.avro import AvroBulkWriters, AvroInputFormat, AvroSchema

folder = sys.argv[1]
fields = [{"name": "site", "type": "string"}, {"name": "mm", "type": "int"}]
schema = AvroSchema.parse_string(json.dumps({"type": "record", "name": "Rain", "fields": fields}))
env = StreamExecutionEnvironment.get_execution_environment()

rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
sink = FileSink.for_bulk_format(folder, AvroBulkWriters.for_generic_record(schema)).build()
rain.map(lambda pair: {"site": pair[0], "mm": pair[1]}).sink_to(sink)
env.execute("write")

rain = env.create_input(AvroInputFormat(folder, schema)).map(lambda row: (row["site"], row["mm"]))
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("read")

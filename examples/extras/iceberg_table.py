"""Appends its sums to an Iceberg table in a folder, exactly once: iceberg_table.py FOLDER"""

import sys
from pathlib import Path

from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.iceberg import IcebergSink
from headrace.table import DataTypes

folder = Path(sys.argv[1]).absolute()
folder.mkdir(exist_ok=True)
catalog = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": folder.as_uri()}
columns = DataTypes.ROW(
    [DataTypes.FIELD("site", DataTypes.STRING()), DataTypes.FIELD("mm", DataTypes.INT())]
)

env = StreamExecutionEnvironment.get_execution_environment()
rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
sums = rain.key_by(lambda pair: pair[0]).sum(1)
sums.sink_to(IcebergSink(catalog, "weather.rain", columns))
sums.print()
env.execute("rain")

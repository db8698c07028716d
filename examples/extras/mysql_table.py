"""Upserts its sums into MySQL or MariaDB, exactly once: mysql_table.py URL

It needs: CREATE TABLE rain (site varchar(20) PRIMARY KEY, mm int)
"""

import sys

from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.mysql import MySqlSink

env = StreamExecutionEnvironment.get_execution_environment()
rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
sums = rain.key_by(lambda pair: pair[0]).sum(1)
sums.sink_to(MySqlSink(sys.argv[1], "rain", upsert_key="site"))
sums.print()
env.execute("rain")

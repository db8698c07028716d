"""Keeps its sums in RocksDB, with incremental checkpoints: rocksdb_state.py FOLDER"""

import sys

from headrace.datastream import RocksDBStateBackend, StreamExecutionEnvironment

env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(1000)
env.set_state_backend(RocksDBStateBackend(sys.argv[1], enable_incremental_checkpointing=True))

rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("rain")

"""Sums on two workers, here or on Ray: headrace run --ray ADDRESS two_workers.py"""

from headrace.datastream import StreamExecutionEnvironment

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
rain = env.from_collection([("weir", 3), ("mill", 9), ("weir", 4)])
rain.key_by(lambda pair: pair[0]).sum(1).print().set_parallelism(1)
env.execute("rain")

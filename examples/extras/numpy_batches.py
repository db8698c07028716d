"""Turns inches of rain into millimetres with NumPy, a batch at a time, and sums them."""

from headrace.datastream import StreamExecutionEnvironment


def in_millimetres(columns):
    return {"site": columns["f0"], "mm": (columns["f1"] * 25.4).round().astype(int)}


env = StreamExecutionEnvironment.get_execution_environment()
inches = env.from_collection([("weir", 0.12), ("mill", 0.35), ("weir", 0.16)])
rain = inches.map_batches(in_millimetres, batch_format="numpy").map(tuple)
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("rain")

"""TUPLE, LIST, MAP and array types nest and come back as tuple, list and dict."""

from pyflink.common import Types
from pyflink.datastream import StreamExecutionEnvironment

ORDERED = True


def run():
    env = StreamExecutionEnvironment.get_execution_environment()
    env.set_parallelism(1)
    shape = Types.TUPLE(
        [
            Types.LIST(Types.LONG()),
            Types.MAP(Types.INT(), Types.STRING()),
            Types.BASIC_ARRAY(Types.STRING()),
            Types.TUPLE([Types.BOOLEAN(), Types.DOUBLE()]),
        ]
    )
    values = env.from_collection([0, 1, 3]).map(
        lambda n: (list(range(n)), {i: "x" * i for i in range(n)}, ["s"] * n, (n > 0, n / 2)), shape
    )
    return [(v, [type(part).__name__ for part in (v, *v)]) for v in values.execute_and_collect()]

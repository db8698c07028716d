"""A barrier gets its turn even if every record is suspended across the end of a step."""

import time

from headrace.datastream.connectors.number_seq import NumberSequenceSource
from support.interrupted import read
from support.jobs import new_env, wait_until


def test_a_savepoint_gets_between_slow_records_that_each_give_many(tmp_path):
    started = tmp_path / "started"

    def expand(number):
        started.touch()
        time.sleep(0.01)
        yield from range(1000)

    env = new_env({"execution.native-tier": "off"})
    numbers = read(env, NumberSequenceSource(0, 10**9))
    numbers.flat_map(expand).filter(lambda number: number < 0).print()
    client = env.execute_async()
    try:
        wait_until(started.exists)
        savepoint = client.trigger_savepoint(str(tmp_path / "saved"))
        wait_until(savepoint.done)
        assert savepoint.result().startswith(str(tmp_path / "saved"))
    finally:
        client.cancel().result()

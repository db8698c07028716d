"""Keyed events in rough order of time, some of which native code leaves to the interpreter."""

import random

from headrace.common import Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator

ANY = Types.PICKLED_BYTE_ARRAY()
ODD = 13
"""An amount that `with_side_exit` leaves to the interpreter."""

KEYS = {
    "int": lambda n: n * 1_000_003 - 7,
    "str": lambda n: "ключ" * (n % 4) + str(n),
    "tuple": lambda n: (str(n % 3), n // 3, b"x" * n),
    "optional": lambda n: None if n == 3 else f"k{n}",
}


def events(seed, count=1500, keys=9, key=KEYS["int"]):
    """(key, amount, time), in rough order of time, with gaps."""
    chance, now, result = random.Random(seed), -3000, []
    for _ in range(count):
        now += chance.choice([0, 0, 1, 5, 20, 400 * (chance.random() < 0.1)])
        result.append(
            (
                key(chance.randrange(keys)),
                chance.randrange(60),
                now - chance.choice([*range(150), 900]),
            )
        )
    return result


def with_side_exit(amount):
    return int(f"{amount // 10}_{amount % 10}") if amount == ODD else amount


class EveryFewRecords(WatermarkGenerator):
    """Watermarks that do not depend on the clock, so that lateness is the same in each run."""

    def on_event(self, event, timestamp, output):
        if event[1] % 7 == 0:
            output.emit_watermark(timestamp - 40)


def timed(env, records):
    strategy = WatermarkStrategy.for_generator(EveryFewRecords)
    stream = env.from_collection(records)
    return stream.assign_timestamps_and_watermarks(
        strategy.with_timestamp_assigner(lambda e, _: e[2])
    )


def assert_mostly_native(run, operator):
    assert run.error is None
    assert run.records
    assert [each for each in run.verdicts if each.startswith(f"{operator} is native")], run.verdicts
    stage = [each for each in run.stages if each.has_state][-1]
    assert not stage.deoptimised
    assert 0 < stage.interpreted < stage.calls / 3

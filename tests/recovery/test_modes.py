"""At least once doubles a record where exactly once does not, for a job or for one operator."""

import time
from collections import Counter

import pytest

from headrace.common import Configuration, WatermarkStrategy
from headrace.datastream import CheckpointingMode
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from support.jobs import committed_lines, file_sink
from support.ticking import Ticks

AT_LEAST_ONCE, EXACTLY_ONCE = CheckpointingMode.AT_LEAST_ONCE, CheckpointingMode.EXACTLY_ONCE


def dawdle(number):
    time.sleep(0.002)
    return False


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("job_mode", "operator_mode", "doubled"),
    [
        (EXACTLY_ONCE, None, set()),
        (AT_LEAST_ONCE, None, {"chosen", "other"}),
        ("AT_LEAST_ONCE", None, {"chosen", "other"}),
        (EXACTLY_ONCE, AT_LEAST_ONCE, {"chosen"}),
        (AT_LEAST_ONCE, EXACTLY_ONCE, {"other"}),
    ],
)
def test_only_at_least_once_doubles_records(ticking, tmp_path, job_mode, operator_mode, doubled):
    env = ticking.env({"restart-strategy.exponential-delay.initial-backoff": 1})
    if isinstance(job_mode, str):
        env.configure(Configuration().set_string("execution.checkpointing.mode", job_mode))
        env.enable_checkpointing(100)
    else:
        env.enable_checkpointing(100, job_mode)
    no_watermarks = WatermarkStrategy.no_watermarks()
    ticks = env.from_source(Ticks(), no_watermarks, "prompt")
    # Its barrier waits behind a full queue, while ticks from after their own barrier go on.
    crowd = env.from_source(NumberSequenceSource(0, 10**12), no_watermarks, "crowd")
    both = ticks.union(crowd.filter(dawdle).start_new_chain().map(lambda number: number))
    chosen = both.map(str)
    if operator_mode:
        chosen.set_checkpointing_mode(operator_mode)
    chosen.sink_to(file_sink(tmp_path / "chosen"))
    both.map(str).sink_to(file_sink(tmp_path / "other"))

    client = ticking.start(env)
    ticking.wait_for("complete", 2)
    # On a busy machine, one checkpoint may have no tick between its barriers.
    for attempt in (2, 3):
        ticking.raise_once()
        ticking.wait_for("open", attempt)
        ticking.wait_for("complete", len(ticking.events("complete")) + 2)
    client.stop_with_savepoint(False).result()

    for sink in ("chosen", "other"):
        times = Counter(map(int, committed_lines(tmp_path / sink)))
        assert sorted(times) == list(range(len(times)))
        assert (max(times.values()) > 1) == (sink in doubled)

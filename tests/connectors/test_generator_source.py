import time

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.datagen import DataGeneratorSource
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Ledger

NONE = WatermarkStrategy.no_watermarks()


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_each_index_gives_one_record(count):
    source = DataGeneratorSource(lambda index: f"#{index}", count)
    assert collect(new_env().from_source(source, NONE, "in")) == [f"#{n}" for n in range(count)]


def test_the_rate_is_not_exceeded():
    source = DataGeneratorSource(lambda _: time.monotonic(), 41, records_per_second=200)
    times = collect(new_env().from_source(source, NONE, "in"))
    assert times[-1] - times[0] > 0.15


@pytest.mark.parametrize("rate", [0, -1, float("nan")])
def test_the_rate_must_be_positive(rate):
    with pytest.raises(ValueError, match="needs a positive rate"):
        DataGeneratorSource(str, records_per_second=rate)


@pytest.mark.thorough
def test_an_endless_source_repeats_no_index_after_a_rescale(tmp_path):
    ledger, settings = Ledger(tmp_path / "out"), dict(QUICK_CHECKPOINTS)
    for parallelism in (2, 1):
        env, before = new_env(settings, parallelism), len(ledger.records())
        env.from_source(DataGeneratorSource(int, None, 2000), NONE, "in").sink_to(ledger)
        job = env.execute_async()
        ledger.wait_for(lambda records, before=before: len(records) > before + 50, job)
        saved = job.stop_with_savepoint(False, str(tmp_path / "saved")).result()
        settings["execution.state-recovery.path"] = saved
    for first in (0, 1):
        indexes = [index for index in ledger.records() if index % 2 == first]
        assert indexes == list(range(first, 2 * len(indexes), 2))

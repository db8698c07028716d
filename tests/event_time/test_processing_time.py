"""Windows and triggers on a clock that the test moves."""

import pytest

from headrace.common import Time, WatermarkStrategy
from headrace.datastream import ProcessWindowFunction, window
from support.controls import set_clock
from support.jobs import new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

ms = Time.milliseconds
HUNDREDS = window.TumblingProcessingTimeWindows.of(ms(100))
ARRIVALS = [5, 12, 35]


class Contents(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield list(elements)


@pytest.mark.parametrize(
    ("assigner", "trigger", "firings"),
    [
        (window.TumblingProcessingTimeWindows.of(ms(20), ms(10)), None, [[5], [12], [35]]),
        (
            window.SlidingProcessingTimeWindows.of(ms(20), ms(10)),
            None,
            [[5], [5, 12], [12], [35], [35]],
        ),
        (window.ProcessingTimeSessionWindows.with_gap(ms(10)), None, [[5, 12], [35]]),
        (window.ProcessingTimeSessionWindows.with_dynamic_gap(int), None, [[5], [12], [35]]),
        (
            HUNDREDS,
            window.ContinuousProcessingTimeTrigger.of(ms(30)),
            [[5, 12], *[[5, 12, 35]] * 3],
        ),
        (
            window.GlobalWindows.create(),
            window.PurgingTrigger.of(
                window.ProcessingTimeoutTrigger.of(window.CountTrigger.of(2), ms(50))
            ),
            [[5, 12], [35]],
        ),
    ],
)
def test_the_clock_decides_what_fires(tmp_path, manual_clock, start, assigner, trigger, firings):
    feed = Feed(tmp_path / "in", ARRIVALS, bounded=False)
    seen, fired = Ledger(tmp_path / "seen"), Ledger(tmp_path / "fired")
    env = new_env(QUICK_CHECKPOINTS)
    arrivals = env.from_source(feed, WatermarkStrategy.no_watermarks(), "in")
    windowed = arrivals.key_by(lambda _: 0).window(assigner)
    (windowed.trigger(trigger) if trigger else windowed).process(Contents()).sink_to(fired)
    arrivals.sink_to(seen)
    job = start(env)
    for count, now in enumerate(ARRIVALS, start=1):
        set_clock(now)
        # A savepoint's round trip lets the timers that are now due fire ahead of the record.
        job.trigger_savepoint(tmp_path).result()
        feed.release(count)
        seen.wait_for(lambda results, count=count: len(results) == count, job)
    set_clock(1000)
    fired.wait_for(lambda results: len(results) >= len(firings), job)
    job.stop_with_savepoint(False, tmp_path).result()
    assert fired.records() == firings

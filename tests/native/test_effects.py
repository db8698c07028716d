"""Metrics, logs and other effects from compiled code: each happens once, and in its place."""

import logging

import pytest

from headrace.datastream import MapFunction
from support.tiers import after_sampling, uncompiled

log = logging.getLogger("effects")
NUMBERS = list(range(200))
SEEN = []


@pytest.fixture(autouse=True)
def _forget():
    SEEN.clear()


def mapped(function, records=NUMBERS):
    return after_sampling(records, lambda stream: stream.map(function))


class Counting(MapFunction):
    def open(self, runtime_context):
        group = runtime_context.get_metrics_group()
        self.counter, self.meter = group.counter("counter"), group.meter("meter")

    def map(self, n):
        self.counter.inc()
        for step in range(n % 4):
            self.counter.dec(step)
            self.meter.mark_event(n)
        return uncompiled(n) if n % 10 == 0 else n

    def close(self):
        SEEN.append((self.counter.get_count(), self.meter.get_count()))


def test_a_call_that_is_taken_back_counts_once():
    run = mapped(Counting())
    assert run.native_calls == 126
    assert [(0, sum(n * (n % 4) for n in NUMBERS))] * 2 == SEEN


def chatty(n):
    log.debug("number %s of %s", n, [n, {"n": n}])
    log.debug(f"{n:>5} {[n]} {100 // (n - 150)}")
    return n


def test_a_log_call_that_is_off_still_raises_what_its_arguments_raise():
    run = mapped(chatty)
    assert "ZeroDivisionError" in run.error
    assert [site.reason for site in run.side_exits] == ["raises ZeroDivisionError"]
    assert len(run.records) == 150


def louder(n):
    if n == 190:
        uncompiled(log).setLevel(logging.INFO)
    log.info("at %d", n)
    return n


def test_a_level_that_is_switched_on_shows_from_that_record(caplog):
    def build(stream):
        log.setLevel(logging.WARNING)
        return stream.map(louder)

    try:
        run = after_sampling(NUMBERS, build)
    finally:
        log.setLevel(logging.NOTSET)
    assert run.native_calls
    assert caplog.messages == [f"at {n}" for n in range(190, 200)] * 2

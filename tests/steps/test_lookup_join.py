"""The look-up join, against functions. `tests/services` has it against databases."""

import threading

import pytest

from headrace.common import Duration
from headrace.datastream import AsyncRetryStrategy, LookupFunction
from headrace.datastream.async_retry_predicates import empty_result_predicate
from headrace.errors import JobExecutionError
from headrace.testing import assert_survives_crashes
from support.jobs import collect, new_env
from support.scripted import WithTimestamp, first_field, timed

NAMES = {1: "ann", 2: "bo", 3: "cy"}
CALLS = []


class Names(LookupFunction):
    """`faults` are run in turn, one before each call."""

    def __init__(self, *faults):
        self.faults = list(faults)

    def lookup(self, keys):
        CALLS.append(keys)
        if self.faults and self.faults.pop(0)() == "nothing":
            return {}
        return {key: NAMES[key] for key in keys if key in NAMES}


@pytest.fixture(autouse=True)
def _no_calls():
    CALLS.clear()


def joined(keys, lookup, **named):
    records = new_env().from_collection(keys)
    named = {"max_delay": Duration.of_hours(1), **named}
    return [name for _, name in collect(records.lookup_join(lambda key: key, lookup, **named))]


@pytest.mark.parametrize("how", ["inner", "left"])
def test_records_keep_their_order_and_time_through_crashes(how):
    records = [(n % 5, n) for n in range(60)]

    def build(env):
        pairs = timed(env, records).lookup_join(first_field, Names(), how=how, max_batch_size=8)
        return pairs.process(WithTimestamp())

    expected = [((r, NAMES.get(r[0])), r[1]) for r in records if how == "left" or r[0] in NAMES]
    assert assert_survives_crashes(build) == expected


def test_each_batch_asks_once_for_its_distinct_keys():
    assert joined([1, None, 1, 9, 2], Names(), max_batch_size=4) == ["ann", "ann", "bo"]
    assert CALLS == [[1, 9], [2]]


def test_the_cache_is_bounded_and_holds_no_misses():
    joined([1, 9, 1, 9, 2, 3, 3, 1], Names(), max_batch_size=2, cache_size=2)
    assert CALLS == [[1, 9], [9], [2, 3], [1]]


def test_a_cached_row_expires():
    slow = Names(lambda: threading.Event().wait(0.01))
    joined([1, 1], slow, max_batch_size=1, cache_size=9, cache_ttl=Duration.of_millis(1))
    assert CALLS == [[1], [1]]


def test_a_cached_row_cannot_be_changed_from_downstream():
    pairs = (
        new_env()
        .from_collection([1, 1, 1])
        .lookup_join(abs, lambda keys: {1: []}, cache_size=1, max_batch_size=2)
    )
    assert collect(pairs.map(lambda pair: pair[1].append(0) or len(pair[1]))) == [1, 1, 1]


def test_an_error_is_tried_again():
    assert joined([1], Names(lambda: 1 / 0)) == ["ann"]


def test_a_row_that_is_not_there_yet_can_be_asked_for_again():
    retries = AsyncRetryStrategy.fixed_delay(2, 1, empty_result_predicate, None)
    assert joined([1, 9], Names(lambda: "nothing"), retries=retries) == ["ann"]
    assert CALLS == [[1, 9], [1, 9], [9]]


def test_a_call_that_hangs_fails_the_job():
    hanging, never = Names(lambda: threading.Event().wait(2)), AsyncRetryStrategy.no_restart()
    with pytest.raises(JobExecutionError, match="no answer in 20 ms"):
        joined([1], hanging, timeout=Duration.of_millis(20), retries=never)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (["ann"], "must return a dict"),
        ({"1": "ann"}, "asked for int 1, and returned a row under '1'"),
    ],
)
def test_an_answer_that_does_not_fit_is_an_error(answer, message):
    with pytest.raises(JobExecutionError, match=message):
        joined([1], lambda keys: answer)

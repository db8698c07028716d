import asyncio

import pytest

from headrace.common import Row, Time, Types, WatermarkStrategy
from headrace.datastream import AsyncDataStream, AsyncFunction, AsyncRetryStrategy, window
from headrace.datastream.async_retry_predicates import (
    empty_result_predicate,
    has_exception_predicate,
)
from headrace.errors import JobExecutionError
from support.controls import note, noted
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, Listed, first_field, timed

LONG = Time.minutes(1)
BOTH_ORDERS = pytest.mark.parametrize(
    "wait", [AsyncDataStream.ordered_wait, AsyncDataStream.unordered_wait]
)


class Calls(AsyncFunction):
    def __init__(self, call):
        self.call = call

    async def async_invoke(self, value):
        return await self.call(value)


async def until(entry):
    while not noted(entry):
        await asyncio.sleep(0.001)


async def last_first(number):
    if number < 3:
        await until(number + 1)
    note(number)
    return [number] * number


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        (AsyncDataStream.ordered_wait, [1, 2, 2, 3, 3, 3]),
        (AsyncDataStream.unordered_wait, [3, 3, 3, 2, 2, 1]),
    ],
)
def test_results_follow_their_inputs_or_their_completion(journal, wait, expected):
    assert collect(wait(new_env().from_collection(range(4)), Calls(last_first), LONG)) == expected


@BOTH_ORDERS
def test_as_many_calls_overlap_as_the_capacity_allows(journal, wait):
    async def call(number):
        note(+1)
        note("started", number)
        await until(("started", 4))
        await asyncio.sleep(0.002)
        note(-1)
        return [number]

    results = wait(new_env().from_collection(range(60)), Calls(call), LONG, capacity=5)
    assert sorted(collect(results)) == list(range(60))
    changes = [entry for entry in journal if entry in (1, -1)]
    assert max(sum(changes[:n]) for n in range(len(changes))) == 5


@BOTH_ORDERS
def test_results_never_cross_a_watermark(journal, wait):
    async def call(record):
        if record[1] == 1:
            await until(25)
        note(record[1])
        return [record]

    results = wait(timed(new_env(), [("k", 1), ("k", 15), ("k", 25)]), Calls(call), LONG)
    tens = window.TumblingEventTimeWindows.of(Time.milliseconds(10))
    firings = collect(results.key_by(first_field).window(tens).process(Listed()))
    assert [times for *_, times in firings] == [[1], [15], [25]]


async def never(value):
    await asyncio.sleep(3600)


class WithFallback(Calls):
    def timeout(self, value):
        return [f"no answer for {value}"]


@BOTH_ORDERS
def test_a_timeout_gives_the_functions_fallback_or_fails_the_job(wait):
    def run(function):
        return collect(wait(new_env().from_collection(["x"]), function, Time.milliseconds(20)))

    assert run(WithFallback(never)) == ["no answer for x"]
    with pytest.raises(JobExecutionError, match="TimeoutError: async_invoke timed out on 'x'"):
        run(Calls(never))


def test_a_timeout_error_of_the_calls_own_is_not_taken_for_the_operators():
    async def call(value):
        raise TimeoutError("from the database")

    results = AsyncDataStream.ordered_wait(new_env().from_collection([7]), WithFallback(call), LONG)
    with pytest.raises(JobExecutionError, match=r"(?s)'Async Wait'.*from the database.*Record: 7"):
        collect(results)


@pytest.mark.parametrize("result", [None, "text", {"a": 1}, 7])
def test_a_result_that_is_no_list_is_refused(result):
    async def call(value):
        return result

    with pytest.raises(JobExecutionError, match="must return a list of results"):
        collect(AsyncDataStream.ordered_wait(new_env().from_collection([1]), Calls(call), LONG))


class Flaky(WithFallback):
    """Gives nothing, then raises, then answers."""

    tries = 0

    async def async_invoke(self, value):
        self.tries += 1
        if self.tries == 2:
            raise ConnectionError("try again")
        return [self.tries] if self.tries == 3 else []


def retried(wait, strategy, timeout=LONG):
    return collect(wait(new_env().from_collection(["x"]), Flaky(None), timeout, strategy))


@pytest.mark.parametrize(
    "wait", [AsyncDataStream.ordered_wait_with_retry, AsyncDataStream.unordered_wait_with_retry]
)
def test_retries_follow_the_strategy(wait):
    both = empty_result_predicate, has_exception_predicate
    assert retried(wait, AsyncRetryStrategy.fixed_delay(2, 1, *both)) == [3]
    assert retried(wait, AsyncRetryStrategy.exponential_backoff(5, 1, 4, 2.0, *both)) == [3]
    assert retried(wait, AsyncRetryStrategy.fixed_delay(5, 1, None, both[1])) == []
    slowly = AsyncRetryStrategy.fixed_delay(5, 3_600_000, *both)
    assert retried(wait, slowly, Time.milliseconds(20)) == ["no answer for x"]
    for attempts, predicates in [(1, both), (5, (both[0], None))]:
        with pytest.raises(JobExecutionError, match="ConnectionError: try again"):
            retried(wait, AsyncRetryStrategy.fixed_delay(attempts, 1, *predicates))


def test_results_take_the_declared_type_and_the_input_stays_as_it_was():
    async def call(record):
        record.append("changed")
        return [tuple(record)]

    source = new_env().from_collection([["x"]])
    row = Types.ROW_NAMED(["a", "b"], [Types.STRING(), Types.STRING()])
    results = AsyncDataStream.ordered_wait(source, Calls(call), LONG, output_type=row)
    output = collect(results.union(source))
    assert sorted(output, key=len) == [["x"], Row(a="x", b="changed")]


@BOTH_ORDERS
def test_calls_in_flight_are_made_again_after_a_crash_even_past_the_end_of_input(
    tmp_path, journal, start, wait
):
    async def call(number):
        note(number)
        await until("go")
        if number == 1 and not noted("failed"):
            note("failed")
            raise RuntimeError("a planned failure")
        return [number]

    feed, ledger = Feed(tmp_path / "in", [0, 1, 2]), Ledger(tmp_path / "out")
    feed.end()
    env = new_env(QUICK_CHECKPOINTS)
    source = env.from_source(feed, WatermarkStrategy.no_watermarks(), "in")
    wait(source, Calls(call), LONG).union(source.map(str)).sink_to(ledger)
    job = start(env)
    ledger.wait_for(lambda results: results == ["0", "1", "2"], job)
    note("go")
    job.get_job_execution_result().result()
    assert sorted(ledger.records()[3:]) == [0, 1, 2]
    assert journal.count(1) == 2

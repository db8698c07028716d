"""Metrics, logs and other effects from compiled code: each happens once, and in its place."""

import hashlib
import ipaddress
import logging
import queue
import random
import threading
import time
import uuid
from collections import Counter, deque
from datetime import date, datetime
from fractions import Fraction

import cloudpickle
import pytest

from headrace.common import Time, Types
from headrace.datastream import KeyedProcessFunction, MapFunction, ProcessWindowFunction
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows
from support.native_events import timed
from support.tiers import after_sampling, compiling_once, on_both_tiers, run_on, sampled, uncompiled

log = logging.getLogger("effects")
NUMBERS = list(range(200))
SEEN, KEPT = [], []
LOCK = threading.Lock()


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


# Through Python


def once_each(function, records=NUMBERS, build=None, native=None):
    """The native run, once it has had the effects that the interpreter's had, in their order."""
    run = after_sampling(records, build or (lambda stream: stream.map(function)))
    assert SEEN[: len(SEEN) // 2] == SEEN[len(SEEN) // 2 :]
    expected = len(records) - 60 if native is None else native
    assert run.native_calls == expected, (run.verdicts[1:-1], run.side_exits[:1], run.error)
    return run


def audit(*things):
    """It stands for a function of a library, of which the compiler knows nothing."""
    with LOCK:
        SEEN.append(repr(things))
    return len(things[0]) if things and isinstance(things[0], str) else None


def unknown_library(n):
    digest = hashlib.sha256(str(n).encode())
    digest.update(b"salt")
    address = ipaddress.ip_address(n * 20_000_003)
    ratio = Fraction(n, 7) + 1
    week = date.fromordinal(700_000 + n).isocalendar()[1]
    label = f"{ratio} {address!r} {uuid.UUID(int=n)}".translate({48: "o"})
    return digest.hexdigest()[:8], address.is_private, float(ratio), ratio > 3, week, label


def test_an_unknown_line_costs_only_its_own_time():
    once_each(unknown_library)


class Caching(MapFunction):
    def open(self, runtime_context):
        self.calls, self.cache, self.recent = 0, {}, deque(maxlen=3)
        self.counts = Counter()
        self.sizes = runtime_context.get_metrics_group().distribution("sizes")

    def map(self, n):
        self.calls += 1
        self.counts[n % 3] += n
        self.counts.update(list(range(n % 4)))
        self.sizes.update(n / 2)
        if n % 50 not in self.cache:
            self.cache[n % 50] = {"first": n, "names": [str(n)]}
        entry = self.cache.get(n % 70) or {"first": -1}
        try:
            later = self.cache[n % 90]["names"][0]
        except KeyError:
            later = None
        self.recent.append(n)
        if n % 10 == 0:
            uncompiled(n)
        self.last = [key for key, count in self.counts.items() if count % 2]
        return self.calls, entry["first"], later, sum(self.recent), len(self.cache), list(self.last)

    def close(self):
        SEEN.append((self.calls, self.cache, self.counts, self.sizes.read()))


def test_counters_and_caches_on_self():
    once_each(Caching(), native=126)


def exits_between_effects(n):
    size = audit(f"before {n}")
    for step in range(n % 3):
        audit(step, {"n": n})
    if n % 4 == 0:
        uncompiled(n)
    audit("after", size)
    return size


def isolated(function):
    """Its results go to another chain, so that no effect follows it in its own."""
    return lambda stream: stream.map(function).map(uncompiled).start_new_chain()


def mapped_calls(run):
    stage = run.stages[0]
    return stage.calls - stage.interpreted


def with_effects(function, records=NUMBERS, build=None):
    run = after_sampling(records, build or isolated(function))
    assert SEEN
    assert SEEN[: len(SEEN) // 2] == SEEN[len(SEEN) // 2 :]
    return run


def test_a_side_exit_repeats_no_effect():
    assert mapped_calls(with_effects(exits_between_effects)) == 105


def test_a_call_that_runs_out_of_memory_repeats_no_effect():
    def large(n):
        audit(n)
        return "x".join([str(n) * 100_000, "y"])

    assert mapped_calls(with_effects(large, NUMBERS[:100])) == 40


def test_an_exception_is_raised_once_and_reported_as_in_the_interpreter():
    def failing(n):
        audit(n)
        return float(Fraction(1, n - 150))

    with compiling_once(60):
        runs = [
            run_on(tier, lambda env: isolated(failing)(sampled(env, NUMBERS, 60)))
            for tier in ("off", "always")
        ]
    assert "ZeroDivisionError" in runs[0].error
    assert runs[0].error == runs[1].error
    assert runs[1].side_exits[0].reason == "raises an exception"
    assert [f"({n},)" for n in range(151)] * 2 == SEEN


def enrich(record):
    with LOCK:
        SEEN.append(repr(record))
        if record["n"] % 5 == 0:
            record["n"] = float(record["n"])
            record["tags"].append("five")


def test_a_change_to_an_argument_reaches_the_function():
    def enriched(n):
        tags = []
        record = {"n": n, "tags": tags}
        enrich(record)
        return repr((record, tags))

    assert mapped_calls(with_effects(enriched)) == 112


class Sharing(MapFunction):
    def open(self, runtime_context):
        self.rows = {}

    def map(self, n):
        if n % 20 == 0:
            self.rows[n] = row = {"count": 0}
            row["count"] += n
        if n % 30 == 0:
            keep(other := {"tags": []})
            other["tags"].append(n)
        return n

    def close(self):
        SEEN.append(repr((self.rows, KEPT)))
        KEPT.clear()


def keep(row):
    with LOCK:
        KEPT.append(row)


def test_an_object_that_python_keeps_shows_later_changes():
    assert mapped_calls(with_effects(Sharing())) == 131


def test_a_result_of_a_new_type_goes_on_in_the_interpreter():
    def sized(n):
        return audit("x" * n if n < 190 else n)

    assert mapped_calls(with_effects(sized)) == 130


class Queuing(MapFunction):
    def open(self, runtime_context):
        self.rows = queue.Queue()

    def map(self, n):
        self.rows.put(row := {"tags": []})
        row["tags"].append(n)
        return n

    def close(self):
        SEEN.append(list(self.rows.queue))


def test_so_does_one_that_unknown_code_keeps():
    run = with_effects(Queuing(), NUMBERS[:64])
    assert "keeps its argument" in run.side_exits[0].reason


def test_log_records_name_the_users_line(caplog):
    def warning(n):
        log.warning("at %d", n, extra={"n": n})
        return n

    run = after_sampling(NUMBERS, isolated(warning))
    assert mapped_calls(run) == 140
    places = [(r.getMessage(), r.n, r.funcName, r.lineno, r.pathname) for r in caplog.records]
    assert places[:200] == places[200:]


def test_random_numbers_follow_their_seed_and_clocks_run():
    def noisy(n):
        started = time.time()
        noise = random.random(), random.randint(0, n), random.choice("abc")
        return noise, uncompiled(n) if n % 7 == 0 else started <= datetime.now().timestamp() + 1

    def build(stream):
        random.seed(1)
        return isolated(noisy)(stream)

    assert mapped_calls(after_sampling(NUMBERS, build)) == 120


def test_effects_of_two_operators_stay_in_order():
    def first(n):
        audit("first", n)
        return n

    def second(n):
        audit("second", n)
        return n

    with_effects(None, build=lambda stream: stream.map(first).map(second))


def making(n):
    KEPT.append(lambda: [str(n)] * 2)
    return n


def test_a_closure_made_while_sampling_pickles_without_the_engine():
    after_sampling(NUMBERS[:61], isolated(making))
    pickled = cloudpickle.dumps(KEPT[61])  # the first of the native run
    KEPT.clear()
    assert b"headrace" not in pickled.replace(__file__.encode(), b"")
    assert cloudpickle.loads(pickled)() == ["0", "0"]


class Late(KeyedProcessFunction):
    """It gets its state at its first record, and has a helper that is not compiled."""

    total = None

    def open(self, runtime_context):
        self.context, self.calls = runtime_context, 0

    def process_element(self, n, ctx):
        if self.total is None:
            self.total = self.context.get_state(ValueStateDescriptor("total", Types.LONG()))
        self.calls += 1
        self.total.update((self.total.value() or 0) + n)
        if n % 10 == 0:
            self.halve()
        yield self.calls, self.total.value()

    def halve(self):
        with LOCK:
            self.total.update(self.total.value() // 2)


def test_code_that_reaches_state_never_goes_through_python():
    once_each(None, build=lambda s: s.key_by(lambda n: n % 3).process(Late()), native=126)


class Reporting(ProcessWindowFunction):
    def process(self, key, context, numbers):
        size = audit(f"{key} {context.window().end} {numbers}")
        if key == 2:
            uncompiled(key)
        yield key, size


class Reminding(KeyedProcessFunction):
    def process_element(self, n, ctx):
        ctx.timer_service().register_event_time_timer(n + 3)

    def on_timer(self, timestamp, ctx):
        audit(timestamp, ctx.get_current_key())
        yield uncompiled(timestamp) if timestamp % 5 == 0 else timestamp


@pytest.mark.parametrize(
    "build",
    [
        lambda keyed: keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(20))).process(
            Reporting()
        ),
        lambda keyed: keyed.process(Reminding()),
    ],
    ids=["windows", "timers"],
)
def test_firing_repeats_no_effect(build):
    def job(env):
        records = timed(env, [(n % 4, 0, n) for n in range(2000)]).map(lambda event: event[2])
        return build(records.key_by(lambda n: n % 4)).map(uncompiled).start_new_chain()

    run = on_both_tiers(job)
    assert SEEN[: len(SEEN) // 2] == SEEN[len(SEEN) // 2 :]
    firing = [stage for stage in run.stages if stage.has_state][-1]
    assert firing.assumptions.log.functions
    assert {site.reason for site in firing.side_exits} == {"raises an exception"}

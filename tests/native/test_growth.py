"""With one hot key, native code does no more work than its calls earn, or leaves the operator."""

import pytest

from headrace._engine.native.library import overhead
from headrace._engine.native.stages.table import TypedTable
from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    KeyedProcessFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
)
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import EventTimeSessionWindows, TumblingEventTimeWindows
from support.histories import Saboteur
from support.jobs import new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger
from support.tiers import described, native_chains, on_both_tiers, run_on

TIER = "execution.native-tier"
ANY = Types.PICKLED_BYTE_ARRAY()


class Stateful(KeyedProcessFunction):
    def __init__(self, step):
        self.step = step

    def open(self, runtime_context):
        self.value = runtime_context.get_state(ValueStateDescriptor("value", ANY))
        self.other = runtime_context.get_state(ValueStateDescriptor("other", ANY))

    def process_element(self, n, ctx):
        if (result := self.step(self, n)) is not None:
            yield result


class Listing(KeyedProcessFunction):
    def __init__(self, step):
        self.step = step

    def open(self, runtime_context):
        self.items = runtime_context.get_list_state(ListStateDescriptor("items", ANY))

    def process_element(self, n, ctx):
        if (result := self.step(self.items, n)) is not None:
            yield result


def keyed(count, function, key=lambda n: 0):
    return lambda env: env.from_collection(range(count)).key_by(key).process(function)


def hot_key(stream, lag=10**9):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(lag))
    strategy = strategy.with_timestamp_assigner(lambda n, _: n)
    return stream.assign_timestamps_and_watermarks(strategy).key_by(lambda _: 0)


def sessions(stream, gap, lag=10**9):
    return hot_key(stream, lag).window(EventTimeSessionWindows.with_gap(Time.milliseconds(gap)))


def with_side_exit(n):
    """The same number, by way of one that only the interpreter can hold."""
    return (n + 2) * 2**62 // 2**62 - 2


def stateful_stage(run):
    return [each for each in run.stages if each.has_state][-1]


@pytest.fixture
def moved(monkeypatch):
    """The bytes of state in each arena that a table leaves, which includes all copies made."""
    sizes, move = [], TypedTable._evacuate

    def noting(table, *wanted):
        sizes.append(table.arena.used)
        return move(table, *wanted)

    monkeypatch.setattr(TypedTable, "_evacuate", noting)
    return sizes


# What native code does in constant time

MANY = 20_000


def append(state, n):
    items = state.value.value() or []
    items.append((n, str(n)))
    state.value.update(items)
    return (len(items), items[n // 2]) if n % 5000 == 4999 else None


def append_in_a_dict(state, n):
    held = state.value.value() or {"items": []}
    held["items"] += [n * 0.5]
    state.value.update(held)
    return sum(held["items"]) if n % 5000 == 4999 else None


def queue(state, n):
    items = state.value.value() or []
    items.append(n)
    if n % 3 == 0:
        items.pop(0)
    state.value.update(items)
    return items[:2] if n % 5000 == 4999 else None


class Gather(AggregateFunction):
    def create_accumulator(self):
        return []

    def add(self, value, items):
        items.append(value)
        return items

    def merge(self, a, b):
        return a + b

    def get_result(self, items):
        return len(items), sum(items)


class Count(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield len(elements), sum(elements)


def gathered(env):
    windows = TumblingEventTimeWindows.of(Time.days(1))
    return hot_key(env.from_collection(range(MANY))).window(windows).aggregate(Gather())


def beside_passing_keys(items, n):
    items.add(n)
    if n % 2:
        items.clear()
    return len(items.get()) if n == 4 * MANY - 2 else None


LINEAR = {
    "value list": keyed(MANY, Stateful(append)),
    "list in a dict": keyed(MANY, Stateful(append_in_a_dict)),
    "queue": keyed(MANY, Stateful(queue)),
    "accumulator": gathered,
}


@pytest.mark.parametrize("name", LINEAR)
def test_appending_to_a_list_in_state_copies_nothing(moved, name):
    run = on_both_tiers(LINEAR[name])
    stage = stateful_stage(run)
    assert run.records
    assert (stage.deoptimised, stage.interpreted) == (None, 0)
    assert sum(moved) + stage.tables[0].arena.used < 400 * MANY


@pytest.mark.parametrize(
    ("build", "result", "bytes_per_record"),
    [
        (keyed(4 * MANY, Listing(beside_passing_keys), lambda n: n % 2 * n), "40000", 130),
        (
            lambda env: sessions(env.from_collection(range(4 * MANY)), 5).process(Count()),
            "tuple(80000, 3199960000)",
            400,
        ),
    ],
    ids=["passing keys", "one long session"],
)
@pytest.mark.thorough
def test_new_entries_do_not_have_a_long_list_moved_again_and_again(
    moved, build, result, bytes_per_record
):
    run = run_on("always", build)
    assert [text for text, _ in run.records] == [result]
    assert not stateful_stage(run).deoptimised
    assert sum(moved) < bytes_per_record * 4 * MANY


def shared_tails(state, n):
    """Lists that share their items each append something, and some calls take a side exit."""
    items, other = state.value.value() or [], state.other.value() or []
    if n % 7 == 0:
        other = items[n % 3 :]
    longer = items + [f"temporary {n}"] if n % 11 == 0 else items[:1]  # noqa: RUF005
    other.append(f"other {n}")
    items.append(f"item {n}")
    if n % 5 == 0:
        items.pop()
        items.append(f"again {with_side_exit(n) if n % 65 == 0 else n}")
    state.value.update(items)
    state.other.update(other)
    return items[-3:], other[-3:], longer[-2:], len(other)


def test_lists_that_share_their_items_do_not_see_each_others_appends():
    run = on_both_tiers(keyed(600, Stateful(shared_tails), lambda n: n % 2))
    assert run.native_calls > 550
    assert run.side_exits


@pytest.mark.thorough
def test_lists_that_grow_in_place_survive_crashes(tmp_path):
    feed, ledger = (
        Feed(tmp_path / "feed", [(0, 0, n) for n in range(300)]),
        Ledger(tmp_path / "out"),
    )
    (tmp_path / "trap-150").write_text("raise")
    env = new_env({**QUICK_CHECKPOINTS, TIER: "always"})
    records = env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed")
    numbers = records.map(Saboteur(tmp_path)).disable_chaining().map(lambda record: record[2])
    numbers.key_by(lambda n: n % 2).process(Stateful(shared_tails)).sink_to(ledger)
    with native_chains() as chains:
        job = env.execute_async()
        feed.release(120)
        ledger.wait_for(lambda output: len(output) == 120, job)
        feed.end()
        job.get_job_execution_result().result()

    unbroken = run_on("off", keyed(300, Stateful(shared_tails), lambda n: n % 2))
    assert sorted(map(described, ledger.records())) == sorted(text for text, _ in unbroken.records)
    stages = [stage for chain in chains for stage in chain.stages.values() if stage.has_state]
    assert sum(stage.calls > stage.interpreted for stage in stages) >= 2


# What sends an operator back to the interpreter


def assign(state, n):
    items = state.value.value() or [0] * 50_000
    items[n] = n
    state.value.update(items)
    return items[n // 2]


def measure_text(state, n):
    state.value.update(text := state.value.value() or "é" * (200_000 + n))
    return text[len(text) - 1 - n]


ROWS = {n: list(range(20_000)) for n in range(30)}


def fill(size):
    totals = [0] * size
    for n in range(1, size):
        totals[n] = totals[n - 1] + n
    return totals[-1]


def spell(size):
    text = ""
    for n in range(size):
        text += f"{n} and some more words, "
    return len(text)


def search(size):
    text, at = "a long word " * size, 0
    for _ in range(size):
        at = text.find("word", at) + 1
    return at


def look_up(size):
    return sum(ROWS[n % 2][n] for n in range(size))


@pytest.mark.parametrize(
    ("step", "reason"), [(assign, "copies a long list"), (measure_text, "counts the characters")]
)
@pytest.mark.thorough
def test_work_on_long_state_that_python_would_not_do_ends_native_code(step, reason):
    stage = stateful_stage(on_both_tiers(keyed(600, Stateful(step))))
    assert stage.deoptimised.startswith(reason)
    assert "test_growth.py, line" in stage.deoptimised
    assert stage.types.keys() >= {"impossible"}


@pytest.mark.parametrize("function", [fill, spell, search, look_up])
@pytest.mark.thorough
def test_a_call_that_would_be_quadratic_ends_native_code(function):
    run = on_both_tiers(lambda env: env.from_collection([10_000] * 5).map(function))
    assert run.stages[0].deoptimised.startswith("copies a long list or text")


@pytest.mark.thorough
def test_one_pass_over_each_long_record_is_no_overhead():
    def extended(count):
        words = ("word " * count).split()
        words.append("more")
        return len(words)

    cost = 20_000 * 80
    count = 2 * overhead.MAX_DEBT // cost
    run = run_on("always", lambda env: env.from_collection([20_000] * count).map(extended))
    assert run.native_calls == count


@pytest.mark.thorough
def test_calls_repay_an_occasional_copy():
    def rarely_assign(state, n):
        items = state.value.value() or [0] * 10_000
        if n % 50 == 0:
            items[0] = n
        state.value.update(items)

    count = 50 * 2 * overhead.MAX_DEBT // 80_000
    assert run_on("always", keyed(count, Stateful(rarely_assign))).native_calls == count


def test_sessions_in_shuffled_order_go_to_the_interpreter():
    times = [n * 7919 % 3000 * 10 for n in range(3000)]
    run = run_on("always", lambda env: sessions(env.from_collection(times), 3).reduce(max))
    assert [int(text) for text, _ in run.records] == sorted(times)
    assert "far behind the latest session" in stateful_stage(run).deoptimised


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left, right


@pytest.mark.thorough
def test_a_join_whose_records_come_backwards_goes_to_the_interpreter():
    def build(env):
        left, right = (hot_key(env.from_collection(each)) for each in (range(15_000, 0, -1), [7]))
        join = left.interval_join(right).between(Time.milliseconds(0), Time.milliseconds(1))
        return join.process(Pairs())

    run = run_on("always", build)
    assert sorted(text for text, _ in run.records) == ["tuple(6, 7)", "tuple(7, 7)"]
    assert any("far behind" in (stage.deoptimised or "") for stage in run.stages)

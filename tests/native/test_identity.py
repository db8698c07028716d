"""An object that is held in two places is one object on both tiers."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, MapFunction
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from headrace.errors import JobExecutionError
from support import shared_objects
from support.controls import note
from support.jobs import collect, new_env
from support.tiers import after_sampling, described, on_both_tiers

ANY = Types.PICKLED_BYTE_ARRAY()
NUMBERS = list(range(300))
USERS = {n: {"hits": 0} for n in range(100)}
EMPTY = {"count": 0}


class Point:
    def __init__(self, x):
        self.x = x


ZONES = {n: Point(n) for n in range(40)}
HOT_ZONES = {ZONES[3], ZONES[7]}


def reset():
    for group in shared_objects.GROUPS.values():
        group.clear()
    for user in USERS.values():
        user["hits"] = 0
    EMPTY["count"] = 0


def gives(expected, build, records=NUMBERS):
    """The native run, which like the other has given these records."""
    run = after_sampling(records, lambda numbers: reset() or build(numbers))
    assert run.error is None
    assert [text for text, _ in run.records] == [described(each) for each in expected]
    return run


# Within a record


def by_a_branch(n):
    billing = {"city": n}
    shipping = billing if n % 2 else {"city": 0}
    return {"first": billing, "second": shipping}


def by_two_searches(n):
    rows = [{"city": each} for each in range(n % 2 + 1)]
    by_city = lambda row: row["city"]  # noqa: E731
    return {"first": min(rows, key=by_city), "second": max(rows, key=by_city)}


def in_a_list(n):
    row = {"city": n}
    rows = [row for _ in range(n % 3 + 2)]
    return {"first": rows[0], "second": rows[-1]}


def with_many_keys(n):
    row = {"city": n, **{str(each): each for each in range(n % 5)}}
    return {"first": row, "second": row}


def behind_many_others(n):
    row, others = {"city": n}, [[] for _ in range(300)]
    return {"others": others, "again": others.copy()[:0], "first": row, "second": row}


def correct(order):
    order["first"]["city"] = -1
    return order["second"]["city"]


@pytest.mark.parametrize(
    "build", [by_a_branch, by_two_searches, in_a_list, with_many_keys, behind_many_others]
)
@pytest.mark.parametrize("is_copied", [False, True])
def test_one_object_in_two_fields(build, is_copied):
    def job(numbers):
        orders = numbers.map(build)
        return (orders.flat_map(lambda order: [order]) if is_copied else orders).map(correct)

    gives([correct(build(n)) for n in NUMBERS], job)


def test_one_object_twice_in_a_list():
    def repeat(n):
        row = {"count": n}
        return [row for _ in range(n % 3 + 2)]

    def bump(rows):
        rows[0]["count"] += 1
        return [row["count"] for row in rows]

    gives([bump(repeat(n)) for n in NUMBERS], lambda s: s.map(repeat).map(bump))


def test_a_copy_that_nothing_could_notice_stays_native():
    run = gives(
        [n % 2 for n in NUMBERS],
        lambda s: s.map(by_two_searches).map(lambda r: r["second"]["city"]),
    )
    assert run.native_calls == 2 * 240


def test_objects_that_equal_only_themselves():
    def check(n):
        points = [Point(each) for each in range(n % 3 + 1)]
        best = max(points, key=lambda point: point.x)
        is_sorted = sorted(points, key=lambda point: point.x) == points
        return is_sorted, points.count(best), points.index(best), ZONES[n % 40] in HOT_ZONES

    gives([check(n) for n in NUMBERS], lambda s: s.map(check))


# Between operators


def halved(n):
    half = n // 2
    return half


def hit(user):
    user["hits"] += 1
    return user["hits"]


@cache
def cached_user(n):
    return USERS[n]


class Remembering(MapFunction):
    def open(self, runtime_context):
        self.users = defaultdict(lambda: {"hits": 0})

    def map(self, n):
        return self.users[n % 100]


@pytest.mark.parametrize(
    "look_up", [lambda n: USERS[n % 100], lambda n: cached_user(n % 100), Remembering()]
)
def test_a_row_of_a_table_that_a_later_function_changes(look_up):
    def job(numbers):
        return numbers.map(look_up).filter(lambda user: user["hits"] >= 0).map(hit)

    gives([n // 100 + 1 for n in NUMBERS], job)


def test_a_row_of_a_table_that_later_functions_only_read_stays_native():
    run = gives([0] * 300, lambda s: s.map(lambda n: USERS[n % 100]).map(lambda u: u["hits"]))
    assert run.native_calls == 2 * 240


def test_an_object_that_a_source_emits_again():
    class Repeating(Source):
        def read(self, split, position):
            yield [{"hits": 0}] * 300, None

    def build(env):
        return env.from_source(Repeating(), WatermarkStrategy.no_watermarks(), "rows").map(hit)

    assert on_both_tiers(build).records[-1][0] == "300"


def counted(member):
    member.count += 1
    return member


def noted(member):
    member.seen.append(0)
    return member


@pytest.mark.parametrize("change", [counted, noted])
def test_a_member_of_an_enum_that_is_changed_in_a_record(change):
    def job(numbers):
        shared_objects.Tally.ONLY.__init__(1)
        members = numbers.map(lambda _: shared_objects.Tally.ONLY).map(change)
        return members.map(lambda member: member.count + len(member.seen))

    gives([n + 1 for n in NUMBERS], job)


def test_a_marker_object():
    def job(numbers):
        marked = numbers.map(lambda n: shared_objects.SKIP if n % 50 == 7 else n).filter(
            lambda each: True
        )
        return marked.filter(lambda each: each is not shared_objects.SKIP)

    gives([n for n in NUMBERS if n % 50 != 7], job)


def test_a_table_that_one_operator_changes_and_another_reads():
    gives(
        [n // 5 + 1 for n in NUMBERS], lambda s: s.map(shared_objects.add).map(shared_objects.count)
    )


def test_a_table_that_is_changed_and_read_on_either_side_of_a_native_operator():
    def job(numbers):
        return numbers.map(shared_objects.add).map(halved).map(shared_objects.count)

    assert gives([n // 5 + 1 for n in NUMBERS], job).native_calls == 0


@pytest.mark.parametrize("reads_first", [False, True])
def test_a_table_that_one_branch_changes_and_another_reads(reads_first):
    def job(numbers):
        numbers = numbers.map(halved).map(halved)
        steps = [shared_objects.add, shared_objects.count]
        branches = {step: numbers.map(step) for step in (steps[::-1] if reads_first else steps)}
        branches[shared_objects.add].filter(lambda _: False).print()
        return branches[shared_objects.count]

    def counts():
        reset()
        for n in NUMBERS:
            before = shared_objects.count(n)
            shared_objects.add(n // 4)
            yield before if reads_first else shared_objects.count(n)

    assert gives(list(counts()), job).native_calls >= 240


@pytest.mark.parametrize(
    "read", [lambda d: d["x"], lambda d: d["inner"]["x"], lambda d: (d["x"] + 1, d["a"])]
)
@pytest.mark.parametrize("use", ["map", "key_by"])
def test_an_inlined_function_does_not_change_what_another_branch_sees(read, use):
    def make(n):
        return defaultdict(int, a=n, inner=defaultdict(int))

    counts = new_env().from_collection([1]).map(make)
    getattr(counts, use)(read).filter(lambda _: False).print()
    assert collect(counts.map(dict)) == [{"a": 1, "inner": {}}]


def test_an_inlined_function_that_raises_is_not_run_again(journal):
    @dataclass
    class Account:
        number: int

        @property
        def balance(self):
            note(self.number)
            raise LookupError("no such account")

    accounts = new_env().from_collection([7]).map(Account)
    with pytest.raises(JobExecutionError, match=r"(?s)in <lambda>.*in balance"):
        collect(accounts.map(lambda account: account.balance))
    assert journal == [7]


# In state


class WithStates(KeyedProcessFunction):
    def __init__(self, step):
        self.step = step

    def open(self, context):
        self.one, self.other = (context.get_state(ValueStateDescriptor(n, ANY)) for n in "ab")
        self.listed = context.get_list_state(ListStateDescriptor("listed", ANY))
        self.mapped = context.get_map_state(MapStateDescriptor("mapped", ANY, ANY))

    def process_element(self, n, ctx):
        yield self.step(self, n)


def in_two_values(states, n):
    if n % 20 == 0:
        states.one.update(row := {"count": 0})
        states.other.update(row if n % 40 else {"count": 0})
    states.one.value()["count"] += 1
    return states.other.value()["count"]


def in_a_value_and_a_list(states, n):
    if n % 20 == 0:
        states.one.update(row := {"count": 0})
        states.listed.update([row])
    if n % 20 == 19:
        for row in states.listed.get():
            row["count"] += 1
    return states.one.value()["count"]


def under_two_names(states, n):
    if n % 20 == 0:
        states.mapped.put("a", row := {"count": 0})
        states.mapped.put("b", row)
    if n % 20 == 19:
        states.mapped.get("a")["count"] += 1
    return states.mapped.get("b")["count"]


def from_a_constant(states, n):
    if n % 20 == 0:
        states.one.update(EMPTY)
    else:
        states.one.value()["count"] += 1
    return EMPTY["count"]


def asked_for(states, n):
    if n % 20 == 0:
        states.one.update(row := [n])
        states.listed.update([row])
    return n % 20 == 19 and states.one.value() is next(iter(states.listed.get()))


def equal_to_itself(states, n):
    if n % 20 == 0:
        states.one.update(point := Point(n))
        states.listed.update([point])
    return n % 20 == 19 and states.one.value() in states.listed.get()


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (in_two_values, lambda n: (n % 20 + 1) * (n % 40 >= 20)),
        (in_a_value_and_a_list, lambda n: int(n % 20 == 19)),
        (under_two_names, lambda n: int(n % 20 == 19)),
        (from_a_constant, lambda n: n - n // 20),
        (asked_for, lambda n: n % 20 == 19),
        (equal_to_itself, lambda n: n % 20 == 19),
    ],
)
def test_one_object_in_two_states(step, expected):
    gives(map(expected, NUMBERS), lambda s: s.key_by(lambda _: 0).process(WithStates(step)))

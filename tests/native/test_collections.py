"""Dicts, counters and sets of any size, in calls and in state, and sorting."""

import bisect
import heapq
import itertools
import operator
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor
from support import awkward
from support.tiers import after_sampling, uncompiled

CHANCE = random.Random(0)
LISTS = [
    [CHANCE.randrange(size) - 9 for _ in range(size)] for size in [3, 20, 0, 1, 9, 70, 900, 3000]
]


def grouped(numbers):
    groups = defaultdict(list)
    for n in numbers:
        groups[n % 400].append({"n": n})
    return groups


def nested(numbers):
    counts, members = defaultdict(Counter), {}
    for n in numbers:
        counts[n % 3][str(n)] += 1
        members.setdefault(n % 5, set()).add(n)
    return {key: dict(each) for key, each in counts.items()}, [*map(sorted, members.values())]


def totals(numbers):
    sums, rows, others = defaultdict(lambda: [0, 0.0]), {}, {}
    for n in numbers:
        sums[n % 300][0] += 1
        sums[n % 300][1] += n / 2
        row = rows.get(n % 7, {"count": 0})
        row["count"] += 1
        rows[n % 7] = row
        other = others.get(n % 11)
        if other is None:
            others[n % 11] = {"last": n}
        else:
            other["last"] = n
    return dict(sums), rows, others


def removing(numbers):
    last, seen = {}, set()
    for place, n in enumerate(numbers[:1000]):
        last[n] = place
        seen.add(n)
        last.pop(numbers[place // 2] + place % 2, None)
        seen.discard(n + 1)
        if place % 5 == 0 and last:
            del last[next(iter(last))]
    return last, sorted(seen), [n in seen for n in numbers]


def spellings(numbers):

    return (
        Counter(n / 4 * (-1) ** (n % 2) for n in numbers),
        Counter(Decimal(n) / 4 * Decimal("1.0") ** (n % 3) for n in numbers),
        Counter(datetime.fromtimestamp(n // 2, UTC) for n in numbers),
        Counter((n % 9, None if n % 2 else str(n)) for n in numbers),
        Counter(n // 2 if n % 2 else n / 2 for n in numbers[:50]),
    )


def ranking(numbers):
    counts = Counter(str(n % 500) for n in numbers)
    leaders = sorted(counts.items(), key=lambda each: (-each[1], each[0]))[:3]
    both = counts + Counter(map(str, numbers))
    return leaders, counts.most_common(4), both.most_common(), heapq.nsmallest(5, numbers, key=abs)


def set_algebra(numbers):
    ours, theirs = set(numbers), {n * 2 for n in numbers}
    in_order = list(ours)
    results = [sorted(ours & theirs), sorted(ours ^ theirs), sorted(ours - theirs)]
    ours |= theirs
    return in_order, results, len(ours), sum(ours), max(ours, default=0), theirs.issubset(ours)


def items_in_place(numbers):
    rows = [{"n": n, "tags": []} for n in numbers[:100]]
    for row in rows:
        row["double"] = 2 * row["n"]
        row["tags"].append(row["n"] % 3)
    rows.sort(key=operator.itemgetter("n"))
    return repr(rows)


def heaps_and_queues(numbers):
    heap, in_order, recent = [], [], deque(maxlen=20)
    for n in numbers[:100]:
        heapq.heappush(heap, (n % 9, str(n)))
        if len(heap) > 10:
            heapq.heappop(heap)
        bisect.insort(in_order, n)
        recent.append(n)
    return heap, in_order, recent, sum(recent), [b - a for a, b in itertools.pairwise(recent)]


@dataclass(frozen=True)
class Rounded:
    number: int

    def __lt__(self, other):
        return self.number // 5 < other.number // 5


@dataclass(order=True)
class Version:
    major: int
    label: str


def own_orders(numbers):
    versions = sorted(Version(n % 4, str(n)) for n in numbers)
    return [each.number for each in sorted(map(Rounded, numbers[:100]))], versions


def large_constants(numbers):
    return [rule["name"] for rule in RULES if rule["limit"] in numbers[:9]]


RULES = [{"name": f"rule {n}", "limit": n} for n in range(200)]
FUNCTIONS = [grouped, nested, totals, removing, spellings, ranking, set_algebra, items_in_place]
FUNCTIONS += [heaps_and_queues, own_orders, large_constants]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_collections_of_any_size_stay_native(function):
    run = after_sampling(LISTS, lambda stream: stream.map(function), count=2)
    assert run.error is None
    assert run.native_calls == len(LISTS) - 2, (run.verdicts[1:2], run.side_exits[:1])


def one_list_twice(numbers):
    shared = []
    groups = {n % 2: shared for n in numbers}
    for n in numbers:
        groups[n % 2].append(n)
    return [len(each) for each in groups.values()], len(shared)


def shared_later(numbers):
    groups, kept = defaultdict(list), []
    for n in numbers[:30]:
        groups[n % 3].append(n)
        if n % 4 == 0:
            kept.append(groups[n % 3])
    return repr(kept)


def replaced_meanwhile(numbers):
    groups = {n: [n] for n in [1, *numbers]}
    first, again = groups[1], groups[1]
    first.append(2)
    groups[1] = [0]
    first.append(3)
    return repr((again, groups[1]))


def shallow_copy(numbers):
    groups = {n: [n] for n in [1, *numbers]}
    copy = dict(groups)
    groups[1].append(2)
    return len(copy[1])


@pytest.mark.parametrize(
    "function", [one_list_twice, shared_later, replaced_meanwhile, shallow_copy]
)
def test_a_value_with_two_names_changes_under_both(function):
    assert after_sampling(LISTS, lambda stream: stream.map(function), count=2).error is None


def test_each_yield_has_the_dict_as_it_was_then():
    def running(numbers):
        counts = {}
        for n in numbers[:40]:
            counts[n % 12] = counts.get(n % 12, 0) + 1
            yield counts

    assert after_sampling(LISTS, lambda stream: stream.flat_map(running), count=2).native_calls == 6


class Remembering(KeyedProcessFunction):
    """Some calls change the state in place, and are then taken back."""

    def open(self, runtime_context):
        self.states = [
            runtime_context.get_state(ValueStateDescriptor(name, Types.PICKLED_BYTE_ARRAY()))
            for name in ("seen", "counts", "groups")
        ]

    def process_element(self, n, ctx):
        seen = self.states[0].value() or set()
        counts = self.states[1].value() or Counter()
        groups = self.states[2].value() or defaultdict(list)
        seen.add(f"user {n % 1500}")
        seen.discard(f"user {n * 7 % 1500}")
        counts[n % 700] += Decimal(n) / 8
        groups[n % 50].append(n)
        if n % 97 == 0:
            del counts[n * 3 % 700]
        if n % 211 == 0:
            uncompiled(n)
        for state, value in zip(self.states, (seen, counts, groups), strict=True):
            state.update(value)
        yield len(seen), counts[n % 700], sum(groups[n % 50])
        if n % 1000 == 999:
            yield sorted(seen), counts, groups


def test_large_collections_in_state_change_in_place():
    numbers = list(range(6000))
    run = after_sampling(numbers, lambda s: s.key_by(lambda n: n % 2).process(Remembering()))
    assert {site.reason for site in run.side_exits} == {"raises an exception"}
    assert run.native_calls == len(numbers) - 60 - 28


@pytest.mark.parametrize(
    "make",
    [
        awkward.an_int,
        awkward.a_text,
        awkward.a_float,
        awkward.a_decimal,
        lambda chance: chance.choice([1, 1.0, True, -0.0, 0, 2.5, -3]),
        lambda chance: (chance.randrange(3), awkward.a_text(chance)[:1], chance.random() < 0.5),
        lambda chance: datetime(
            2020, 1, 1, chance.randrange(5), tzinfo=timezone(timedelta(hours=chance.randrange(3)))
        ),
    ],
    ids=["int", "str", "float", "Decimal", "mixed", "tuple", "datetime"],
)
def test_sorting_is_stable_and_equal_to_pythons(make):
    def in_order(keys):
        places = range(len(keys))
        return sorted(keys), sorted(places, key=lambda n: keys[n], reverse=True)

    chance = random.Random(1)
    sizes = [40, 40, *(chance.choice([0, 1, 2, 7, 8, 9, 17, 33, 100]) for _ in range(60))]
    lists = [[make(chance) for _ in range(size)] for size in sizes]
    run = after_sampling(lists, lambda stream: stream.map(in_order), count=20)
    assert run.native_calls > 20, run.side_exits[:1]

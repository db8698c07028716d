"""Long sorted lists in pages, and the hot keys of sessions and joins that have them."""

import pickle
import random
from bisect import bisect_left, bisect_right, insort
from operator import itemgetter

import pytest

from headrace._engine.state import paged_list
from headrace._engine.state.copying import isolate
from headrace._engine.state.paged_list import PagedList, TwoEndedList
from headrace._engine.windows import merging
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import ProcessJoinFunction, ProcessWindowFunction
from headrace.datastream.window import CountEvictor, EventTimeSessionWindows
from headrace.testing import assert_survives_crashes
from support.jobs import collect, new_env
from support.tiers import after_sampling

TIME = itemgetter(0)
PAGE = 8


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(paged_list, "PAGE_ITEMS", PAGE)


@pytest.mark.parametrize("seed", range(5))
def test_it_acts_as_a_sorted_list_does(seed):
    chance, plain = random.Random(seed), [(n // 3, -n) for n in range(30)]
    paged = PagedList(plain, TIME)
    for number in range(1500):
        time, action = chance.randrange(-5, 40), chance.random()
        if action < 0.7 or not plain:
            insort(plain, (time, number), key=TIME)
            paged.insert((time, number))
        elif action < 0.98:
            time = chance.choice(plain)[0]
            del plain[bisect_right(plain, time, key=TIME) - 1]
            paged.remove_last_at(time)
        else:
            del plain[: bisect_right(plain, time, key=TIME)]
            paged.drop_until(time)
        upper, earlier = time + chance.randrange(4), chance.randrange(2)
        first = max(bisect_left(plain, time, key=TIME) - earlier, 0)
        wanted = plain[first : bisect_right(plain, upper, key=TIME)]
        assert paged.between(time, upper, earlier) == wanted
        assert (list(paged), bool(paged)) == (plain, bool(plain))
        assert all(0 < len(page) <= PAGE for page in paged._pages)


def test_a_snapshot_gets_a_plain_list_of_its_own():
    items = [(n, [n]) for n in range(20)]
    paged = PagedList(items, TIME)
    assert b"headrace" not in pickle.dumps(paged)
    assert pickle.loads(pickle.dumps(paged)) == isolate(paged) == items
    assert isolate(paged)[0][1] is not items[0][1]


def hot_key(env, times):
    return keyed_by_time(env.from_collection(times))


def keyed_by_time(times):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_days(1))
    strategy = strategy.with_timestamp_assigner(lambda time, _: time)
    return times.assign_timestamps_and_watermarks(strategy).key_by(lambda _: 0)


TIMES = [n * 37 % 200 * 10 for n in range(200)] + [n * 40 + 5 for n in range(50)]
SESSIONS = sorted([3 * (n * 40 + 5) for n in range(50)] + [n * 10 for n in range(200) if n % 4 > 1])


def sessions(env):
    windows = hot_key(env, TIMES).window(EventTimeSessionWindows.with_gap(Time.milliseconds(5)))
    return windows.reduce(lambda a, b: a + b)


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left, right


PAIRS = sorted((left, right) for left in TIMES for right in TIMES if 0 <= right - left <= 5)


def pairs(env):
    join = hot_key(env, TIMES).interval_join(hot_key(env, TIMES[::-1]))
    return join.between(Time.milliseconds(0), Time.milliseconds(5)).process(Pairs())


@pytest.mark.parametrize("backend", ["hashmap", "rocksdb"])
def test_no_session_of_a_hot_key_moves_more_than_a_page(monkeypatch, backend):
    lengths = []

    def noting(items, item, key):
        lengths.append(len(items))
        insort(items, item, key=key)

    monkeypatch.setattr(merging, "insort", noting)
    monkeypatch.setattr(paged_list, "insort", noting)
    env = new_env({"execution.native-tier": "off", "state.backend.type": backend})
    assert sorted(collect(sessions(env))) == SESSIONS
    assert len(lengths) >= len(TIMES)
    assert max(lengths) <= PAGE


class Listed(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield type(elements), elements


BACKWARDS = [(n ^ 1) * 10 for n in reversed(range(100))]
"""Every other record starts a session, and the next one joins it to all the later ones."""
MERGED = [n * 10 for n in range(0, 100, 2)] + [n * 10 for n in range(99, 0, -2)]


def merging_windows(keyed):
    return keyed.window(EventTimeSessionWindows.with_gap(Time.milliseconds(12)))


def merged(env):
    return merging_windows(hot_key(env, BACKWARDS)).process(Listed())


@pytest.mark.parametrize("evictor", [None, CountEvictor(1000)])
def test_a_long_session_is_not_copied_when_an_earlier_one_joins_it(monkeypatch, evictor):
    moved, prepend = [], TwoEndedList.prepend
    monkeypatch.setattr(TwoEndedList, "prepend", lambda *a: (moved.append(len(a[1])), prepend(*a)))
    settings = {"execution.native-tier": "off", "state.backend.type": "hashmap"}
    windows = merging_windows(hot_key(new_env(settings), BACKWARDS))
    windows = windows.evictor(evictor) if evictor else windows
    assert collect(windows.process(Listed())) == [(list, MERGED)]
    assert moved == [1] * 45


@pytest.mark.thorough
def test_the_native_tier_takes_such_a_session_over():
    def build(times):
        return merging_windows(keyed_by_time(times)).process(Listed()).map(lambda pair: pair[1])

    assert after_sampling(BACKWARDS, build).native_calls


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("build", "expected"), [(sessions, SESSIONS), (pairs, PAIRS), (merged, [(list, MERGED)])]
)
def test_a_hot_key_survives_crashes(build, expected):
    assert sorted(assert_survives_crashes(build)) == expected

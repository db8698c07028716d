"""Counts, tiers and key look-ups, on each tier and state backend."""

import pytest

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, OutputTag, ProcessFunction
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import EventTimeSessionWindows, TumblingEventTimeWindows
from support.jobs import new_env, wait_until
from support.scripted import Feed, Ledger
from support.watching import WEB

INTERPRETED = {"execution.native-tier": "off"}
NATIVE = {"execution.native-tier": "always"}
ROCKSDB = {**INTERPRETED, "state.backend.type": "rocksdb"}
ODD = OutputTag("odd")


def fed(env, folder, records):
    feed = Feed(folder / "feed", records, bounded=False)
    feed.release(len(records))
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    return env.from_source(feed, strategy.with_timestamp_assigner(lambda n, _: 1000), "feed")


class Sorter(ProcessFunction):
    def process_element(self, value, ctx):
        yield (ODD, value) if value % 2 else value


@pytest.mark.parametrize(("tier", "parallelism"), [(INTERPRETED, 1), (NATIVE, 1), (INTERPRETED, 2)])
def test_each_operators_records_are_counted(watch, tmp_path, tier, parallelism):
    env = new_env(WEB | tier, parallelism)
    # The last is too large for native code, which leaves it to the interpreter.
    numbers = fed(env, tmp_path, [*range(2999), 3 * 2**70])
    thirds = numbers.filter(lambda n: n % 3 == 0).name("thirds")
    pairs = thirds.flat_map(lambda n: [n, n + 1]).name("pairs")
    sorter = pairs.key_by(lambda n: n % 10).reduce(lambda a, b: b).name("last").process(Sorter())
    sorter.name("sorter").sink_to(Ledger(tmp_path / "even")).name("even")
    sorter.get_side_output(ODD).sink_to(Ledger(tmp_path / "odd")).name("odd")
    job = watch(env)
    job.until_received("odd", 1001)
    operators = job.until_received("even", 1001)
    counts = {name: (each["records_in"], each["records_out"]) for name, each in operators.items()}
    assert counts["thirds"] == (3000, 1001)
    assert counts["pairs"] == (1001, 2002)
    assert counts["last"] == counts["sorter"] == (2002, 2002)
    assert counts["even"] == counts["odd"] == (1001, 0)
    assert operators["thirds"]["tier"].startswith("native" if tier is NATIVE else "interpreted")


class Tally(KeyedProcessFunction):
    def open(self, context):
        self.count = context.get_state(ValueStateDescriptor("count", Types.LONG()))
        self.seen = context.get_list_state(ListStateDescriptor("seen", Types.LONG()))

    def process_element(self, value, ctx):
        self.count.update((self.count.value() or 0) + 1)
        if value < 30:
            self.seen.add(value)
        ctx.timer_service().register_event_time_timer(5000)
        yield value


class Latest(KeyedProcessFunction):
    def open(self, context):
        self.latest = context.get_map_state(MapStateDescriptor("m", Types.STRING(), Types.LONG()))

    def process_element(self, value, ctx):
        self.latest.put("latest", value)


@pytest.mark.parametrize(
    ("settings", "parallelism"),
    [(INTERPRETED, 2), (NATIVE, 1), (ROCKSDB, 1), (ROCKSDB | NATIVE, 1)],
    ids=str,
)
def test_a_look_up_shows_a_keys_state_windows_and_timers(watch, tmp_path, settings, parallelism):
    env = new_env(WEB | settings, parallelism)
    keyed = fed(env, tmp_path, [*range(3000)]).key_by(lambda n: n % 10)
    keyed.process(Tally()).name("tally")
    keyed.process(Latest()).name("map")
    keyed.window(TumblingEventTimeWindows.of(Time.seconds(10))).reduce(max).name("tumbling")
    keyed.window(EventTimeSessionWindows.with_gap(Time.seconds(7))).reduce(min).name("session")
    job = watch(env)

    def look_up(name, key):
        request = {"operator": job.until_received(name, 3000)[name]["id"], "key": key}
        number, text = job.json("/_dashboard/key", request)["keys"]
        assert (number["key"], text["key"], text["entries"]) == (key, repr(key), [])
        return {(each["value"] or each["time"], each["window"]) for each in number["entries"]}

    assert look_up("tally", "7") == {("300", None), ("[7, 17, 27]", None), (5000, None)}
    assert look_up("tally", "11") == set()
    assert look_up("map", "4") == {("{'latest': 2994}", None)}
    [(contents, window)] = look_up("tumbling", "3")
    assert (contents, "10000" in window) == ("2993", True)
    assert {"3", 7999} <= {value for value, _ in look_up("session", "3")}
    if NATIVE.items() <= settings.items():
        tiers = {job.operators()[name]["tier"][:6] for name in ("tally", "tumbling")}
        assert tiers == {"native"}


def test_a_look_up_needs_a_keyed_operator(watch, tmp_path):
    env = new_env(WEB)
    fed(env, tmp_path, [1]).map(str).name("plain")
    job = watch(env)
    request = {"operator": job.operators()["plain"]["id"], "key": "1"}
    assert "no keyed operator" in job.request("/_dashboard/key", request).text


def test_failures_and_checkpoints_are_kept_across_restarts(watch, tmp_path):
    def fail_once(number):
        if not (sign := tmp_path / "failed").exists():
            sign.touch()
            raise ValueError("the first time")

    quick = {"execution.checkpointing.interval": "50 ms", "restart-strategy.type": "fixed-delay"}
    env = new_env(WEB | quick | {"restart-strategy.fixed-delay.delay": "1 ms"})
    fed(env, tmp_path, [1]).map(fail_once)
    job = watch(env)
    wait_until(lambda: job.json("/_dashboard/view")["completed"] >= 2)
    view = job.json("/_dashboard/view")
    assert view["job"]["restarts"] == 1
    assert "ValueError: the first time" in view["failures"][0]["summary"]
    assert all(each["size"] > 0 for each in view["checkpoints"] if each["status"] == "COMPLETED")
    assert "the first time" in job.finding("restart")["message"]
    [entry] = job.json(f"/jobs/{job.id}/exceptions")["exceptionHistory"]["entries"]
    assert "in fail_once" in entry["stacktrace"]

"""`why` names the source that holds a watermark still, wherever the watermarks are assigned."""

import asyncio
import time

import pytest

from headrace._engine.monitor.control import ask
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import AsyncDataStream, AsyncFunction, KeyedProcessFunction, SourceFunction
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.window import EventTimeSessionWindows, TumblingEventTimeWindows
from support.jobs import new_env, wait_until

IN_ORDER = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda n, _: n)
NONE = WatermarkStrategy.no_watermarks()
STAMPED = NONE.with_timestamp_assigner(lambda n, _: n)
LIVE = None


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


class Times(Source):
    """Each split gives one timestamp and falls silent, or is `LIVE` and tells the time."""

    provides_timestamps = True

    def __init__(self, **splits):
        self._splits = splits

    def is_bounded(self):
        return False

    def list_splits(self, parallelism):
        return list(self._splits)

    def read(self, split, position):
        if (only := self._splits[split]) and not position:
            yield [(only, only)], 1
        while True:
            if only is LIVE:
                yield [(now := int(time.time() * 1000), now)], 1
            yield [], 1


def live(env):
    return env.from_source(Times(only=LIVE), IN_ORDER, "live")


def windows(stream, assigner=None):
    assigner = assigner or TumblingEventTimeWindows.of(Time.seconds(1))
    stream.key_by(lambda n: 0).window(assigner).reduce(max).name("windows")


def holders(job, watermarks):
    """The findings by source, once these sources and no others stand at these watermarks."""

    def look():
        findings = ask(job.id, {"command": "why"})["findings"]
        found = {each["source"]: each for each in findings if each["kind"] == "watermark"}
        return {name: each["watermark"] for name, each in found.items()} == watermarks and found

    return wait_until(look)


def in_the_source(env, source, name):
    return env.from_source(source, IN_ORDER, name)


def after_the_source(env, source, name):
    return env.from_source(source, NONE, name).assign_timestamps_and_watermarks(IN_ORDER)


def after_a_map(env, source, name):
    mapped = env.from_source(source, NONE, name).map(abs).name(f"clean {name}")
    return mapped.assign_timestamps_and_watermarks(IN_ORDER)


@pytest.mark.parametrize("parallelism", [1, slow(2)])
@pytest.mark.parametrize(
    ("timed", "place"),
    [
        slow(in_the_source, "from_source() gets for '{}'"),
        slow(after_the_source, "assign_timestamps_and_watermarks() after '{}'"),
        (after_a_map, "assign_timestamps_and_watermarks() after 'clean {}'"),
    ],
)
def test_every_silent_source_is_named_with_its_strategy(watch, timed, place, parallelism):
    env = new_env(parallelism=parallelism)
    times = {"live": LIVE, "east": 1000, "west": 5000}
    first, *rest = (timed(env, Times(only=each), name) for name, each in times.items())
    windows(first.union(*rest))
    for name, finding in holders(watch(env), {"east": 999, "west": 4999}).items():
        assert (finding["operator"], finding["input"]) == ("windows", "split only")
        assert f"The source {name!r}" in finding["message"]
        assert "add with_idleness() to" in finding["fix"]
        assert place.format(name) in finding["fix"]


def after_a_union(env, east, west):
    sources = [env.from_source(Times(only=t), NONE, n) for n, t in [("east", east), ("west", west)]]
    windows(sources[0].union(sources[1]).assign_timestamps_and_watermarks(IN_ORDER))


@pytest.mark.parametrize("parallelism", [1, slow(2)])
def test_a_silent_source_that_time_leaves_behind_after_a_union_is_named(watch, parallelism):
    env = new_env(parallelism=parallelism)
    after_a_union(env, LIVE, 1000)
    finding = watch(env).finding("silent-source", lambda each: each["source"] == "west")
    assert "'windows' does not wait for it" in finding["message"]
    assert "with_idleness() to the strategy" in finding["fix"]
    assert "after the union of 'east' and 'west'" in finding["fix"]


@pytest.mark.thorough
def test_all_the_silent_sources_of_a_union_are_named(watch):
    env = new_env()
    after_a_union(env, 1000, 5000)
    for finding in holders(watch(env), {"east": 4999, "west": 4999}).values():
        assert "after the union of 'east' and 'west'" in finding["fix"]


def test_sources_with_one_name_are_told_apart(watch):
    env = new_env()
    first, *rest = (after_the_source(env, Times(only=t), "topic") for t in (1000, LIVE, 5000))
    windows(first.union(*rest))
    found = holders(watch(env), {"topic #1": 999, "topic #3": 4999})
    assert "after 'topic #3'" in found["topic #3"]["fix"]


def test_assigners_with_one_name_each_get_their_warning(watch, diagnostics):
    env = new_env({"pipeline.watermark-stall-warning": "100 ms"})
    for splits in {"a": 1000, "b": LIVE}, {"c": 5000, "d": LIVE}:
        windows(in_the_source(env, Times(**splits), "topic"))
    watch(env)
    wait_until(lambda: "by split a," in diagnostics.text and "by split c," in diagnostics.text)


@pytest.mark.parametrize("parallelism", [1, 3])
@pytest.mark.thorough
def test_every_silent_split_is_named(watch, parallelism):
    env = new_env(parallelism=parallelism)
    windows(in_the_source(env, Times(a=1000, b=LIVE, c=5000, d=0), "topic"))
    splits = ["split d", "split a", "split c"]
    finding = watch(env).finding("watermark", lambda each: each["splits"] == splits)
    assert "by split d, split a and split c, before its first record" in finding["message"]


@pytest.mark.thorough
def test_an_idle_source_is_not_blamed(watch):
    env = new_env()
    idle = env.from_source(Times(only=500), IN_ORDER.with_idleness(Duration.of_millis(50)), "idle")
    windows(live(env).union(idle, in_the_source(env, Times(only=1000), "silent")))
    holders(watch(env), {"silent": 999})


@pytest.mark.thorough
def test_a_source_that_is_idle_everywhere_is_quiet_and_not_behind(watch):
    env = new_env(parallelism=2)
    idle = IN_ORDER.with_idleness(Duration.of_millis(50))
    windows(env.from_source(Times(a=1000, b=5000), idle, "topic"))
    finding = holders(watch(env), {"topic": 4999})["topic"]
    assert "the whole stream is quiet" in finding["message"]
    assert "with_idleness" not in finding["fix"]


@pytest.mark.parametrize("parallelism", [1, 2])
@pytest.mark.thorough
def test_a_watched_folder_with_nothing_left_to_read_is_named(watch, tmp_path, parallelism):
    (tmp_path / "times.txt").write_text("1000\n9000\n")
    lines = FileSource.for_record_stream_format(StreamFormat.text_line_format(), str(tmp_path))
    source = lines.monitor_continuously(Duration.of_hours(1)).build()
    env = new_env(parallelism=parallelism)
    numbers = env.from_source(source, NONE, "folder").map(int)
    windows(numbers.assign_timestamps_and_watermarks(IN_ORDER))
    finding = holders(watch(env), {"folder": 8999})["folder"]
    assert "pipeline.watermark-advance-when-idle" in finding["fix"]


class Forgetful(SourceFunction):
    """Emits one watermark. After that it emits only records, or nothing."""

    def __init__(self, goes_on):
        self._goes_on, self._is_cancelled = goes_on, False

    def run(self, ctx):
        ctx.emit_watermark(1000)
        while not self._is_cancelled:
            if self._goes_on:
                ctx.collect_with_timestamp(1, int(time.time() * 1000))
            time.sleep(0.02)

    def cancel(self):
        self._is_cancelled = True


@pytest.mark.parametrize("parallelism", [1, slow(2)])
@pytest.mark.parametrize("is_alone", [True, slow(False)])
def test_a_source_function_that_stops_emitting_watermarks_is_named(watch, is_alone, parallelism):
    env = new_env(parallelism=parallelism)
    stream = env.add_source(Forgetful(goes_on=True), "meter")
    windows(stream if is_alone else stream.union(live(env)))
    finding = watch(env).finding(
        "watermark", lambda each: "being read" in each["message"] and each["watermark"] == 1000
    )
    assert finding["source"] == "meter"
    assert "ctx.emit_watermark()" in finding["fix"]


@pytest.mark.thorough
def test_a_silent_source_function_is_told_how_to_be_idle(watch):
    env = new_env()
    windows(env.add_source(Forgetful(goes_on=False), "meter").union(live(env)))
    finding = holders(watch(env), {"meter": 1000})["meter"]
    assert "ctx.mark_as_temporarily_idle()" in finding["fix"]


class Alarm(KeyedProcessFunction):
    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(value + 1000)
        yield value

    def on_timer(self, timestamp, ctx):
        yield timestamp


def sessions(stream):
    windows(stream, EventTimeSessionWindows.with_gap(Time.seconds(1)))


def timers(stream):
    stream.key_by(lambda n: 0).process(Alarm()).name("windows")


@pytest.mark.parametrize(
    ("use", "strategy", "tier"),
    [
        (windows, NONE, "off"),
        slow(sessions, STAMPED, "off"),
        slow(timers, NONE, "off"),
        slow(timers, NONE, "always"),
    ],
)
def test_an_input_of_a_union_without_watermarks_is_named(watch, use, strategy, tier):
    env = new_env({"execution.native-tier": tier})
    use(live(env).union(env.from_source(Times(only=LIVE), strategy, "plain")))
    finding = holders(watch(env), {"plain": None})["plain"]
    assert "'windows' works in event time, but has had no watermark" in finding["message"]


@pytest.mark.thorough
def test_an_operator_without_timers_misses_no_watermarks(watch):
    env = new_env()
    env.from_source(Times(only=LIVE), NONE, "plain").key_by(lambda n: 0).reduce(max)
    windows(in_the_source(env, Times(only=1000), "silent"))
    holders(watch(env), {"silent": 999})


@pytest.mark.thorough
def test_a_subtask_of_an_assigner_that_gets_no_records_is_named(watch):
    env = new_env(parallelism=2)
    mapped = env.from_source(Times(only=LIVE), NONE, "topic").partition_custom(lambda k, n: 0, abs)
    windows(mapped.map(abs).assign_timestamps_and_watermarks(IN_ORDER))
    finding = watch(env).finding("watermark", lambda each: "subtask 2 of" in each["message"])
    assert (finding["source"], finding["watermark"]) == ("topic", None)


@pytest.mark.thorough
def test_a_source_that_alignment_pauses_is_not_blamed(watch):
    env = new_env()
    aligned = IN_ORDER.with_watermark_alignment(
        "all", Duration.of_seconds(1), Duration.of_millis(20)
    )
    paused = env.from_source(Times(only=LIVE), aligned, "paused")
    windows(paused.union(env.from_source(Times(only=1000), aligned, "silent")))
    job = watch(env)
    job.finding("watermark", lambda each: each["seconds"] > 3)
    holders(job, {"silent": 999})


class Hanging(AsyncFunction):
    async def async_invoke(self, value):
        await asyncio.sleep(3600)


@pytest.mark.thorough
def test_async_calls_that_keep_a_watermark_back_are_named(watch):
    env = new_env()
    calls = AsyncDataStream.unordered_wait(live(env), Hanging(), Time.hours(1), 100_000)
    windows(calls.name("look-ups"))
    finding = watch(env).finding("watermark", lambda each: each["source"] is None)
    assert finding["message"].startswith("'look-ups' has passed no watermark on to 'windows'")

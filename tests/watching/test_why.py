"""Each test stages one trouble, in a job that nobody watched from its start."""

import itertools
import json
import time

import pytest

from headrace._engine.monitor.control import ask
from headrace.cli import main
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream.connectors.base import Source
from headrace.datastream.window import TumblingEventTimeWindows
from support.jobs import new_env
from support.scripted import Feed, Ledger

IN_ORDER = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda n, _: n)
CHECKPOINTS = {"execution.checkpointing.interval": "50 ms"}
ADVANCE = {"pipeline.watermark-advance-when-idle": "true"}


class Endless(Source):
    """Counts up, and rests after each batch so that it leaves the machine to others."""

    def is_bounded(self):
        return False

    def read(self, split, position):
        for start in itertools.count(position or 0, 200):
            yield [*range(start, start + 200)], start + 200
            yield [], start + 200


def endless(env):
    return env.from_source(Endless(), WatermarkStrategy.no_watermarks(), "numbers")


def windows(env, folder, splits, strategy=IN_ORDER):
    feed, ledger = Feed(folder / "feed", splits, bounded=False), Ledger(folder / "out")
    feed.release(100)
    keyed = env.from_source(feed, strategy, "topic").key_by(lambda n: 0)
    window = keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(200)))
    window.reduce(max).name("windows").sink_to(ledger)
    return ledger


@pytest.mark.parametrize("parallelism", [1, 2])
def test_an_idle_partition_is_named(watch, tmp_path, parallelism):
    env = new_env(parallelism=parallelism)
    windows(env, tmp_path, {"busy": [1000, 9000], "silent": [2000]})
    finding = watch(env).finding("watermark", lambda each: each["watermark"] == 1999)
    assert finding["input"] == "split silent"
    assert "by split silent, at 1999" in finding["message"]
    assert "with_idleness()" in finding["fix"]


def test_a_quiet_stream_is_told_of_the_option(watch, tmp_path, capsys):
    env = new_env()
    windows(env, tmp_path, [1000, 9000])
    finding = watch(env, "rain").finding("watermark", lambda each: each["watermark"] == 8999)
    assert "pipeline.watermark-advance-when-idle" in finding["fix"]
    assert main(["why", "rain"]) == 0
    assert "the whole stream is quiet" in capsys.readouterr().out
    assert main(["why", "--json", "rain"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["name"], answer["findings"][0]["watermark"]) == ("rain", 8999)


def test_a_watermark_stands_only_since_it_last_moved(watch, tmp_path):
    env = new_env({"pipeline.auto-watermark-interval": "500 ms"})
    feed = Feed(tmp_path, {"ahead": [20_000], "behind": [1000, 9000]}, bounded=False)
    env.from_source(feed, IN_ORDER, "topic").key_by(lambda n: 0).reduce(max)
    feed.release(1)
    job = watch(env)
    job.finding("watermark", lambda each: each["watermark"] == 999 and each["seconds"] > 1.2)
    released = time.monotonic()
    feed.release(2)
    finding = job.finding("watermark", lambda each: each["watermark"] == 8999)
    assert finding["seconds"] <= round(time.monotonic() - released, 1)


@pytest.mark.parametrize("parallelism", [1, 3])
def test_the_option_fires_the_last_window_of_a_quiet_stream(watch, tmp_path, parallelism):
    env = new_env(CHECKPOINTS | ADVANCE, parallelism)
    strategy = IN_ORDER.with_idleness(Duration.of_millis(100))
    ledger = windows(env, tmp_path, {"a": [9000], "b": [9001]}, strategy)
    ledger.wait_for(lambda records: records == [9001], watch(env).client)


def test_the_option_says_that_it_needs_an_idle_timeout(watch, tmp_path, diagnostics):
    env = new_env(ADVANCE)
    windows(env, tmp_path, [9000])
    assert watch(env).finding("watermark", lambda each: each["watermark"] == 8999)
    assert "lacks with_idleness()" in diagnostics.text


def test_windows_without_watermarks_are_named(watch, tmp_path):
    env = new_env()
    strategy = WatermarkStrategy.no_watermarks().with_timestamp_assigner(lambda n, _: n)
    windows(env, tmp_path, [1000], strategy)
    assert watch(env).finding("watermark")["operator"] == "windows"


def dawdle(number):
    time.sleep(0.002)
    return number


@pytest.mark.parametrize("is_behind_a_channel", [False, True])
def test_a_slow_operator_is_named_among_those_of_its_chain(watch, is_behind_a_channel):
    env = new_env()
    first = endless(env).map(abs).name("before")
    first = first.start_new_chain() if is_behind_a_channel else first
    first.map(dawdle).name("slow").map(str).name("after")
    waits = "'numbers' waits for it" * is_behind_a_channel
    # While no operator stands out in the samples, the whole chain is named.
    finding = watch(env).finding(
        "back-pressure", lambda each: waits in each["message"] and " -> " not in each["operator"]
    )
    assert finding["operator"] == "slow"


@pytest.mark.parametrize(("tier", "parallelism"), [("off", 1), ("always", 1), ("off", 2)])
def test_a_hot_key_is_named(watch, tier, parallelism):
    env = new_env({"execution.native-tier": tier}, parallelism)
    keyed = endless(env).key_by(lambda n: 7777 if n * n % 101 < 60 else n % 500)
    keyed.reduce(lambda a, b: b).name("latest")
    finding = watch(env).finding("hot-key")
    assert (finding["key"], finding["operator"]) == ("7777", "latest")
    assert 0.3 < finding["share"] < 0.9


def test_a_job_with_even_keys_and_time_to_spare_has_no_findings(watch):
    env = new_env({"execution.native-tier": "off"})
    endless(env).key_by(lambda n: n % 3).reduce(max)
    kinds = {each["kind"] for each in ask(watch(env).id, {"command": "why"})["findings"]}
    assert kinds <= {"back-pressure"}  # which a crowded machine can bring about


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_stuck_function_is_named_and_so_is_the_checkpoint_it_delays(watch, tmp_path, parallelism):
    def hang(number):
        while number == 5 and not (tmp_path / "go").exists():
            time.sleep(0.02)

    env = new_env(CHECKPOINTS, parallelism)
    endless(env).map(hang).name("hanging")
    job = watch(env)
    message = job.finding("stuck")["message"]
    assert "'hanging'" in message
    assert "test_why.py:" in message
    delay = job.finding("checkpoint")
    assert ("hanging" in delay["operator"], delay["subtask"]) == (True, 0)
    (tmp_path / "go").touch()

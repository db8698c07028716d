"""`why`, with real partitions."""

import pytest
from playwright.sync_api import expect

from headrace.common import Time, WatermarkStrategy
from headrace.datastream.window import TumblingEventTimeWindows
from support.browser import page  # noqa: F401
from support.jobs import new_env
from support.kafka_jobs import source_builder
from support.watching import WEB, watch  # noqa: F401

pytestmark = pytest.mark.kafka

IN_ORDER = WatermarkStrategy.for_monotonous_timestamps()


def windows_of(broker, times_by_partition, parallelism, is_assigned_later, settings=None):
    topic = broker.new_topic(partitions=len(times_by_partition))
    for partition, times in enumerate(times_by_partition):
        broker.write(topic, [{"value": f"{each}", "timestamp": each} for each in times], partition)
    env, source = new_env(settings, parallelism), source_builder(broker.address, topic).build()
    strategy = WatermarkStrategy.no_watermarks() if is_assigned_later else IN_ORDER
    numbers = env.from_source(source, strategy, "readings").map(int).name("parse")
    if is_assigned_later:
        numbers = numbers.assign_timestamps_and_watermarks(IN_ORDER)
    keyed = numbers.key_by(lambda n: 0)
    keyed.window(TumblingEventTimeWindows.of(Time.seconds(1))).reduce(max).name("windows")
    return env, topic


@pytest.mark.parametrize("parallelism", [1, 4])
def test_every_silent_partition_is_named(broker, watch, parallelism):  # noqa: F811
    env, topic = windows_of(broker, [[1000, 9000], [2000], []], parallelism, False)
    silent = [f"split {topic}-2", f"split {topic}-1"]
    finding = watch(env).finding(
        "watermark", lambda each: each["splits"] == silent and "reached 8999" in each["message"]
    )
    assert (finding["source"], finding["operator"]) == ("readings", "windows")
    assert "from_source() gets for 'readings'" in finding["fix"]


def test_a_silent_partition_is_named_when_watermarks_are_assigned_after_a_map(broker, watch):  # noqa: F811
    env, topic = windows_of(broker, [[1000, 9000], [2000]], 2, True)
    finding = watch(env).finding(
        "watermark", lambda each: each["watermark"] == 1999 and "reached 8999" in each["message"]
    )
    assert f"'readings' is silent (split {topic}-1)" in finding["message"]
    assert "assign_timestamps_and_watermarks() after 'parse'" in finding["fix"]


def test_the_dashboard_names_a_silent_partition(broker, watch, page):  # noqa: F811
    env, topic = windows_of(broker, [[1000, 9000], [2000]], 1, False, WEB)
    page.goto(watch(env).url)
    for panel in "#why", "#time", "#timeline":
        expect(page.locator(panel)).to_contain_text(f"split {topic}-1")
    expect(page.locator("#why")).to_contain_text("add with_idleness()")

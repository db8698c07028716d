"""The dashboard in Chromium."""

import random
import time

import pytest
from playwright.sync_api import expect

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream.connectors.base import Source
from headrace.datastream.window import TumblingEventTimeWindows
from support.browser import look_up, screenshot
from support.jobs import file_sink, new_env
from support.watching import WEB

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"
TOKEN = "a-token-of-enough-length"


class Gauges(Source):
    """Readings as they happen. One key is hot, and one split falls silent."""

    def is_bounded(self):
        return False

    def list_splits(self, parallelism):
        return ["north", "south", "estuary"]

    def read(self, split, position):
        if position is None:
            yield [(MARKUP, int(time.time() * 1000), 41 * (split == "north"))], 1
        while True:
            now = int(time.time() * 1000)
            names = (
                random.choice(["weir", f"gauge-{n}"]) for n in range(300 * (split != "estuary"))
            )
            yield [(name, now, random.randrange(9)) for name in names], 1
            yield [], 1


def rainfall(folder, settings, name="per minute"):
    env = new_env(WEB | {"execution.checkpointing.interval": "400 ms"} | settings, parallelism=2)
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(1))
    (
        env.from_source(Gauges(), strategy.with_timestamp_assigner(lambda r, _: r[1]), "gauges")
        .filter(lambda reading: reading[2] > 0)
        .name("wet")
        .key_by(lambda reading: reading[0])
        .window(TumblingEventTimeWindows.of(Time.minutes(1)))
        .reduce(lambda a, b: (a[0], b[1], a[2] + b[2]))
        .name(name)
        .map(str)
        .name("format")
        .sink_to(file_sink(folder / "out"))
    )
    return env


def test_a_live_job_is_shown_searched_saved_and_stopped(page, watch, patient, tmp_path):
    job = watch(rainfall(tmp_path, {}), "rainfall")
    troubles, requests = [], []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(job.url)

    expect(page.locator(".node .name")).to_contain_text(["gauges", "wet", "per minute", "format"])
    expect(page.locator("#edges text")).to_have_text(["hash"])
    completed = page.locator("#totals .card", has_text="Checkpoints").locator("b")
    expect(completed).not_to_have_text(completed.inner_text())
    expect(page.locator("#checkpoints")).to_contain_text("completed")
    expect(page.locator("#why")).to_contain_text("split estuary")
    expect(page.locator("#why")).to_contain_text("The key 'weir'")

    look_up(page, MARKUP)
    expect(page.locator("#state td code")).to_contain_text([f"('{MARKUP}', "])
    expect(page.locator("main img")).to_have_count(0)
    look_up(page, "nobody")
    expect(page.locator("#state")).to_have_text("No state for 'nobody'.")
    look_up(page, "weir")
    expect(page.locator("#state")).to_contain_text("window-contents")
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        screenshot(page, f"dashboard-{scheme}", tmp_path)

    page.get_by_role("button", name="Savepoint", exact=True).click()
    page.get_by_label("Folder").fill(str(tmp_path / "saved"))
    page.get_by_role("button", name="Take a savepoint").click()
    expect(page.locator("#notice")).to_contain_text("Saved to")
    assert len([*tmp_path.glob("saved/*/_metadata")]) == 1
    assert troubles == []

    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_role("button", name="Stop the job").click()
    expect(page.locator("#status")).to_have_text("stopped")
    job.client.get_job_execution_result().result()
    assert all(url.startswith(job.url.partition("?")[0]) for url in requests)


def test_the_page_asks_for_the_token_and_shows_names_as_text(page, watch, tmp_path):
    job = watch(rainfall(tmp_path, {"rest.token": TOKEN}, MARKUP), MARKUP)
    page.goto(job.url)
    expect(page.locator("h1")).to_have_text("This job needs its token")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Open").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".node .name")).to_contain_text([MARKUP])
    expect(page.locator("img")).to_have_count(1)
    page.reload()
    expect(page.locator("h1")).to_have_text(MARKUP)

"""What the dashboard says, in Chromium, of jobs that stall, fail, restart, end or fall silent."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from headrace.common import Time, WatermarkStrategy
from headrace.datastream.window import TumblingEventTimeWindows
from support.browser import look_up, screenshot, take_savepoint, tile
from support.jobs import new_env, wait_until
from support.remembered import saved_files
from support.scripted import Feed, after_each_record
from support.troubled import CHECKPOINTS, TOLERANT, Troubled, fill_the_disk, restarts
from support.watching import WEB

pytestmark = pytest.mark.browser

TOKEN = "a-token-of-enough-length"
BUSY = """
import itertools, time
from headrace.datastream import SourceFunction, StreamExecutionEnvironment

class Counting(SourceFunction):
    def run(self, ctx):
        for number in itertools.count():
            ctx.collect(number)
            time.sleep(0.005)

env = StreamExecutionEnvironment.get_execution_environment()
env.add_source(Counting(), "numbers").map(abs).name("sizes").key_by(bool).reduce(max).name("most")
env.execute("busy")
"""


@pytest.fixture
def busy(shell, page):
    (shell.folder / "job.py").write_text(BUSY)
    job = shell.headrace("run", "--web", "job.py")
    page.goto(job.says(r"the dashboard is at (\S+)\n")[1])
    expect(page.locator("#status")).to_have_text("running")
    return job


def test_silent_sources_of_one_name_and_one_without_watermarks_are_shown(page, watch, tmp_path):
    env, streams = new_env(WEB), []
    for number, timestamp in enumerate([1000, 5000, 9000]):
        feed = Feed(tmp_path / f"{number}", [("a", timestamp)], bounded=False)
        feed.release(1)
        stream = env.from_source(feed, WatermarkStrategy.no_watermarks(), "topic")
        streams.append(stream.assign_timestamps_and_watermarks(after_each_record()))
    streams.append(
        env.from_source(Feed(tmp_path / "3", []), WatermarkStrategy.no_watermarks(), "plain")
    )
    keyed = streams[0].union(*streams[1:]).key_by(lambda record: record[0])
    keyed.window(TumblingEventTimeWindows.of(Time.seconds(1))).reduce(max).name("windows")
    page.goto(watch(env).url)
    for number in 1, 2, 3:
        expect(page.locator("#why")).to_contain_text(f"The source 'topic #{number}' is silent")
        expect(page.locator("#time")).to_contain_text(f"Timestamps/Watermarks #{number}, subtask 1")
    expect(page.locator("#why")).to_contain_text("no watermark from the source 'plain'")
    screenshot(page, "silent", tmp_path)


def test_failed_checkpoints_are_counted_and_savepoints_apart(page, watch, tmp_path, monkeypatch):
    fill_the_disk(monkeypatch)
    job = watch(Troubled(tmp_path, TOLERANT).env)
    job.finding("failed-checkpoints", lambda each: each["count"] >= 12)
    page.goto(job.url)
    take_savepoint(page, tmp_path / "saved")
    expect(tile(page, "Checkpoints")).to_contain_text(re.compile(r"\d\d failed, 1 savepoint"))
    expect(tile(page, "Checkpoints").locator("b")).to_have_text("0")
    expect(page.locator("#why")).to_contain_text(re.compile(r"\d\d checkpoints in a row.*No space"))
    screenshot(page, "checkpoints", tmp_path)


@pytest.mark.parametrize("attempts", [0, 2])
def test_a_job_that_fails_for_good_shows_its_last_error(page, watch, patient, tmp_path, attempts):
    job = Troubled(tmp_path, CHECKPOINTS | restarts(attempts) if attempts else {}, failures=9)
    page.goto(watch(job.env).url)
    expect(page.locator("#status")).to_have_text("running")
    job.fail()
    expect(page.locator("#status")).to_have_text("failed")
    for place in "#failure", "#why", "#timeline", "#failures summary >> nth=0":
        expect(page.locator(place)).to_contain_text(f"fuse number {attempts + 1} has blown")
    expect(page.get_by_role("button", name="Savepoint", exact=True)).to_be_disabled()
    # The server has gone, and the page's next questions must not change what it says.
    for _ in range(2):
        page.wait_for_event("requestfailed")
    expect(page.locator("#status")).to_have_text("failed")
    screenshot(page, f"failed-{attempts}", tmp_path)


@pytest.mark.parametrize("ending", ["finished", "cancelled"])
def test_a_hidden_page_too_hears_how_the_job_ended(page, watch, patient, tmp_path, ending):
    job = Troubled(tmp_path, {})
    watched = watch(job.env)
    page.goto(watched.url)
    expect(tile(page, "Dropped")).to_contain_text("2 late")
    with page.expect_request(lambda request: "hidden" in request.url):
        page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    if ending == "finished":
        job.finish()
    else:
        watched.client.cancel()
    expect(page.locator("#status")).to_have_text(ending)
    expect(page.locator("#failure")).to_be_hidden()
    expect(page.locator("#failures")).to_have_text("The job has not failed.")
    expect(tile(page, "Records in").locator("b")).to_have_text("0 / s")
    expect(tile(page, "Dropped")).to_contain_text("2 late")


def test_seven_restarts_are_all_shown_and_the_totals_go_on(page, watch, tmp_path):
    settings = restarts(7) | {"execution.checkpointing.interval": "1 h"}
    job = Troubled(tmp_path, settings, failures=7)
    job.hold_restarts()
    page.goto(watch(job.env).url)
    expect(tile(page, "Dropped")).to_contain_text("2 late")
    expect(tile(page, "Records in")).to_contain_text("3 in all")
    job.fail()
    expect(tile(page, "Restarts").locator("b")).to_have_text("1")
    expect(page.locator("#status")).to_have_text("restarting")
    assert "2 late" in tile(page, "Dropped").inner_text()
    assert "3 in all" in tile(page, "Records in").inner_text()

    job.let_restart()
    blown = [f"fuse number {number} has blown" for number in range(7, 0, -1)]
    expect(page.locator("#failures summary")).to_contain_text(blown)
    expect(tile(page, "Restarts").locator("b")).to_have_text("7")
    # The first attempt and the last have read all three readings, and the last the trigger too.
    expect(tile(page, "Records in")).to_contain_text(re.compile(r"s([7-9]|\d\d) in all"))
    expect(tile(page, "Dropped")).to_contain_text("2 late")
    page.locator("#failures summary").last.click()
    page.wait_for_event("requestfinished")
    expect(page.locator("#failures pre").last).to_be_visible()
    screenshot(page, "restarts", tmp_path)


@pytest.mark.parametrize("delay", ["1 h", "1 ms"], ids=["waiting", "opening"])
def test_a_savepoint_or_a_look_up_during_a_restart_is_told_so(page, watch, tmp_path, delay):
    job = Troubled(tmp_path, CHECKPOINTS | restarts(1, delay), failures=1)
    job.hold_restarts()
    page.goto(watch(job.env).url)
    job.fail()
    wait_until(lambda: delay == "1 h" or job.is_held())
    expect(page.locator("#status")).to_have_text("restarting")
    look_up(page, "a")
    expect(page.locator("#state")).to_contain_text("The job is restarting")
    take_savepoint(page, tmp_path / "saved")
    expect(page.locator("#notice")).to_contain_text("The job is restarting")
    job.let_restart()
    assert not (tmp_path / "saved").exists()


def test_a_suspended_job_is_not_answering_until_it_goes_on(
    page, busy, shell, tmp_path, own_state_folder
):
    rate = tile(page, "Records in").locator("b")
    expect(rate).to_have_text(re.compile(r"^[1-9]"))
    busy.signal_all(signal.SIGSTOP)
    expect(page.locator("#status")).to_have_text("not answering")
    expect(rate).to_have_text("– / s")  # noqa: RUF001
    expect(page.locator("#why")).to_contain_text("The job is not answering")
    screenshot(page, "suspended", tmp_path)
    busy.signal_all(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("running")
    expect(rate).to_have_text(re.compile(r"^[1-9]"))
    wait_until(lambda: saved_files(own_state_folder))
    busy.kill()
    expect(page.locator("#status")).to_have_text("not answering")

    page.goto(shell.headrace("dashboard", "busy").says(r"the dashboard is at (\S+)\n")[1])
    expect(page.locator("#status")).to_have_text("killed")
    expect(rate).to_have_text("– / s")  # noqa: RUF001
    expect(page.locator("#timeline .chip").first).to_have_text("killed")
    screenshot(page, "killed", tmp_path)


def test_the_first_view_after_the_input_has_stopped_has_a_rate_of_0(page, watch, tmp_path):
    env = new_env(WEB)
    feed = Feed(tmp_path / "feed", [*range(5000)], bounded=False)
    feed.release(5000)
    numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed")
    numbers.filter(lambda n: n == 4999).map(lambda n: (tmp_path / "read").touch())
    job = watch(env)
    wait_until((tmp_path / "read").exists)
    job.client.trigger_savepoint(tmp_path / "saved").result()
    time.sleep(3)  # the silence that is the subject
    with page.expect_response(lambda response: "/view" in response.url) as first:
        page.goto(job.url)
    assert {each["rate_in"] for each in first.value.json()["operators"]} == {0}
    expect(tile(page, "Records in")).to_contain_text("0 / s5,000 in all")


def test_a_wrong_token_gets_a_message_and_the_form_again(page, watch, tmp_path):
    job = watch(Troubled(tmp_path, {"rest.token": TOKEN}).env)
    page.goto(job.url)
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator("#wrong")).to_be_hidden()
    for typed in "wrong", "€uro-token-of-enough-length", f" {TOKEN} ":
        page.get_by_label("Token").fill(typed)
        with page.expect_navigation():
            page.get_by_role("button", name="Open").click()
        if TOKEN not in typed:
            expect(page.get_by_role("alert")).to_contain_text("That is not this job's token.")
            screenshot(page, "token", tmp_path)
    expect(page.locator("#status")).to_have_text("running")


def until_it_changes(locator):
    expect(locator).not_to_have_text(locator.text_content())


def test_a_click_and_a_selection_outlast_an_update(page, busy):
    total = tile(page, "Records in").locator("p").last
    for name in "sizes", "numbers":
        page.locator(".node", has_text=name).locator(".rate").hover()
        page.mouse.down()
        until_it_changes(total)
        page.mouse.up()
        expect(page.locator("#operator b")).to_have_text(name)

    records = page.locator("#operator div", has_text="Records in").locator("p").last
    for number in total, records:
        number.click(click_count=3, position={"x": 3, "y": 8})
        for _ in range(2):
            until_it_changes(number)
        selected, shown = number.evaluate("node => [`${getSelection()}`, node.textContent]")
        assert selected.strip() == shown

"""The dashboard's history and its layout, in Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

from support.browser import look_up, screenshot, tile
from support.jobs import wait_until
from support.remembered import LONG_NAME, OFTEN, add_a_night, forty_operators, saved_files
from support.troubled import CHECKPOINTS, Troubled, restarts

pytestmark = pytest.mark.browser

OVERFLOWS = """() => [...document.querySelectorAll("html, .card, #operators, #time, #timeline")]
    .filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.outerHTML)"""
BOXES = """() => [...document.querySelectorAll("#scroller, .node")]
    .map((node) => node.getBoundingClientRect().toJSON())"""
CLOCK = "ms => new Date(ms).toLocaleTimeString('en-GB')"


def chart(page, title):
    return page.locator("#charts figure", has_text=title)


def point_at(figure, share):
    area = figure.locator(".u-over")
    area.hover(position={"x": share * area.bounding_box()["width"], "y": 30})


def test_a_reload_keeps_the_history_and_so_does_the_end(
    page, watch, shell, tmp_path, own_state_folder
):
    job = Troubled(tmp_path, OFTEN | CHECKPOINTS | restarts(1), failures=2)
    job.hold_restarts()
    watched = watch(job.env, "troubled")
    page.goto(watched.url)
    expect(chart(page, "State size").locator(".u-value").last).to_have_text(re.compile(r"\d k?B"))
    job.fail()
    failure = page.locator("#timeline .finding", has_text="fuse number 1 has blown")
    expect(failure).to_contain_text("still going on")
    since = page.locator("#period").inner_text().partition(" to ")[0]
    began = failure.locator("button").inner_text()
    expect(page.locator("#period")).not_to_have_text(page.locator("#period").inner_text())
    period, newest, *_ = page.locator("#period, .u-value").all_text_contents()
    assert period.endswith(f" to {newest}")
    page.reload()
    expect(failure.locator("button")).to_have_text(began)
    assert page.locator("#period").inner_text().partition(" to ")[0] == since
    job.let_restart()
    wait_until(watched.client.get_job_execution_result().done)

    [path] = saved_files(own_state_folder)
    outage = add_a_night(path)
    server = shell.headrace("dashboard", "troubled")
    url = server.says(r"the dashboard is at (\S+)\n")[1]
    troubles, requests = [], []
    page.goto(url.partition("?")[0])
    expect(page.get_by_label("Token")).to_be_visible()
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    expect(page.locator("#status")).to_have_text("failed")
    expect(page.locator("#timeline .chip")).to_contain_text(["failed", "restart", "started"])
    expect(page.locator("#failure")).to_contain_text("fuse number 2 has blown")
    expect(tile(page, "Dropped")).to_contain_text("2 late")
    expect(page.get_by_role("button", name="Stop", exact=True)).to_be_disabled()

    # In the morning, the timeline says when the outage began, and the charts show it.
    rates = chart(page, "Records per second")
    for share, rate in (0.3, r"1(\.\d+)?K"), (0.72, "0"):
        point_at(rates, share)
        expect(rates.locator(".u-value").nth(1)).to_have_text(re.compile(f"^{rate}$"))
    screenshot(page, "morning", tmp_path)
    silence = page.locator("#timeline .finding", has_text="'east' is silent")
    expect(silence).to_contain_text(f"{page.evaluate(CLOCK, outage.start)} for 2 h")
    silence.locator("button").click()
    expect(page.locator("#period")).to_contain_text(page.evaluate(CLOCK, outage.start - 3_600_000))
    around = page.locator("#period").inner_text()
    point_at(rates, 0.4)
    page.mouse.down()
    point_at(rates, 0.6)
    page.mouse.up()
    expect(page.locator("#period")).not_to_have_text(around)
    point_at(rates, 0.05)
    expect(rates.locator(".u-value").nth(1)).to_have_text("0")
    expect(chart(page, "lag").locator(".u-value").last).to_have_text(re.compile(r"^3\d.* min$"))
    page.get_by_role("button", name="All", exact=True).click()
    point_at(rates, 0.05)
    expect(rates.locator(".u-value").nth(1)).to_contain_text("K")
    assert troubles == [] and all(each.startswith(url.partition("?")[0]) for each in requests)
    server.signal_all(signal.SIGINT)
    server.ends(130)


def assert_the_graph_fits(page):
    frame, *boxes = page.evaluate(BOXES)
    for number, box in enumerate(boxes):
        assert frame["left"] <= box["left"] and box["right"] <= frame["right"]
        assert frame["top"] <= box["top"] and box["bottom"] <= frame["bottom"]
        for other in boxes[:number]:
            is_beside = box["left"] >= other["right"] or other["left"] >= box["right"]
            assert is_beside or box["top"] >= other["bottom"] or other["top"] >= box["bottom"]
    return boxes[0]["width"]


def test_forty_operators_can_be_taken_in_on_a_phone_and_a_laptop(page, watch, tmp_path):
    job = watch(forty_operators(tmp_path, OFTEN | CHECKPOINTS), LONG_NAME)
    nodes = page.locator(".node")
    for width in 390, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(job.url)
        expect(page.locator("#operators button")).to_have_count(40)
        expect(page.locator("#why")).to_contain_text("is silent")
        expect(page.locator("#checkpoints")).to_contain_text("completed")
        look_up(page, "weir")
        expect(page.locator("#state")).to_contain_text("window-contents")
        expect(nodes).to_have_count(7)
        assert assert_the_graph_fits(page) > 100
        assert page.evaluate(OVERFLOWS) == []
        screenshot(page, f"forty-{width}", tmp_path)

        page.get_by_role("button", name="Unfold chains").click()
        expect(nodes).to_have_count(40)
        fitted = assert_the_graph_fits(page)
        screenshot(page, f"forty-{width}-unfolded", tmp_path)
        page.get_by_role("button", name="Zoom in").click()
        assert nodes.first.bounding_box()["width"] > 1.2 * fitted
        assert page.evaluate(OVERFLOWS) == []
        page.get_by_role("button", name="Fit", exact=True).click()
        assert assert_the_graph_fits(page) == fitted

        page.get_by_role("button", name="Fold chains").click()
        page.locator(".node.folded", has_text="north").click()
        expect(nodes).to_have_count(14)
        page.locator("#operators").get_by_role("button", name="alert 5").click()
        expect(page.locator("#operator b")).to_have_text("alert 5")
        expect(page.locator(".node[aria-pressed=true]")).to_contain_text("alert 5")
        expect(page.locator(".node[aria-pressed=true]")).to_be_in_viewport(ratio=0.9)
        page.locator("#operators").get_by_role("button", name=LONG_NAME).click()
        assert page.evaluate(OVERFLOWS) == []

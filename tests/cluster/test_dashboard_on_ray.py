"""The dashboard of a job on Ray, and its token."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.browser import open_page, screenshot, tile
from support.jobs import wait_until

pytestmark = pytest.mark.ray


def status(shell, url):
    ask = "curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url
    return shell.start(*ask).ends().out


@pytest.mark.parametrize("is_detached", [True, False])
def test_the_dashboard_needs_its_token_and_outlives_the_job(shell, counting, tmp_path, is_detached):
    kept = "-D", f"rest.history.dir={tmp_path}/history", "-D", "rest.history.interval=1s"
    job = counting.run("--web", *kept, *["--detached"] * is_detached)
    home, query = job.says(r"the dashboard is at (\S+/)(\?token=\w+)\n").groups()
    on_ray = ["--ray", shell.cluster.address] * is_detached
    [listed] = json.loads(shell.headrace("list", "--json", *on_ray).ends().out)
    assert listed["dashboard"] == home + query
    statuses = [status(shell, home + path) for path in ("jobs", f"jobs{query}", "metrics")]
    assert statuses == ["401", "200", "200"]

    with open_page(tmp_path, shell.cluster.head.entering("--user", "--net")) as page:
        page.goto(home + query)
        expect(page.locator("#status")).to_have_text("running")
        for place in tile(page, "Records in").locator("b"), page.locator(".u-value").nth(1):
            expect(place).to_have_text(re.compile("^[1-9]"))
        screenshot(page, "ray", tmp_path)
        shell.on_ray("cancel", "counting").ends()
        wait_until(lambda: not shell.jobs())

        # The coordinator is on the head too, so the history is there in both cases.
        wait_until(lambda: "CANCELLED" in shell.headrace("dashboard", *kept).ends().out)
        server = shell.headrace("dashboard", *kept, "counting")
        page.goto(server.says(r"the dashboard is at (\S+)\n")[1])
        expect(page.locator("#status")).to_have_text("cancelled")
        expect(page.locator("#timeline .chip")).to_contain_text(["cancelled", "started"])
        expect(tile(page, "Records in")).to_contain_text(re.compile(r"[1-9][\d,]* in all"))


def test_a_password_in_the_clusters_address_is_refused_unseen(shell):
    said = shell.headrace("list", "--ray", f"me:hush@{shell.cluster.address}").ends(1).err
    assert "must not hold a password" in said and "hush" not in said

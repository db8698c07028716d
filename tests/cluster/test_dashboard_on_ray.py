"""The dashboard of a job on Ray, and its token."""

import json

import pytest

from support.jobs import wait_until

pytestmark = pytest.mark.ray


def status(shell, url):
    ask = "curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url
    return shell.start(*ask).ends().out


@pytest.mark.parametrize("is_detached", [True, False])
def test_the_address_has_the_token_and_list_gives_it_again(shell, counting, is_detached):
    job = counting.run("--web", *["--detached"] * is_detached)
    home, query = job.says(r"the dashboard is at (\S+/)(\?token=\w+)\n").groups()
    on_ray = ["--ray", shell.cluster.address] * is_detached
    [listed] = json.loads(shell.headrace("list", "--json", *on_ray).ends().out)
    assert listed["dashboard"] == home + query
    statuses = [status(shell, home + path) for path in ("jobs", f"jobs{query}", "metrics")]
    assert statuses == ["401", "200", "200"]

    def is_counting():
        ask = "curl", "-s", "--noproxy", "*", f"{home}_dashboard/view{query}"
        view = json.loads(shell.start(*ask).ends().out)
        return view.get("state") == "running" and view["operators"][-1]["records_in"] > 0

    wait_until(is_counting)
    shell.on_ray("cancel", "counting").ends()
    wait_until(lambda: not shell.jobs())


def test_a_password_in_the_clusters_address_is_refused_unseen(shell):
    said = shell.headrace("list", "--ray", f"me:hush@{shell.cluster.address}").ends(1).err
    assert "must not hold a password" in said and "hush" not in said

"""The web server: its metrics, Flink's routes, and whom it answers."""

import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from headrace._engine.monitor import access
from headrace.common import WatermarkStrategy
from headrace.datastream import MapFunction
from support.jobs import new_env, wait_until
from support.scripted import Feed
from support.watching import WEB

TOKEN = "a-token-of-enough-length"
OPERATOR = "flink_taskmanager_job_task_operator"


class Measured(MapFunction):
    def open(self, context):
        group = context.get_metrics_group()
        self.seen = group.add_group("my group").counter("seen")
        self.sizes = group.distribution("size")
        group.gauge("broken", lambda: 1 / 0)
        group.gauge("words", lambda: "no number")

    def map(self, value):
        self.seen.inc()
        self.sizes.update(value)
        return value


@pytest.fixture
def start(watch, tmp_path):
    def start(settings=WEB):
        in_memory = {"execution.checkpointing.interval": "50 ms", "execution.checkpointing.dir": ""}
        env = new_env(in_memory | settings)
        feed = Feed(tmp_path / "feed", [1, 2, 6], bounded=False)
        feed.release(3)
        numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed")
        numbers.map(Measured()).name('say "hi"\n').start_new_chain()
        return watch(env)

    return start


def test_prometheus_gets_flinks_metrics_and_the_users(start):
    job = start()
    job.until_received('say "hi"\n', 3)
    values = {
        sample.name: sample.value
        for family in text_string_to_metric_families(job.request("/metrics").text)
        for sample in family.samples
        if sample.labels.get("operator_name", 'say "hi"\n') == 'say "hi"\n'
    }
    assert values[f"{OPERATOR}_numRecordsIn"] == values[f"{OPERATOR}_my_group_seen"] == 3
    assert values[f"{OPERATOR}_size_max"] == 6
    assert values["flink_jobmanager_job_numRestarts"] == 0
    assert "flink_taskmanager_job_task_backPressuredTimeMsPerSecond" in values
    assert not {f"{OPERATOR}_broken", f"{OPERATOR}_words"} & values.keys()


def test_flinks_routes_describe_the_job_and_its_checkpoints(start):
    job = start()
    job.until_received('say "hi"\n', 3)
    assert job.json("/v1/jobs") == {"jobs": [{"id": job.id, "status": "RUNNING"}]}
    assert job.json("/jobs/overview")["jobs"][0]["name"] == "watched"
    home = f"/jobs/{job.id}"
    assert job.json(f"{home}/status") == {"status": "RUNNING"}
    source, target = job.json(home)["vertices"]
    assert source["metrics"]["write-records"] == target["metrics"]["read-records"] == 3
    assert job.json(f"{home}/plan")["plan"]["nodes"][1]["inputs"][0]["id"] == source["id"]
    assert job.json(f"{home}/checkpoints/config")["interval"] == 50
    latest = wait_until(lambda: job.json(f"{home}/checkpoints")["latest"]["completed"])
    details = job.json(f"{home}/checkpoints/details/{latest['id']}")
    assert details["tasks"].keys() == {source["id"], target["id"]}
    assert details["state_size"] == latest["state_size"] > 0
    for path in ("/jobs/other", f"{home}/checkpoints/details/99999", "/../routes.py"):
        response = job.request(path)
        assert (response.status, response.text[:10]) == (404, '{"errors":')


def test_other_sites_can_neither_read_nor_press(start, tmp_path):
    job, stop = start(), {"directory": str(tmp_path / "saved")}
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert job.request("/_dashboard/view", None, headers).status == 403
        assert job.request("/_dashboard/stop", stop, headers).status == 403
    assert job.request("/_dashboard/stop", stop, {"Content-Type": "text/plain"}).status == 415
    assert job.request("/_dashboard/stop").status == 405
    assert job.request("/_dashboard/stop", {"directory": 5}).status == 400
    assert "frame-ancestors 'none'" in job.request("/").headers["Content-Security-Policy"]
    assert not (tmp_path / "saved").exists()
    assert Path(job.json("/_dashboard/stop", stop)["path"], "_metadata").exists()


def test_without_the_token_in_its_address_only_the_metrics_answer(start, diagnostics, tmp_path):
    job, nothing = start(), {"Authorization": None}
    assert f"the dashboard is at {job.url}" in diagnostics.text
    query = urlsplit(job.url).query
    assert len(query) > 40 and query != urlsplit(start().url).query
    home = f"/jobs/{job.id}"
    for path in ("/", "/jobs", home, f"/v1{home}/exceptions", "/_dashboard/view"):
        assert job.request(path, None, nothing).status == 401
        assert job.request(f"{path}?{query}0", None, nothing).status == 401
        assert job.request(f"{path}?{query}", None, nothing).status == 200
    for path in ("/main.js", "/_dashboard/0/main.js", "/metrics/../jobs"):
        assert job.request(path, None, nothing).status == 401
    body = {"directory": str(tmp_path / "saved"), "operator": "a", "key": "a"}
    for action in ("key", "savepoint", "stop"):
        assert job.request(f"/_dashboard/{action}", body, nothing).status == 401
    assert not (tmp_path / "saved").exists()

    metrics = job.request("/metrics", None, nothing)
    assert metrics.status == 200 and query.removeprefix("token=") not in metrics.text
    for name in ("rebound.example", "127.0.0.1.rebound.example"):
        assert job.request("/metrics", None, nothing | {"Host": name}).status == 401
    assert not access.is_local("192.0.2.1", {"Host": "127.0.0.1"})


def test_a_chosen_token_guards_the_metrics_too_and_is_never_printed(start, diagnostics):
    job = start(WEB | {"rest.token": TOKEN})
    assert TOKEN not in job.url + diagnostics.text
    for path in ("/", "/metrics", "/jobs", "/_dashboard/view"):
        assert job.request(path).status == 401
        assert job.request(path, None, {"Authorization": "Bearer wröng"}).status == 401
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": "jobs.example"}
        response = job.request(path, None, headers)
        assert (response.status, TOKEN in response.text) == (200, False)


def test_a_weak_token_opens_no_port(start, diagnostics):
    assert start(WEB | {"rest.token": "short"}).url is None
    assert "at least 16" in diagnostics.text


def test_a_port_that_is_taken_is_named_and_the_job_runs(start, diagnostics):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        port = rival.getsockname()[1]
        assert start({"rest.port": port}).url is None
    assert f"cannot listen on 127.0.0.1, port {port}" in diagnostics.text


def test_no_port_is_open_unless_it_is_asked_for(start):
    assert start({}).url is None

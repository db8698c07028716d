"""Jobs that run while a test looks at them, and a client for their web servers."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from headrace._engine.monitor.control import ask, running_jobs
from support.jobs import wait_until

WEB = {"rest.port": 0}


class Watched:
    def __init__(self, client):
        self.client = client
        self.id = str(client.get_job_id())
        self.url = next(job["dashboard"] for job in running_jobs() if job["id"] == self.id)

    def request(self, path, body=None, headers=None):
        """The response, with its `text`. A body makes it a POST. A header of None is not sent."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        try:
            token = urlsplit(self.url).query.removeprefix("token=")
            sent = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
            sent = {name: value for name, value in (sent | (headers or {})).items() if value}
            connection.request("POST" if body else "GET", path, body and json.dumps(body), sent)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def json(self, path, body=None):
        response = self.request(path, body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def operators(self):
        return {each["name"]: each for each in self.json("/_dashboard/view")["operators"]}

    def until_received(self, name, records):
        wait_until(lambda: self.operators()[name]["records_in"] >= records)
        return self.operators()

    def finding(self, kind, condition=lambda finding: True):
        """Waits until `why` has one."""

        def look():
            findings = ask(self.id, {"command": "why"})["findings"]
            return next((f for f in findings if f["kind"] == kind and condition(f)), None)

        return wait_until(look, 30)


@pytest.fixture
def watch(monkeypatch):
    """Starts a job, and cancels it at the end. `why` has less patience than usual."""
    monkeypatch.setattr("headrace._engine.monitor.observer._SAMPLED_SECONDS", 0.4)
    monkeypatch.setattr("headrace._engine.monitor.stalls._STILL_SECONDS", 0.6)
    monkeypatch.setattr("headrace._engine.monitor.why._SLOW_CHECKPOINT_MS", 600)
    clients = []

    def start(env, name="watched"):
        clients.append(env.execute_async(name))
        return Watched(clients[-1])

    yield start
    for client in clients:
        client.cancel().result()

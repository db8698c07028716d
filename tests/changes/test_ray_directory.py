"""Ray's nodes share no home folder, so a job there gets no default checkpoint directory."""

import pytest

from headrace._engine.client.launch import Job
from headrace.errors import InvalidJobError
from support.jobs import new_env
from support.scripted import Ledger


class WouldJoinRay(Exception):
    pass


@pytest.fixture(autouse=True)
def without_a_cluster(monkeypatch):
    def choose(self, thread):
        raise WouldJoinRay

    monkeypatch.setattr(Job, "_choose_supervisor", choose)


def numbers_on_ray(settings):
    env = new_env({"execution.target": "ray", "execution.checkpointing.interval": "1 s"} | settings)
    return env, env.from_collection([1, 2])


def test_a_job_that_publishes_needs_a_directory(tmp_path):
    env, numbers = numbers_on_ray({})
    numbers.sink_to(Ledger(tmp_path))
    with pytest.raises(InvalidJobError, match=r"set execution\.checkpointing\.dir to a place"):
        env.execute()


def test_it_may_choose_memory(tmp_path):
    env, numbers = numbers_on_ray({"execution.checkpointing.dir": ""})
    numbers.sink_to(Ledger(tmp_path))
    with pytest.raises(WouldJoinRay):
        env.execute()


def test_a_job_that_only_prints_needs_none():
    env, numbers = numbers_on_ray({})
    numbers.print()
    with pytest.raises(WouldJoinRay):
        env.execute()

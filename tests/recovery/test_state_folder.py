"""A job that has checkpoints on and names no directory."""

import os
import sys
from types import SimpleNamespace

import pytest

from headrace._engine.client.state_folder import script_directory
from headrace.common import WatermarkStrategy
from headrace.errors import InvalidJobError
from support.jobs import collect, committed_lines, file_sink, new_env, wait_until
from support.ticking import Ticks

INTERVAL = {"execution.checkpointing.interval": 10}


def test_a_killed_job_resumes_from_the_folder_that_it_names(counting, own_state_folder):
    del counting.settings["execution.checkpointing.dir"]
    job = counting.run()
    folder = job.says(r"checkpoints go to (\S+), since")[1]
    job.until(counting.counts)
    job.kill()
    assert folder.startswith(f"{own_state_folder}/headrace/checkpoints/counting_job-")
    assert os.stat(os.path.dirname(folder)).st_mode & 0o077 == 0
    counting.order("finish")
    assert f"({folder}/chk-" in counting.run().ends().err
    counting.check_complete()


def test_a_finished_job_is_remembered_there(tmp_path):
    for _ in range(2):
        (env := new_env(INTERVAL)).from_collection([1]).sink_to(file_sink(tmp_path))
        env.execute("job")
    assert committed_lines(tmp_path) == ["1"]


def test_runs_that_write_to_different_places_do_not_meet(tmp_path):
    def copy():
        (env := new_env(INTERVAL)).from_collection([1]).sink_to(file_sink(tmp_path / "copy"))
        env.execute("job")

    def publish_some(out):
        env, before = new_env(INTERVAL), len(committed_lines(out))
        env.from_source(Ticks(), WatermarkStrategy.no_watermarks(), "t").sink_to(file_sink(out))
        client = env.execute_async("job")
        wait_until(lambda: len(committed_lines(out)) > before)
        client.cancel().result()

    copy()
    for name in "abab":
        publish_some(tmp_path / name)
    copy()
    assert [committed_lines(tmp_path / name).count("0") for name in "ab"] == [1, 1]
    assert committed_lines(tmp_path / "copy") == ["1"]


def test_each_script_has_a_folder_that_its_releases_share(monkeypatch):
    def folder_of(path):
        monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__file__=path))
        return script_directory()

    assert folder_of("/srv/sales/job.py") != folder_of("/srv/refunds/job.py")
    assert folder_of("/srv/releases/1/job.py") == folder_of("/srv/releases/2/job.py")
    monkeypatch.setenv("XDG_STATE_HOME", "")
    monkeypatch.setenv("HOME", "/home/ada")
    assert folder_of("/job.py").startswith("/home/ada/.local/state/headrace/checkpoints/job-")


@pytest.mark.parametrize("settings", [{}, {**INTERVAL, "execution.checkpointing.dir": ""}])
def test_nothing_is_kept_with_checkpoints_off_or_in_memory(own_state_folder, tmp_path, settings):
    (env := new_env(settings)).from_collection([1]).sink_to(file_sink(tmp_path))
    env.execute()
    assert not os.listdir(own_state_folder)


class Acknowledging(Ticks):
    def notify_checkpoint_complete(self, checkpoint_id, positions):
        pass


def test_a_job_that_only_collects_has_a_folder_only_if_it_commits_offsets(own_state_folder):
    assert collect(new_env(INTERVAL).from_collection([1])) == [1]
    assert not os.listdir(own_state_folder)
    ticks = new_env(INTERVAL).from_source(Acknowledging(), WatermarkStrategy.no_watermarks(), "t")
    with ticks.execute_and_collect():
        wait_until(lambda: list(own_state_folder.glob("headrace/checkpoints/*/*/log")))


def test_a_folder_that_cannot_be_made_stops_the_start(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    (env := new_env(INTERVAL)).from_collection([1]).print()
    with pytest.raises(InvalidJobError, match=r"cannot be made: .* Set execution"):
        env.execute()

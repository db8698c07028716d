"""What the next run finds: after a cancel, after lost files, and from another script."""

import shutil
import sys
from types import SimpleNamespace

import pytest

from headrace._engine.process.scripts import ScriptIdentity
from headrace.common import WatermarkStrategy
from headrace.datastream import stream_execution_environment
from headrace.errors import JobExecutionError, RestoreError
from support.jobs import committed_lines, file_sink, new_env, wait_until
from support.ticking import Ticks

INTERVAL = {"execution.checkpointing.interval": 10}


def ticks(folder, settings=None):
    env = new_env({"execution.checkpointing.dir": folder, **INTERVAL, **(settings or {})})
    return env, env.from_source(Ticks(), WatermarkStrategy.no_watermarks(), "ticks")


def publish_some(folder, name=None, settings=None):
    """Cancels the job once it has published more, and returns all that is published."""
    env, numbers = ticks(folder, settings)
    numbers.sink_to(file_sink(folder / "out"))
    before, client = len(committed_lines(folder / "out")), env.execute_async(name)
    try:
        wait_until(lambda: len(committed_lines(folder / "out")) > before)
    finally:
        client.cancel().result()
    return sorted(map(int, committed_lines(folder / "out")))


def test_a_cancelled_job_that_is_run_again_repeats_nothing(tmp_path, diagnostics):
    publish_some(tmp_path, "job")
    assert "cancelled. The next run resumes from checkpoint" in diagnostics.messages[-1]
    numbers = publish_some(tmp_path, "job")
    assert numbers == list(range(len(numbers)))


def test_a_script_that_collects_a_few_results_gets_the_first_ones_each_time(tmp_path):
    for _ in range(2):
        assert ticks(tmp_path)[1].execute_and_collect("job", limit=2) == [0, 1]


@pytest.mark.parametrize("ending", ["failure", "cancel"])
@pytest.mark.parametrize(
    ("lost", "said"),
    [
        ("", "are gone, so the next run starts from the beginning"),
        ("log", "cannot resume, and will be refused: .*/log is missing"),
        ("chk-*", "cannot resume, and will be refused: .*/_metadata is missing"),
        ("chk-*/task-0-0", "cannot resume, and will be refused: .*/task-0-0 is missing"),
    ],
)
def test_no_resume_is_promised_from_what_is_gone(ticking, diagnostics, ending, lost, said):
    ticking.start(ticking.env(INTERVAL)).stop_with_savepoint(False).result()
    client = ticking.start(ticking.env({"restart-strategy": "none"}))
    ticking.wait_for("open", 2)
    for path in list(ticking.checkpoints.glob(lost)) if lost else [ticking.checkpoints]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if ending == "failure":
        ticking.raise_once()
        with pytest.raises(JobExecutionError, match=said):
            client.get_job_execution_result().result()
    else:
        client.cancel().result()
        # A cancel is logged, which brings a lost log back.
        assert ("resumes from" in diagnostics.messages[-1]) == (lost == "log")


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Makes this process pass for a new one that runs the script at this path."""

    def become(path, text):
        script = tmp_path / path / "job.py"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(text)
        monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__file__=str(script)))
        monkeypatch.setattr(stream_execution_environment, "_EXECUTIONS", iter([1] * 9))

    return become


@pytest.mark.parametrize("fresh", [False, True])
def test_another_script_with_the_same_name_is_refused(tmp_path, become, fresh):
    become("sales", "one")
    publish_some(tmp_path)
    become("refunds", "another")
    with pytest.raises(RestoreError, match=r"(?s)sales/job.py on .* -D pipeline.name=job-1"):
        publish_some(tmp_path, settings={"execution.state-recovery.fresh": fresh})
    publish_some(tmp_path, settings={"pipeline.name": "job-1"})
    assert publish_some(tmp_path).count(0) == 1


@pytest.mark.parametrize(
    ("path", "text", "is_moved"),
    [
        ("releases/1", "edited", False),
        ("releases/2", "edited", False),
        ("copy", "first", False),
        ("moved", "edited", True),
    ],
)
def test_a_script_that_was_edited_or_deployed_anew_resumes(tmp_path, become, path, text, is_moved):
    become("releases/1", "first")
    publish_some(tmp_path)
    if is_moved:
        shutil.rmtree(tmp_path / "releases")
    become(path, text)
    assert publish_some(tmp_path).count(0) == 1


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("v1", "v2", True),
        ("billing-1.4.0", "billing-1.10", True),
        ("release-7/src", "release-8/src", True),
        ("20260101120000", "20260102090000", True),
        ("_ray_pkg_0a1b2c3d4e5f6071", "_ray_pkg_f0e1d2c3b4a59687", True),
        ("v1/sales", "v2/refunds", False),
        ("tenant1", "tenant2", False),
        ("customers/17", "customers/18", False),
    ],
)
def test_only_a_releases_folder_may_differ_from_that_on_another_host(old, new, is_same):
    earlier = ScriptIdentity("another host", f"/srv/{old}/job.py", "a")
    assert ScriptIdentity("", f"/srv/{new}/job.py", "b").succeeds(earlier) == is_same


def test_another_scripts_finished_run_does_not_pass_for_this_ones(tmp_path, become):
    def copy(path):
        become(path, path)
        env = new_env({"execution.checkpointing.dir": tmp_path})
        env.from_collection([1]).sink_to(file_sink(tmp_path / "out"))
        env.execute()

    copy("sales")
    with pytest.raises(RestoreError, match="a script with the same file name, has published"):
        copy("refunds")


def test_a_refusal_offers_no_older_checkpoint_that_is_gone(tmp_path):
    settings = {"execution.checkpointing.num-retained": 2}
    for _ in range(2):
        publish_some(tmp_path, "job", settings)
    for folder in (tmp_path / "job").glob("chk-*"):
        shutil.rmtree(folder)
    with pytest.raises(RestoreError, match="No older checkpoint is retained"):
        publish_some(tmp_path, "job", settings)

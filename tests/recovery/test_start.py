"""What stops a start before any record is read, and the ways on."""

import pytest

from headrace.common import Duration, WatermarkStrategy
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError, UnsupportedError
from support.counting import last_log_entry
from support.jobs import committed_lines, file_sink, new_env, wait_until

ALLOW = {"execution.state-recovery.ignore-unclaimed-state": True}


@pytest.fixture
def start(tmp_path, ticking):
    """Starts a job that watches a folder, and counts its lines unless `uid` is None."""
    for name in ("in", "other-in"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.txt").write_text(f"{name}\n")
    (tmp_path / "a-file").touch()

    def start(source="in", sink="out", uid="count", settings=None, parallelism=1, extra=False):
        env = ticking.env({"execution.checkpointing.interval": 20, **(settings or {})})
        env.set_parallelism(parallelism)
        lines = StreamFormat.text_line_format()
        files = FileSource.for_record_stream_format(lines, tmp_path / source)
        files = files.monitor_continuously(Duration.of_millis(20)).build()
        stream = env.from_source(files, WatermarkStrategy.no_watermarks(), "lines")
        stream = (stream.map(str.strip) if extra else stream).map(lambda line: 1)
        if uid:
            stream = stream.key_by(lambda one: 0).reduce(int.__add__).name("counter").uid(uid)
        stream.sink_to(file_sink(tmp_path / sink)).uid("sink")
        return ticking.watch(env.execute_async("ticking"))

    return start


@pytest.fixture
def stopped(start, tmp_path):
    """The job has counted one line, and a second one waits."""
    client = start()
    wait_until(lambda: committed_lines(tmp_path / "out"))
    client.stop_with_savepoint(False).result()
    (tmp_path / "in/2.txt").write_text("more\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "nowhere"}, "the input {}/nowhere does not exist"),
        ({"sink": "a-file/out"}, "the output folder {}/a-file/out cannot be written"),
        ({"settings": {"state.checkpoints.dir": "a-file"}}, "checkpoint folder {}/a-file/ticking"),
        ({"settings": {"execution.savepoint.path": "in"}}, "{}/in/_metadata is missing"),
        ({"settings": {"execution.savepoint.path": "nowhere"}}, "{}/nowhere: it does not exist"),
        ({"settings": {"execution.savepoint.path": "a-file"}}, "{}/a-file: it is a file"),
        ({"settings": {"state.checkpoints.dir": "ftp://x/y"}}, "ftp:// is not supported"),
    ],
)
def test_an_unusable_path_is_named_and_leaves_no_owner(
    start, tmp_path, monkeypatch, change, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((InvalidJobError, RestoreError, UnsupportedError)) as caught:
        start(**change)
    assert message.format(tmp_path) in str(caught.value)
    start()
    assert wait_until(lambda: committed_lines(tmp_path / "out")) == ["1"]


@pytest.mark.parametrize(
    ("change", "message", "output_if_allowed"),
    [
        ({"source": "other-in"}, "had the input {0}/in, and now has the input {0}/other-in", "12"),
        ({"sink": "other"}, "had the output {0}/out, and now has the output {0}/other", "2"),
        ({"uid": None}, "the state of 'counter' (uid 'count') [reduced] fits no operator", "11"),
        ({"uid": "renamed"}, "(uid 'count') [reduced] fits no operator", "11"),
    ],
)
def test_a_checkpoint_that_does_not_fit_stops_the_start_unless_allowed(
    start, stopped, ticking, tmp_path, diagnostics, change, message, output_if_allowed
):
    entry = last_log_entry(ticking.checkpoints)
    with pytest.raises(RestoreError) as caught:
        start(**change)
    assert message.format(tmp_path) in str(caught.value)
    assert "--allow-non-restored-state" in str(caught.value)
    assert last_log_entry(ticking.checkpoints) == entry

    start(**change, settings=ALLOW)
    assert message.format(tmp_path) in diagnostics.text
    out = tmp_path / change.get("sink", "out")
    wait_until(lambda: sorted(committed_lines(out)) == list(output_if_allowed))


@pytest.mark.parametrize(
    "change",
    [{"extra": True}, {"parallelism": 2}, {"settings": {"pipeline.operator-chaining": False}}],
)
def test_stateless_steps_parallelism_and_chaining_may_change(start, stopped, tmp_path, change):
    start(**change)
    wait_until(lambda: sorted(committed_lines(tmp_path / "out")) == ["1", "2"])


def test_the_folder_around_a_savepoint_is_refused_with_the_one_inside(start, stopped, ticking):
    [savepoint] = ticking.checkpoints.glob("savepoints/*")
    with pytest.raises(RestoreError, match=f"Name one of them, such as {savepoint}$"):
        start(settings={"execution.state-recovery.path": savepoint.parent})


def test_a_run_that_still_needs_its_savepoint_says_so_once_that_has_moved(
    start, stopped, ticking, tmp_path
):
    [savepoint] = ticking.checkpoints.glob("savepoints/*")
    settings = {
        "execution.state-recovery.path": savepoint,
        "execution.checkpointing.interval": "1 h",
        "execution.checkpointing.externalized-checkpoint-retention": "retain-on-cancellation",
    }
    start(settings=settings).cancel().result()
    moved = savepoint.rename(tmp_path / "moved")
    with pytest.raises(RestoreError, match=r"does not exist\.\nThe last run began there"):
        start()
    start(settings={"execution.state-recovery.path": moved})
    wait_until(lambda: sorted(committed_lines(tmp_path / "out")) == ["1", "2"])


def test_after_a_fresh_start_the_same_command_is_not_said_to_resume(ticking):
    settings = {"execution.state-recovery.fresh": True, "restart-strategy": "none"}
    client = ticking.start(ticking.env(settings).enable_checkpointing(10))
    ticking.wait_for("complete")
    ticking.raise_once()
    with pytest.raises(JobExecutionError, match="a run without --fresh resumes there"):
        client.get_job_execution_result().result()


def test_the_maximum_parallelism_cannot_change(start, stopped):
    with pytest.raises(RestoreError, match="maximum parallelism of 128, which cannot change"):
        start(settings={"pipeline.max-parallelism": 64})


@pytest.mark.parametrize("name", ["../up", "..", "a/b c", "é" * 200])
def test_any_job_name_gets_one_folder_inside_the_directory(tmp_path, name):
    env = new_env({"state.checkpoints.dir": tmp_path / "checkpoints"})
    env.from_collection([1]).map(abs)
    env.execute(name)
    assert len(list(tmp_path.glob("checkpoints/*/log"))) == len(list(tmp_path.rglob("log"))) == 1

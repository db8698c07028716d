"""A source that gains or loses paths keeps the positions of those that it still reads."""

import pytest

from headrace.common import Duration, WatermarkStrategy
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.errors import RestoreError
from support.jobs import committed_lines, file_sink, new_env, wait_until
from support.ticking import Ticks

NO_TIME = WatermarkStrategy.no_watermarks()
ALLOW = {"execution.state-recovery.ignore-unclaimed-state": True}


@pytest.fixture
def folders(tmp_path):
    for name in "ab":
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "file").write_text(f"{name}1\n{name}2\n")
    return tmp_path / "in/a", tmp_path / "in/b"


def files(*paths):
    return FileSource.for_record_stream_format(StreamFormat.text_line_format(), *paths)


def watched(*paths):
    return files(*paths).monitor_continuously(Duration.of_millis(10))


def job(folder, source, settings=None, parallelism=1):
    fixed = {"execution.checkpointing.dir": folder, "execution.checkpointing.interval": 10}
    env = new_env(fixed | {"restart-strategy.type": "none", **(settings or {})}, parallelism)
    return env, env.from_source(source.build(), NO_TIME, "in")


def run_until(folder, source, expected, settings=None, parallelism=1):
    """Runs beside an endless source, and returns all output once it has the expected lines."""
    env, lines = job(folder, source, settings, parallelism)
    ticks = env.from_source(Ticks(), NO_TIME, "ticks").filter(lambda _: False)
    lines.union(ticks).sink_to(file_sink(folder / "out"))
    client = env.execute_async("job")
    wait_until(lambda: {*expected} <= {*committed_lines(folder / "out")})
    client.stop_with_savepoint(False, str(folder / "saved")).result()
    return sorted(committed_lines(folder / "out"))


@pytest.mark.parametrize("parallelism", [1, pytest.param(2, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("kind", [files, watched])
def test_an_added_path_starts_by_itself(tmp_path, folders, kind, parallelism, diagnostics):
    a, b = folders
    run_until(tmp_path, kind(a), ["a2"], parallelism=parallelism)
    lines = run_until(tmp_path, kind(a, b), ["b2"], parallelism=parallelism)
    assert lines == ["a1", "a2", "b1", "b2"]
    assert f"'in' had the input {a}, and now has the input {a}, {b}" in diagnostics.text
    assert "will not be read" not in diagnostics.text


def test_a_folder_may_give_way_to_its_parent(tmp_path, folders):
    run_until(tmp_path, watched(folders[0]), ["a2"])
    assert run_until(tmp_path, watched(tmp_path / "in"), ["b2"]) == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize("kind", [files, watched])
def test_a_removed_path_is_refused_and_once_allowed_the_rest_is_not_read_again(
    tmp_path, folders, kind
):
    a, b = folders
    run_until(tmp_path, kind(a, b), ["a2", "b2"])
    (tmp_path / "c").write_text("c1\n")
    with pytest.raises(RestoreError, match=f"{a}/file"):
        run_until(tmp_path, kind(b, tmp_path / "c"), [])
    lines = run_until(tmp_path, kind(b, tmp_path / "c"), ["c1"], ALLOW)
    assert lines == ["a1", "a2", "b1", "b2", "c1"]


def test_a_bounded_job_that_has_grown_finishes_and_is_not_run_again(tmp_path, folders):
    a, b = folders
    catch_up = {"execution.catch-up": True}
    for source, settings in (files(a), catch_up), (files(a, b), {}), (files(a, b), {}):
        env, lines = job(tmp_path, source, settings)
        lines.sink_to(file_sink(tmp_path / "out"))
        env.execute("job")
    assert sorted(committed_lines(tmp_path / "out")) == ["a1", "a2", "b1", "b2"]

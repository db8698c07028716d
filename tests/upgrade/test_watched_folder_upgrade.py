"""A checkpoint that knows watched files by their paths resumes exactly. See write_watched.py."""

import gzip
import shutil
from pathlib import Path

import pytest

from support.jobs import committed_lines
from support.processes import shell  # noqa: F401

HERE = Path(__file__).parent


@pytest.mark.parametrize("parallelism", [1, pytest.param(3, marks=pytest.mark.thorough)])
def test_it_resumes_and_then_follows_the_files_that_it_had_finished(shell, tmp_path, parallelism):  # noqa: F811
    shutil.copytree(HERE / "format_3_watched", tmp_path, dirs_exist_ok=True)
    counts = {"finished": 3, "packed": 3, "deleted": 3, "partly": 400, "unread": 3}
    expected = [f"{name} {n} ü" for name, count in counts.items() for n in range(count)]
    expected.append("no line end")

    job = shell.headrace("run", f"-Dparallelism.default={parallelism}", HERE / "job/watching.py")
    job.until(lambda: set(committed_lines(tmp_path / "out")) >= set(expected))

    additions = {
        "1-finished": b"added\n",
        "2-finished.gz": gzip.compress(b"a second member\n"),
        "3-no-line-end": b"\nanother line\n",
        "4-deleted": b"a new file\n",
    }
    for name, data in additions.items():
        with open(tmp_path / "in" / name, "ab") as file:
            file.write(data)
    expected += ["added", "a second member", "another line", "a new file"]
    job.until(lambda: set(committed_lines(tmp_path / "out")) >= set(expected))
    shell.headrace("stop", "watching").ends()
    assert "resuming 'watching'" in job.ends().err
    assert sorted(committed_lines(tmp_path / "out")) == sorted(expected)

import os
import re
import subprocess
import sys
from pathlib import Path

README = (Path(__file__).parents[2] / "README.md").read_text()


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_job_prints_what_the_readme_shows(tmp_path):
    # CI names a command that it installed from a wheel.
    installed = os.environ.get("HEADRACE_COMMAND")
    command = [installed, "run"] if installed else [sys.executable]
    (tmp_path / "job.py").write_text(first_block("python"))

    job = subprocess.run([*command, "job.py"], cwd=tmp_path, capture_output=True, text=True)

    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout == first_block("text")

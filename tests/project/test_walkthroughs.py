"""Pages that are followed from top to bottom, in one shell, as a reader follows them.

A Python block is saved under the name that leads up to it, and a shell block is run. A text block
is what the commands before it print, with "…" for any text within a line.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.processes import Shell

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def follow(page, folder, **environment):
    script, outputs, shown = ["set -e"], [], {}
    for name, language, text in BLOCK.findall(page):
        if language == "python":
            script.append(f"cat >{name} <<'END_OF_FILE'\n{text}END_OF_FILE")
        elif language == "sh":
            outputs.append(folder / f"block-{len(outputs)}.out")
            script.append(f"{{\n{text}}} >'{outputs[-1]}' 2>&1")
        else:
            shown[outputs[-1]] = text
    shell = Shell(folder)
    try:
        shell.start("bash", "-c", "\n".join(script), **environment).ends()
    finally:
        shell.close()
        print(*(path.read_text() for path in outputs if path.exists()), sep="\n")
    assert shown
    for path, text in shown.items():
        assert re.fullmatch(".*".join(map(re.escape, text.split("…"))), path.read_text()), text


@pytest.mark.thorough
def test_the_tutorial_from_install_to_a_crash_and_a_resume(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, ROOT.glob("[!.]*")):
        shutil.copy(path, tmp_path)

    follow((ROOT / "docs/tutorial.md").read_text(), tmp_path, PATH=with_our_commands())


def test_moving_from_pyflink(tmp_path):
    follow((ROOT / "docs/from-pyflink.md").read_text(), tmp_path, PATH=with_our_commands())


@pytest.mark.thorough
def test_a_running_job_is_checked_deployed_and_rolled_back(tmp_path):
    follow((ROOT / "docs/changing-a-job.md").read_text(), tmp_path, PATH=with_our_commands())


@pytest.mark.parametrize("command", ["echo 12 pears", "echo 12 apples; false"])
def test_other_output_or_a_failing_command_is_found(tmp_path, command):
    page = "```sh\n{}\n```\n\n```text\n… apples\n```\n"
    follow(page.format("echo 12 apples"), tmp_path)
    with pytest.raises(AssertionError):
        follow(page.format(command), tmp_path)


def with_our_commands():
    return f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

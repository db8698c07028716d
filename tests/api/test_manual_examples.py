"""Each example on these pages runs, and prints the block that follows it, if there is one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES = (
    *("time-and-windows.md", "state.md", "extending.md", "other-sources.md"),
    *("errors.md", "inspecting-state.md", "testing.md"),
)
EXAMPLES = [
    pytest.param(code, output, id=f"{page}-{number}")
    for page in PAGES
    for number, (code, output) in enumerate(EXAMPLE.findall((DOCS / page).read_text()), start=1)
]


@pytest.mark.parametrize(("code", "output"), EXAMPLES)
def test_an_example_prints_what_its_page_shows(tmp_path, code, output):
    job = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (job.returncode, job.stdout + job.stderr) == (0, output)

"""Each Python example of the manual runs, and prints the block that follows it, if there is one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from pyarrow.parquet import ParquetFile

from headrace._engine.core.settings import Settings, read_yaml
from support.jobs import committed_lines

PAGES = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
EXAMPLES = {
    f"{page.stem}-{number}": example
    for page in PAGES
    for number, example in enumerate(EXAMPLE.findall(page.read_text()), start=1)
}
WITH_SERVERS = {"change-capture-1", "kafka-1", "postgres-1"}  # in tests/services
WITH_COMMANDS = {
    "tutorial-1",
    "from-pyflink-1",
    "changing-a-job-1",
}  # in tests/project/test_walkthroughs.py

INPUTS = {
    "books": "to be\nor not to be\n",
    "logs": "INFO a\nERROR b\n",
    "gauges.csv": "site,flow,day\nweir,1.5,2024-01-31\n",
    "gauges.jsonl": '{"site": "weir", "flow": 1.5}\n',
}


def parquet_rows(folder):
    return [row for path in folder.rglob("part-*") for row in ParquetFile(path).read().to_pylist()]


COUNTS = ["('to', 1)", "('be', 1)", "('or', 1)", "('not', 1)", "('to', 2)", "('be', 2)"]
WRITTEN = {
    "checkpoints-1": (committed_lines, "counts", COUNTS),
    "files-1": (committed_lines, "errors", ["ERROR b"]),
    "formats-1": (parquet_rows, "gauges", [{"site": "weir", "flow": 1.5}]),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", sorted({*EXAMPLES, *WRITTEN} - WITH_SERVERS - WITH_COMMANDS))
def test_an_example_does_what_its_page_shows(tmp_path, name):
    code, output = EXAMPLES[name]
    for file_name, text in INPUTS.items():
        (tmp_path / file_name).write_text(text)

    # With -c, newer Pythons would add the source line to a traceback.
    job = subprocess.run([sys.executable], input=code, cwd=tmp_path, capture_output=True, text=True)

    assert (job.returncode, job.stdout + job.stderr) == (0, output)
    if name in WRITTEN:
        read, folder, expected = WRITTEN[name]
        assert read(tmp_path / folder) == expected


def test_each_configuration_file_has_known_keys_and_good_values(tmp_path, diagnostics):
    blocks = re.findall(r"```yaml\n(.*?)```", "".join(map(Path.read_text, PAGES)), re.DOTALL)
    files = [block for block in blocks if not block.startswith("apiVersion:")]
    assert files
    for text in files:
        (tmp_path / "config.yaml").write_text(text)
        Settings().update(read_yaml(tmp_path / "config.yaml"))
    assert diagnostics.messages == []

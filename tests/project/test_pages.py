import re
import subprocess
import sys
from pathlib import Path

from pyarrow.parquet import ParquetFile

from support.jobs import committed_lines

DOCS = Path(__file__).parents[2] / "docs"


def run_first_example(page, folder):
    code = re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)


def test_the_example_for_files_runs(tmp_path):
    (tmp_path / "logs").write_text("INFO a\nERROR b\n")
    run_first_example("files.md", tmp_path)
    assert committed_lines(tmp_path / "errors") == ["ERROR b"]


def test_the_example_for_csv_runs(tmp_path):
    (tmp_path / "gauges.csv").write_text("site,flow,day\nweir,1.5,2024-01-31\n")
    assert run_first_example("csv.md", tmp_path) == "weir: 1.5\n"


def test_the_example_for_formats_runs(tmp_path):
    (tmp_path / "gauges.jsonl").write_text('{"site": "weir", "flow": 1.5}\n')
    run_first_example("formats.md", tmp_path)
    [path] = (tmp_path / "gauges").rglob("part-*")
    assert ParquetFile(path).read().to_pylist() == [{"site": "weir", "flow": 1.5}]

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from headrace.errors import UnsupportedError

TOOL = Path(__file__).parents[2] / "tools" / "compare_with_pyflink.py"

FAKE_PYFLINK = {
    "__init__.py": "",
    "java_gateway.py": "",
    "metrics/__init__.py": "",
    "datastream/__init__.py": "",
    "datastream/formats/__init__.py": "",
    "datastream/formats/orc.py": "class OrcBulkWriters:\n    def for_row_type(self): pass",
    "datastream/gone.py": "class Gone: pass",
    "common/__init__.py": "",
    "common/time.py": """
class Time:
    def __init__(self, j_time): pass
    @staticmethod
    def seconds(seconds): pass
    @staticmethod
    def minutes(count): pass
    @staticmethod
    def hours(hours=1): pass
    def fortnights(self): pass
    def _private(self): pass
""",
}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    for name, text in FAKE_PYFLINK.items():
        (tmp_path / "pyflink" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "pyflink" / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, TOOL, sys.executable]
    return lambda *options: subprocess.run([*command, *options], capture_output=True, text=True)


def test_the_comparison_finds_each_kind_of_difference(compare):
    assert compare().stdout.splitlines()[:-1] == [
        "pyflink.common.time.Time.minutes: takes (minutes), not (count)",
        "pyflink.common.time.Time.hours: takes (hours), not (hours=1)",
        "pyflink.common.time.Time.fortnights: missing",
        "pyflink.datastream.formats.orc.OrcBulkWriters: raises UnsupportedError",
        "pyflink.datastream.gone: missing",
    ]


def test_the_list_of_names_has_what_each_module_defines(compare):
    assert "\npyflink.common.time Time\n" in compare("--names").stdout


@pytest.mark.parametrize(("more", "status"), [("", 1), ("`Time.fortnights`", 0)])
def test_the_check_fails_until_the_page_lists_every_difference(compare, tmp_path, more, status):
    page = tmp_path / "page.md"
    page.write_text(f"`Time.minutes`, `hours`\n`formats.orc.*`, `datastream.gone`\n{more}")
    result = compare("--check", page)
    assert (result.returncode, "fortnights" in result.stdout) == (status, bool(status))


@pytest.mark.parametrize(
    ("module", "name", "home"),
    [
        ("datastream.window", "Time", "common"),
        ("datastream.state", "Time", "common"),
        ("common.watermark_strategy", "Duration", "common"),
        ("datastream.connectors.file_system", "Encoder", "common"),
        ("datastream.functions", "ValueStateDescriptor", "datastream.state"),
        ("datastream.stream_execution_environment", "RuntimeExecutionMode", "datastream"),
    ],
)
def test_a_name_imports_from_where_pyflink_happens_to_have_it(module, name, home):
    stray, real = (getattr(import_module(f"headrace.{each}"), name) for each in (module, home))
    assert stray is real


@pytest.mark.parametrize(
    ("module", "name"),
    [("common.io", "InputFormat"), ("datastream.connectors", "DynamicKafkaSource")],
)
def test_a_java_connector_imports_and_points_to_the_interfaces(module, name):
    stand_in = getattr(import_module(f"headrace.{module}"), name)
    with pytest.raises(UnsupportedError, match=rf"{name}\..*connectors\.base"):
        stand_in()

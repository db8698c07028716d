"""`headrace sql`."""

import io

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from headrace._engine.core.settings import COMMAND_LINE
from headrace.cli import main

SCRIPT = """\ufeff-- A comment; with a semicolon
CREATE TABLE shown (n BIGINT) WITH ('connector' = 'print');\r
CREATE VIEW v AS SELECT * FROM (VALUES ('a;b'), ('\x1b[2J')) AS v(s);
INSERT INTO shown SELECT COUNT(*) FROM v;
SELECT s FROM v ORDER BY s DESC
"""


@pytest.fixture(autouse=True)
def own_settings():
    yield
    COMMAND_LINE.clear()


def test_a_file_runs_statement_by_statement(tmp_path, capsys):
    (tmp_path / "job.sql").write_text(SCRIPT)
    assert main(["sql", "--batch", str(tmp_path / "job.sql")]) == 0
    assert capsys.readouterr().out.splitlines() == [
        *("+I[2]", "+------+", "|    s |", "+------+", "|  a;b |", "|  [2J |", "+------+"),
        "2 rows in set",
    ]


def test_a_mistake_in_a_file_has_its_line_and_stops_the_run(monkeypatch, capsys, diagnostics):
    monkeypatch.setattr("sys.stdin", io.StringIO("SET 'a' = 'b';\nSELECT x;\nSELECT 1;"))
    assert main(["sql"]) == 1
    assert "line 2, column 8: There is no column 'x'" in diagnostics.text
    assert capsys.readouterr().out == ""


def test_the_prompt_goes_on_after_a_mistake_and_keeps_a_history(
    monkeypatch, capsys, diagnostics, own_state_folder
):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("SELECT x;\nSELECT 6 *\n7;\nquit;\n")
        assert main(["sql"]) == 0
    assert "There is no column 'x'" in diagnostics.text
    assert " 42 |" in capsys.readouterr().out
    assert "SELECT 6 *" in (own_state_folder / "headrace" / "sql-history").read_text()

import datetime
import json
import shutil
from pathlib import Path

import pytest

from headrace.cli import main
from headrace.savepoint import Savepoint
from support.checkpointed import keeping
from support.jobs import wait_until

SAVEPOINT = Path(__file__).parents[1] / "upgrade/format_3/savepoint"


@pytest.fixture
def state(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["state", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_each_report_comes_as_text_and_as_json(state, tmp_path):
    def both(*arguments):
        return state(*arguments).out, json.loads(state(*arguments, "--json").out)

    text, content = both("list", SAVEPOINT.parent)
    assert [each["checkpoint_id"] for each in content["checkpoints"]] == [1, 2]
    assert str(SAVEPOINT) in text
    text, content = both("show", SAVEPOINT)
    assert "uid:states" in text
    assert 0 < sum(each["size"] for each in content["operators"]) < content["checkpoint"]["size"]
    text, content = both("show", SAVEPOINT, "states")
    assert [line.split()[0] for line in text.splitlines()[1:]] == [
        each["name"] for each in content["states"]
    ]
    text, content = both("key", SAVEPOINT, "states", "lock")
    assert "Place(name='lock', height=3)" in text
    assert content["entries"][-1]["value"][0] == {"__class__": "Place", "name": "lock", "height": 3}
    text, content = both("verify", SAVEPOINT)
    assert ("is intact" in text, content["problems"]) == (True, [])
    out = state("export", SAVEPOINT, tmp_path / "a.jsonl", "--state=rules", "--json").out
    assert json.loads(out)["rows"] == len((tmp_path / "a.jsonl").read_text().splitlines()) > 0


def test_damage_fails_the_command(state, tmp_path):
    shutil.copytree(SAVEPOINT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "task-0-0").write_text("rot")
    assert "task-0-0 is damaged" in state("verify", tmp_path, status=1).out


def test_a_running_job_is_read_from_its_latest_checkpoint(state, tmp_path):
    pairs = [("007", "text"), (7, "number"), (datetime.date(2024, 1, 31), "\x1b[2J")]
    with keeping(pairs, tmp_path, tmp_path):
        text = state("key", "keeping", "keep", "007")
        assert "'text'" in text.out
        assert "running, so this is its latest completed checkpoint" in text.err
        assert "add --literal" in state("key", "keeping", "keep", "7").out
        content = json.loads(state("key", "keeping", "keep", "7", "--literal", "--json").out)
        assert (content["running"], content["entries"][0]["value"]) == (True, "number")
        assert r"'\x1b[2J'" in state("key", "keeping", "keep", "date(2024,1,31)", "--literal").out
        assert "not a literal" in state("key", "keeping", "keep", "a b", "--literal", status=1).err


def test_a_checkpoint_that_goes_while_it_is_read_gives_way_to_the_next(
    state, tmp_path, monkeypatch
):
    lookup, paths = Savepoint.lookup, []

    def slow_at_first(saved, *arguments):
        paths.append(Path(saved.path))
        wait_until(lambda: not paths[0].exists())
        return lookup(saved, *arguments)

    monkeypatch.setattr(Savepoint, "lookup", slow_at_first)
    with keeping([("a", "found")], tmp_path, tmp_path):
        assert "found" in state("key", "keeping", "keep", "a").out
    assert paths[0] != paths[-1]


def test_a_source_without_files_is_explained(state, tmp_path):
    assert "no folder typo, and no running job" in state("show", "typo", status=1).err
    with keeping([("a", 1)], tmp_path, None):
        assert "keeps its checkpoints in memory" in state("show", "keeping", status=1).err

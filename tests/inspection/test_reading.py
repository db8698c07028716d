"""The upgrade fixtures have every kind of state, and classes that cannot be imported here."""

import io
import json
import random
import shutil
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest
from pyarrow.parquet import read_table

from headrace._engine.storage import uris
from headrace._engine.storage.local import LocalStorage
from headrace.common import Row
from headrace.errors import BadRecordError, InvalidJobError, RestoreError
from headrace.savepoint import Savepoint, list_savepoints
from support.backends import on
from support.checkpointed import keeping

FIXTURES = Path(__file__).parents[1] / "upgrade"
BLOCKS, FILES = FIXTURES / "format_3/savepoint", FIXTURES / "format_3/checkpoints/upgrade"


@pytest.fixture
def far(monkeypatch):
    """Serves local files as far://PATH, and notes the size of each read."""
    reads = []

    class Counted(io.FileIO):
        def read(self, size=-1):
            reads.append(len(data := super().read(size)))
            return data

    class Far(LocalStorage):
        def open(self, path):
            return Counted(path.removeprefix("far://"))

        def stat(self, path):
            return super().stat(path.removeprefix("far://"))

        def list(self, path):
            return super().list(path.removeprefix("far://"))

    monkeypatch.setitem(uris.SCHEMES, "far", Far)
    return reads


@pytest.mark.parametrize("path", [BLOCKS, FILES])
def test_a_lookup_gives_what_a_scan_has_for_that_key(path):
    saved, by_key = Savepoint(path), defaultdict(list)
    for entry in saved.entries():
        if entry.kind not in ("split", "union", "first", "broadcast"):
            by_key[entry.operator, entry.key].append(repr(entry))
    assert len(by_key) > 40
    for (operator, key), entries in by_key.items():
        assert sorted(map(repr, saved.lookup(operator, key))) == sorted(entries)


@pytest.mark.parametrize("path", [BLOCKS, FILES])
def test_a_class_that_is_not_at_hand_shows_its_fields(path):
    [entry] = [each for each in Savepoint(path).lookup("states", "lock") if each.state == "value"]
    place, colour, *_ = entry.value
    assert (place.class_name, place.fields) == ("__main__:Place", {"name": "lock", "height": 3})
    assert repr(colour) == "Colour(name='RED', value=1)"


@dataclass(frozen=True)
class Place:
    name: str
    height: int


class Colour(Enum):
    RED = 1


@on("filesystem", "memory", "rocksdb", "rocksdb-cramped")
def test_a_key_is_found_by_what_equals_it_or_by_its_fields(tmp_path):
    keys = [300.0, "300", Place("mill", 3), Colour.RED, Row(b=1, a="x"), (7, Place("weir", 1))]
    with keeping(zip(keys, range(6), strict=True), tmp_path, tmp_path):
        pass
    saved = Savepoint(tmp_path / "keeping")
    asked = [300, "300", ("mill", 3), "RED", ("x", 1), (7, ("weir", 1))]
    for each in keys, asked:
        found = [[entry.value for entry in saved.lookup("keep", key)] for key in each]
        assert found == [[n] for n in range(6)]
    assert saved.lookup("keep", "absent") == []


@pytest.mark.parametrize("origin", ["checkpoints/large/chk-1-1-0", "savepoint"])
def test_large_lists_and_maps_come_whole(origin):
    saved = Savepoint(FIXTURES / "format_3_large" / origin)
    large = [each for each in saved.entries() if each.kind in ("list", "map")]
    assert [len(each.value) for each in large] == [300] * 3
    for entry in large:
        assert entry in saved.lookup(entry.operator, entry.key)
        [state] = [each for each in saved.states(entry.operator) if each.name == entry.state]
        assert state.entries == 1
        assert state.size > 3000


@on("filesystem", "rocksdb")
def test_a_lookup_reads_little_of_a_remote_checkpoint(tmp_path, far):
    rng = random.Random(0)
    values = {key: rng.randbytes(2000) for key in range(4000)}
    with keeping(values.items(), tmp_path, tmp_path):
        pass
    saved = Savepoint(f"far://{tmp_path}/keeping")
    for key in 0, 1234, 3999:
        far.clear()
        assert [entry.value for entry in saved.lookup("keep", key)] == [values[key]]
        assert 0 < sum(far) < saved.size / 5
    assert {entry.key: entry.value for entry in saved.entries("keep")} == values


def test_checkpoints_are_listed_only_if_the_log_names_them(tmp_path):
    shutil.copytree(FIXTURES / "format_3", tmp_path, dirs_exist_ok=True)
    job = tmp_path / "checkpoints/upgrade"
    shutil.copytree(job / "chk-2-1-0", job / "chk-3-1-0")
    paths = [each.path for each in list_savepoints(tmp_path)]
    assert paths == [f"{tmp_path}/savepoint", f"{job}/chk-2-1-0"]
    assert Savepoint(job).path == f"{job}/chk-2-1-0"


@pytest.mark.parametrize("scheme", ["", "far://"])
def test_damage_is_reported_by_file(tmp_path, far, scheme):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    saved = Savepoint(f"{scheme}{tmp_path}")
    assert saved.verify() == []
    tables = sorted(tmp_path.glob("shared/*.sst"))
    for table in tables:
        table.write_bytes(b"rot" + table.read_bytes()[3:])
    (tmp_path / "chk-2-1-0/task-0-0").unlink()
    problems = saved.verify()
    assert len(problems) == len(tables) + 1
    assert f"{scheme}{tmp_path}/chk-2-1-0/task-0-0 is missing" in problems
    with pytest.raises(RestoreError, match=r"shared/.*\.sst cannot be read"):
        saved.lookup("states", "lock")


def test_both_formats_export_the_same_rows(tmp_path):
    saved = Savepoint(FILES)
    count = saved.export(tmp_path / "all.jsonl")
    lines = [*map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())]
    assert saved.export(tmp_path / "all.parquet") == count == len(lines) > 300
    rows = read_table(tmp_path / "all.parquet").to_pylist()
    for row in rows:
        row.update({name: json.loads(row[name] or "null") for name in ("key", "window", "value")})
    assert rows == lines
    assert next(filter(None, (row["window"] for row in rows))).keys() == {
        "__class__",
        "start",
        "end",
    }


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda s, p: Savepoint(p / "no"), RestoreError, "does not exist"),
        (lambda s, p: Savepoint(p), RestoreError, "holds no complete checkpoint"),
        (lambda s, p: Savepoint(BLOCKS.parent), RestoreError, "holds some. Name one"),
        (lambda s, p: s.lookup("no", 1), InvalidJobError, r"'KeyedProcess' \(uid:states\)"),
        (lambda s, p: s.lookup("KeyedProcess", 1), InvalidJobError, "fits several operators"),
        (lambda s, p: s.lookup("states", [1]), BadRecordError, "cannot be a key"),
        (lambda s, p: s.entries("states", "no"), InvalidJobError, "The states are: 'aggregating'"),
        (lambda s, p: s.export(p / "a.csv"), InvalidJobError, "must end in .jsonl or .parquet"),
        (lambda s, p: [s.export(p / "a.jsonl") for _ in "ab"], InvalidJobError, "exists already"),
    ],
)
def test_misuse_is_named(tmp_path, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(Savepoint(BLOCKS), tmp_path)

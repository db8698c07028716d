"""What an earlier release wrote opens, whole. See write_fixture.py for what a fixture holds."""

import json
import pickle
import pickletools
import shutil
from functools import partial
from pathlib import Path

import pytest

from support.processes import shell  # noqa: F401

HERE = Path(__file__).parent
FORMATS = sorted(path.name for path in HERE.glob("format_?"))


RESUMING, STARTING = "resuming 'upgrade' from checkpoint", "starting 'upgrade' from"
ROCKSDB = "-Dstate.backend.type=rocksdb"
thorough = partial(pytest.param, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("fixture", "options", "parallelism", "announcement"),
    [
        ("format_3", [], 1, RESUMING),
        ("format_3", [ROCKSDB], 1, RESUMING),
        ("format_3", ["--from", "savepoint"], 3, STARTING),
        thorough("format_3", [ROCKSDB], 2, RESUMING),
        thorough("format_3", [ROCKSDB], 3, RESUMING),
        thorough("format_3", [], 2, RESUMING),
        thorough("format_3", [ROCKSDB, "--from", "savepoint"], 1, STARTING),
    ],
)
def test_a_restore_gives_the_output_of_an_unbroken_run(
    shell,  # noqa: F811
    tmp_path,
    fixture,
    options,
    parallelism,
    announcement,
):
    shutil.copytree(HERE / fixture, tmp_path, dirs_exist_ok=True)
    job = shell.headrace(
        "run", f"-Dparallelism.default={parallelism}", *options, HERE / "job/job.py"
    )
    assert announcement in job.ends().err
    published = b"".join(path.read_bytes() for path in tmp_path.glob("out/part-*"))
    assert sorted(published.splitlines()) == (tmp_path / "expected.txt").read_bytes().splitlines()


@pytest.mark.parametrize(
    ("origin", "backend"),
    [
        ("checkpoints/large/chk-1-1-0", "rocksdb"),
        ("savepoint", "hashmap"),
        thorough("checkpoints/large/chk-1-1-0", "hashmap"),
        thorough("savepoint", "rocksdb"),
    ],
)
def test_large_lists_maps_and_joins_open(shell, origin, backend):  # noqa: F811
    options = "--from", HERE / "format_3_large" / origin, f"-Dstate.backend.type={backend}"
    lines = shell.headrace("run", *options, HERE / "job/large.py").ends().out.splitlines()
    assert sorted(lines) == sorted(["list 300", "map 300", *(f"joined {n}" for n in range(300))])


def snapshots(fixture):
    """Each `_metadata`, with its folder."""
    paths = sorted((HERE / fixture).rglob("_metadata"))
    assert len(paths) == 2
    return [(json.loads(path.read_bytes())["content"], path.parent) for path in paths]


def subtasks(metadata):
    return [part for operator in metadata["operators"].values() for part in operator["subtasks"]]


def test_the_first_fixture_holds_every_kind_of_state():
    kinds = "value", "list", "map", "reducing", "aggregating"
    for metadata, _ in snapshots("format_3"):
        keyed = {(n, *d) for part in subtasks(metadata) for n, d in part["keyed_states"].items()}
        assert keyed >= {(kind, kind, False, ttl) for kind in kinds for ttl in (False, True)}
        names = {name for name, *_ in keyed}
        names.update(name for part in subtasks(metadata) for name in part["operator_states"])
        page = (HERE.parents[1] / "docs/checkpoint-format.md").read_text()
        ours = {name.removeprefix("headrace.") for name in names if name.startswith("headrace.")}
        assert len(ours) == 11
        assert [name for name in ours if f"`{name}`" not in page] == []
        assert names >= {"held", "rules"}


def texts_in(pickled):
    """The strings of a pickle, which include its module names, and of the pickles inside it."""
    for _, argument, _ in pickletools.genops(pickled):
        if isinstance(argument, str):
            yield argument
        elif isinstance(argument, bytes) and argument.startswith(pickle.PROTO):
            yield from texts_in(argument)


@pytest.mark.parametrize("fixture", FORMATS)
def test_pickles_name_public_modules_only_and_hold_no_bytecode(fixture):
    """Read as docs/checkpoint-format.md describes it."""
    texts = set()
    for metadata, folder in snapshots(fixture):
        for part in filter(lambda part: part["file"], subtasks(metadata)):
            data, (start, length, _) = (folder / part["file"]).read_bytes(), part["index"]
            for _, offset, size, _ in json.loads(data[start : start + length]):
                texts.update(texts_in(data[offset : offset + size]))
    assert texts >= {"headrace.common.types", "headrace.datastream.window", "__main__:Place"}
    assert [
        text for text in texts if "._" in text or text.startswith(("marshal", "cloudpickle"))
    ] == []

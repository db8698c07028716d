"""What the engine relies on, on every file system."""

import io
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from headrace._engine.storage.base import Entry
from headrace._engine.storage.uris import storage_for


@pytest.fixture
def storage(folder):
    return storage_for(folder)


def put(path, data=b"x"):
    storage_for(path).write_durably(path, io.BytesIO(data), len(data))


def names(folder):
    return [entry.name for entry in storage_for(folder).list(folder)]


@pytest.mark.parametrize("size", [0, 1, 17 << 20])
def test_a_file_reads_back_whole_and_from_any_place(storage, folder, size):
    rng, path = random.Random(size), f"{folder}/new/folders/file"
    data = rng.randbytes(size)
    put(path, data)
    assert storage.stat(path) == Entry("file", False, size)
    assert storage.read_bytes(path) == data
    with storage.open(path) as file:
        assert file.seek(0, os.SEEK_END) == size
        for _ in range(10):
            start, length = rng.randint(0, size + 5), rng.randint(0, 300_000)
            file.seek(start)
            assert file.read(length) == data[start : start + length]
        file.seek(0)
        assert file.read() == data
        assert file.tell() == size


def test_lines_are_read_up_to_a_limit(storage, folder):
    put(f"{folder}/lines", b"short\n" + b"long" * 100_000 + b"\nlast")
    with storage.open(f"{folder}/lines") as file:
        assert file.readline(100) == b"short\n"
        assert file.readline(6) == b"longlo"
        assert len(file.readline()) == 400_001 - 6
        assert list(file) == [b"last"]


def test_a_synced_file_can_be_read_before_it_is_closed(storage, folder):
    file = storage.create(f"{folder}/open")
    file.write(b"one ")
    file.write(b"two")
    file.sync()
    assert storage.stat(f"{folder}/open").size == 7
    assert storage.read_bytes(f"{folder}/open") == b"one two"
    file.close()


@pytest.mark.parametrize("kind", ["tmp_path", pytest.param("hdfs", marks=pytest.mark.hdfs)])
def test_what_was_synced_of_an_unended_file_can_be_recovered(request, kind):
    path = f"{request.getfixturevalue(kind)}/growing"
    storage = storage_for(path)
    file = storage.create(path)
    for data in (b"one ", b"two"):
        file.write(data)
        file.sync_so_far()
    storage.recover(path, f"{path}-that-is-gone")
    assert storage.read_bytes(path) == b"one two"
    with suppress(OSError):
        file.close()


def test_a_new_file_replaces_an_old_one(storage, folder):
    put(f"{folder}/file", b"the old one")
    put(f"{folder}/file", b"new")
    assert storage.read_bytes(f"{folder}/file") == b"new"


def test_what_is_missing(storage, folder):
    put(f"{folder}/file")
    for path in (f"{folder}/fil", f"{folder}/no/such", f"{folder}/file/under"):
        assert storage.stat(path) is None
        storage.delete(path)
    assert storage.list(f"{folder}/no") == []
    for read in (storage.open, storage.read_bytes):
        with pytest.raises(FileNotFoundError, match=f"{folder}/fil"):
            read(f"{folder}/fil")
    with pytest.raises(FileNotFoundError):
        storage.rename(f"{folder}/fil", f"{folder}/other")
    assert names(folder) == ["file"]


def test_a_listing_has_files_and_folders_by_name(storage, folder):
    for name in ("b/deep/file", "a", ".hidden", "b.txt"):
        put(f"{folder}/{name}", b"123")
    listed = storage.list(folder)
    assert [(each.name, each.is_folder) for each in listed] == [
        (".hidden", False),
        ("a", False),
        ("b", True),
        ("b.txt", False),
    ]
    assert listed[1].size == 3
    assert storage.stat(f"{folder}/b").is_folder


@pytest.mark.parametrize("name", ["a b+c", "100%25", "ü€🌊", "x=1&y?#", "[a]*<'>"])
def test_a_name_is_taken_as_it_is(storage, folder, name):
    put(f"{folder}/{name}/{name}", b"data")
    assert names(folder) == names(f"{folder}/{name}") == [name]
    assert storage.read_bytes(f"{folder}/{name}/{name}") == b"data"
    storage.delete(f"{folder}/{name}")
    assert names(folder) == []


def test_deleting_a_tree_spares_names_that_begin_alike(storage, folder):
    for name in ("chk-1/a", "chk-1/b/c", "chk-10/a", "chk-1.txt"):
        put(f"{folder}/{name}")
    storage.delete(f"{folder}/chk-1")
    assert names(folder) == ["chk-1.txt", "chk-10"]


def test_a_rename_replaces_its_target(storage, folder):
    put(f"{folder}/source", b"new")
    put(f"{folder}/target", b"old")
    storage.rename(f"{folder}/source", f"{folder}/target")
    assert names(folder) == ["target"]
    assert storage.read_bytes(f"{folder}/target") == b"new"


@pytest.mark.parametrize("contents", [[b"0", b"1", b"2", b"3"], [b"same"] * 4], ids=["own", "same"])
def test_of_rivals_for_a_path_exactly_one_publishes(storage, folder, contents):
    paths = [f"{folder}/log/{number}" for number in range(4)]
    with ThreadPoolExecutor(4) as rivals:
        for path in paths:
            won = list(rivals.map(storage.publish_if_absent, [path] * 4, contents))
            assert won.count(True) == 1
            assert storage.read_bytes(path) == contents[won.index(True)]
    assert names(f"{folder}/log") == list("0123")


def test_a_lock_has_one_holder_at_a_time(storage, folder):
    path = f"{folder}/job/lock"
    release = storage.try_lock(path, "the first")
    assert storage.try_lock(path, "the second") is None
    assert storage.lock_holder(path) == "the first"
    release()
    storage.try_lock(path, "the second")()


def test_trying_out_a_folder_leaves_nothing(storage, folder):
    storage.check_writable(folder)
    assert names(folder) == []

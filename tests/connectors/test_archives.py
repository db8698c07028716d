"""Compressed input that is empty, or has several members."""

import bz2
import gzip
import lzma
from importlib import import_module

import pytest

from headrace._engine.core.formats import ZSTD_MODULE
from headrace.errors import JobExecutionError
from support.interrupted import file_source, read
from support.jobs import collect, new_env

LIBRARIES = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": import_module(ZSTD_MODULE)}


def lines_of(path):
    return collect(read(new_env(), file_source(path).build()))


@pytest.mark.parametrize("suffix", LIBRARIES)
def test_an_empty_archive_holds_nothing_and_every_member_is_read(tmp_path, suffix):
    compress = LIBRARIES[suffix].compress
    (tmp_path / f"empty.{suffix}").touch()
    padding = b"" if suffix == "zst" else bytes(8)
    members = compress(b"a\nb"), compress(b""), compress(b"c\n")
    (tmp_path / f"several.{suffix}").write_bytes(b"".join(each + padding for each in members))
    assert lines_of(tmp_path) == ["a", "bc"]


@pytest.mark.parametrize("suffix", LIBRARIES)
def test_a_damaged_later_member_is_not_taken_for_the_end(tmp_path, suffix):
    member = LIBRARIES[suffix].compress(b"a\n")
    (tmp_path / f"a.{suffix}").write_bytes(member + b"?" + member[1:])
    with pytest.raises(JobExecutionError, match=f"a.{suffix} cannot be unpacked"):
        lines_of(tmp_path)


@pytest.mark.parametrize("suffix", LIBRARIES)
def test_reading_goes_on_from_any_position_in_an_archive(tmp_path, suffix):
    lines = [str(number) for number in range(3000)]
    members = ("".join(f"{line}\n" for line in part) for part in (lines[:999], lines[999:]))
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"".join(LIBRARIES[suffix].compress(each.encode()) for each in members))
    source, done = file_source(path).build(), 0
    for records, position in source.read(str(path), None):
        done += len(records)
        rest = source.read(str(path), position)
        assert [line for block, _ in rest for line in block] == lines[done:]
    assert done == len(lines)

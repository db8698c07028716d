"""Hadoop's umask, and the permissions of what a job makes on HDFS."""

import pytest

from headrace._engine.storage.hdfs_umask import configured_umask
from headrace.errors import InvalidJobError
from support.number_files import write_numbers

KEY = "fs.permissions.umask-mode"


def site(value, more=""):
    return (
        f"<configuration><property><name>{KEY}</name><value>{value}</value>{more}</property>"
        "</configuration>"
    )


@pytest.mark.parametrize(
    ("text", "umask"),
    [("077", 0o77), (" 0027\n", 0o27), ("u=rwx,g=rx,o=", 0o27), ("u=rwx", 0o77), ("a+rx", 0o222)],
)
def test_a_umask_is_octal_or_names_the_permissions_to_keep(text, umask):
    assert configured_umask(None, {KEY: text}) == umask


@pytest.mark.parametrize("text", ["63", "088", "${umask}"])
def test_any_other_umask_is_refused(text):
    with pytest.raises(InvalidJobError, match=f"{KEY} must be three octal digits"):
        configured_umask(None, {KEY: text})


def test_a_later_setting_wins_unless_an_earlier_one_is_final(tmp_path):
    assert configured_umask(str(tmp_path), {}) == 0o22
    (tmp_path / "more.xml").write_text(site("007"))
    (tmp_path / "core-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        '<xi:include href="more.xml"/><xi:include href="absent.xml"/></configuration>'
    )
    assert configured_umask(str(tmp_path), {}) == 0o7
    (tmp_path / "hdfs-site.xml").write_text(site("027"))
    assert configured_umask(str(tmp_path), {}) == 0o27
    assert configured_umask(str(tmp_path), {KEY: "002"}) == 0o2
    (tmp_path / "core-site.xml").write_text(site("077", "<final>true</final>"))
    assert configured_umask(str(tmp_path), {}) == 0o77


@pytest.mark.hdfs
@pytest.mark.parametrize(
    ("umask", "of_folders", "of_files"),
    [(None, 0o755, 0o644), ("077", 0o700, 0o600), ("002", 0o775, 0o664)],
)
def test_what_a_job_makes_below_a_shared_folder_follows_the_umask(
    hdfs, hdfs_server, tmp_path, umask, of_folders, of_files
):
    from hdfs_native import Client

    client, shared = Client(hdfs_server.root), hdfs.removeprefix(hdfs_server.root)
    client.mkdirs(shared, create_parent=True)
    client.set_permission(shared, 0o1777)
    if umask:
        (tmp_path / "core-site.xml").write_text(site(umask))
    settings = {"env.hadoop.conf.dir": tmp_path, "execution.checkpointing.dir": f"{hdfs}/a/saved"}
    write_numbers(f"{hdfs}/b/c/out", settings, parallelism=2)
    made = {(each.isdir, each.permission) for each in client.list_status(shared, recursive=True)}
    assert made == {(True, of_folders), (False, of_files)}

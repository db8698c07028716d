"""What is particular to HDFS: its configuration, and its errors."""

import io
import socket

import pytest

from headrace._engine.storage.uris import storage_for
from headrace.errors import InvalidJobError, JobExecutionError
from support.number_files import read_numbers, write_numbers

pytestmark = pytest.mark.hdfs


@pytest.mark.parametrize("told_by", ["HADOOP_CONF_DIR", "env.hadoop.conf.dir", "flink.hadoop"])
def test_the_default_file_system_comes_from_hadoops_configuration(
    hdfs, hdfs_server, monkeypatch, tmp_path, told_by
):
    folder = hdfs.replace(hdfs_server.root, "hdfs://")
    settings = {"execution.checkpointing.dir": f"{folder}/checkpoints"}
    if told_by != "HADOOP_CONF_DIR":
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    if told_by == "env.hadoop.conf.dir":
        settings[told_by] = hdfs_server.configuration
    if told_by == "flink.hadoop":
        settings["flink.hadoop.fs.defaultFS"] = hdfs_server.root
    write_numbers(f"{folder}/out", settings, parallelism=2)
    assert read_numbers(f"{hdfs}/out") == list(range(100))
    assert storage_for(hdfs).list(f"{hdfs}/checkpoints/numbers/log")


@pytest.mark.parametrize("is_silent", [False, True], ids=["refusing", "silent"])
def test_a_name_service_passes_over_a_namenode_that_is_down(hdfs, hdfs_server, is_silent):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        if is_silent:
            down.listen()
        hadoop = {
            "ipc.client.rpc-timeout.ms": 15_000,
            "dfs.ha.namenodes.pair": "one,two",
            "dfs.namenode.rpc-address.pair.one": "{}:{}".format(*down.getsockname()),
            "dfs.namenode.rpc-address.pair.two": hdfs_server.root.removeprefix("hdfs://"),
        }
        settings = {f"flink.hadoop.{key}": value for key, value in hadoop.items()}
        write_numbers(hdfs.replace(hdfs_server.root, "hdfs://pair"), settings)
    assert read_numbers(hdfs) == list(range(100))


def test_the_namenodes_refusal_is_one_line_with_no_java_stack(hdfs):
    storage_for(hdfs).write_durably(f"{hdfs}/file", io.BytesIO(), 0)
    for output, cause in [("file/out", "is not a directory"), ("a:b", "Invalid path name")]:
        with pytest.raises(
            InvalidJobError, match=f"{output} cannot be written: .*{cause}"
        ) as caught:
            write_numbers(f"{hdfs}/{output}")
        assert "at org.apache" not in str(caught.value)


def test_an_input_that_is_still_open_is_not_read_short(hdfs):
    file = storage_for(hdfs).create(f"{hdfs}/open")
    file.write(b"1\n")
    file.sync_so_far()
    with pytest.raises(JobExecutionError, match="its writer has not closed it"):
        read_numbers(hdfs)
    file.close()
    assert read_numbers(hdfs) == [1]


def test_an_open_input_whose_size_does_not_show_its_last_block_is_refused_too(hdfs):
    storage = storage_for(hdfs)
    file = storage.create(f"{hdfs}/open")
    file.write(b"1\n" * 2**20)
    assert storage.stat(f"{hdfs}/open").size == 0
    with pytest.raises(JobExecutionError, match="its writer has not closed it"):
        read_numbers(hdfs)
    file.close()


def test_a_file_stays_whole_when_closing_it_is_hurried(hdfs):
    storage = storage_for(hdfs)
    for size in [1, 4 << 20, (4 << 20) + 1]:  # around the cluster's block size
        storage.write_durably(f"{hdfs}/{size}", io.BytesIO(b"x" * size), size)
        assert storage.read_bytes(f"{hdfs}/{size}") == b"x" * size

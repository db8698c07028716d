"""A watched folder on file systems that have no inodes."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from headrace._engine.storage.s3 import S3Storage
from headrace._engine.storage.uris import storage_for
from support.watched import Watched


def put(path, text):
    storage_for(path).write_durably(path, io.BytesIO(text.encode()), len(text))


def test_renames_new_versions_and_deletions_give_each_line_once(remote):
    storage, log = storage_for(remote), f"{remote}/app.log"
    put(log, "one\n")
    watched = Watched(remote)
    assert watched.settle() == ["one"]

    put(log, "one\ntwo\n")
    assert watched.step() == ["two"]

    storage.rename(log, f"{remote}/old")
    put(log, "new\n")
    watched.restore()
    assert watched.step() == ["new"]

    put(log, "NEW\n")
    assert watched.step() == ["NEW"]

    put(f"{remote}/b.tmp", "renamed\n")
    put(f"{remote}/c", "deleted\n")
    watched.list()
    storage.rename(f"{remote}/b.tmp", f"{remote}/b")
    storage.delete(f"{remote}/c")
    assert watched.read() == []
    assert watched.settle() == ["renamed"]
    assert len(watched.positions) == 3


@pytest.mark.s3
def test_an_object_is_whole_and_may_be_moved_in_two_steps(s3):
    put(f"{s3}/a", "no line end")
    watched = Watched(s3)
    assert watched.step() == ["no line end"]
    put(f"{s3}/b", "no line end")
    assert watched.step() == []
    storage_for(s3).delete(f"{s3}/a")
    assert watched.settle() == []


@pytest.mark.hdfs
def test_a_file_that_is_open_on_hdfs_is_read_once_it_is_closed(hdfs):
    file = storage_for(hdfs).create(f"{hdfs}/a")
    file.write(b"one\ntw")
    file.sync_so_far()
    put(f"{hdfs}/b", "other\n")
    watched = Watched(hdfs)
    assert watched.settle() == ["other"]
    file.write(b"o\n")
    file.sync()
    assert watched.settle() == ["one", "two"]


class EmptyPages(BaseHTTPRequestHandler):
    """Amazon answers so where many versions have been deleted. MinIO never does."""

    def do_HEAD(self):
        self.send_response(404)
        self.end_headers()

    def do_GET(self):
        page = "<IsTruncated>true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>"
        if "continuation-token=second" in self.path:
            page = "<Contents><Key>in/a</Key><Size>6</Size></Contents>"
        page = page.format("second" if "continuation-token=first" in self.path else "first")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{page}</ListBucketResult>".encode())

    def log_message(self, *_):
        pass


def test_a_listing_on_s3_may_start_with_empty_pages(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), EmptyPages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            storage = S3Storage(
                {
                    "s3.endpoint": f"http://127.0.0.1:{server.server_port}",
                    "s3.endpoint.region": "us-east-1",
                    "s3.access-key": "dummy",
                    "s3.secret-key": "dummy",
                }
            )
            assert storage.stat("s3://bucket/in").is_folder
            assert [entry.name for entry in storage.list("s3://bucket/in")] == ["a"]
        finally:
            server.shutdown()

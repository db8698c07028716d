"""What is particular to S3: keys, secrets and uploads."""

import base64
import io
import json
import logging
import random
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from headrace._engine.storage import keys
from headrace._engine.storage.local import LocalStorage
from headrace._engine.storage.uris import storage_for
from headrace.common import Duration
from headrace.errors import InvalidJobError, JobExecutionError
from servers.s3 import ACCESS_KEY, SECRET_KEY
from support.interrupted import file_source, read
from support.jobs import committed_lines, file_sink, new_env, wait_until
from support.number_files import read_numbers, write_numbers

pytestmark = pytest.mark.s3

ANONYMOUS = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"


def test_flinks_keys_reach_every_worker_and_no_checkpoint(s3, s3_server, monkeypatch, tmp_path):
    settings = {
        "s3.endpoint": s3_server.endpoint,
        "s3.access-key": ACCESS_KEY,
        "s3.secret-key": SECRET_KEY,
        "s3.path.style.access": True,
        "execution.checkpointing.dir": tmp_path,
    }
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://{}:{}".format(*refusing.getsockname()))
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a wrong one")
        write_numbers(s3.replace("s3:", "s3a:"), settings, parallelism=2)
        assert read_numbers(s3.replace("s3:", "s3p:"), settings) == list(range(100))

        env = new_env(settings)
        watched = file_source(s3).monitor_continuously(Duration.of_seconds(1)).build()
        read(env, watched).sink_to(file_sink(f"{s3}-copy"))
        env.execute_async().stop_with_savepoint(False, str(tmp_path / "saved")).result()
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(s3.encode() in data for data in files)
    assert not any(key.encode() in data for data in files for key in (ACCESS_KEY, SECRET_KEY))


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ("s3.secret-key", "SignatureDoesNotMatch"),
        ("s3.access-key", "InvalidAccessKeyId"),
        ("s3.session-token", "InvalidTokenId"),
    ],
)
def test_wrong_credentials_are_said_to_be_and_are_never_shown(s3, caplog, diagnostics, wrong, code):
    settings = {"s3.access-key": ACCESS_KEY, "s3.secret-key": SECRET_KEY, wrong: "not/to+be=shown"}
    with caplog.at_level(logging.DEBUG), pytest.raises(InvalidJobError, match=code) as caught:
        write_numbers(s3, settings)
    assert s3 in str(caught.value)
    assert "Sending http request" in caplog.text
    assert not any(value in f"{caught.value} {caplog.text}" for value in settings.values())


def test_an_anonymous_client_sends_no_credentials(s3):
    with pytest.raises(InvalidJobError, match="AccessDenied"):
        read_numbers(s3, {"s3.aws.credentials.provider": ANONYMOUS})


@pytest.mark.parametrize("use", [read_numbers, write_numbers])
def test_a_missing_bucket_is_named(s3, use):
    with pytest.raises(InvalidJobError, match=r"s3://missing/folder.*NoSuchBucket"):
        use("s3://missing/folder")


def test_a_prepared_upload_is_unseen_until_it_is_completed(s3):
    storage, data, tickets = storage_for(s3), bytes(range(256)) * (9 << 12), {}
    for name in ("kept", "deep/unwanted"):
        upload = storage.create_held(f"{s3}/{name}")
        upload.write(data)
        tickets[name] = upload.prepare()
        upload.close()
    assert storage.stat(s3) is None

    storage.abort_uploads(s3[:-1], lambda name: True)
    storage.abort_uploads(s3, lambda name: name == "unwanted")
    storage.complete_upload(f"{s3}/kept", tickets["kept"])
    assert storage.read_bytes(f"{s3}/kept") == data
    with pytest.raises(FileNotFoundError):
        storage.complete_upload(f"{s3}/deep/unwanted", tickets["deep/unwanted"])


def prepared(path, data=b"records", spare=None):
    upload = storage_for(path).create_held(path, spare and str(spare))
    upload.write(data)
    return upload.prepare()


def spares_in(checkpoints):
    return list(checkpoints.glob("*/staged/*/*"))


def uploads_in(folder):
    bucket, key = storage_for(folder)._locate(folder)
    return [found.rpartition("/")[2] for found, _ in bucket.uploads_under(f"{key}/")]


def break_upload(s3_server, upload_id, is_late=False):
    """Leave it as MinIO does when it or its client goes away in the middle of completing it."""
    name = base64.urlsafe_b64decode(upload_id + "==").decode().partition(".")[2]
    [description] = s3_server.folder.glob(f"data/.minio.sys/multipart/*/{name}/*/part.1.meta")
    description.unlink()
    if is_late:
        shutil.rmtree(description.parents[1])


@pytest.mark.parametrize("is_late", [False, True])
def test_a_spare_stands_in_for_an_upload_that_the_server_has_broken(
    s3, s3_server, diagnostics, is_late
):
    storage, data = storage_for(s3), bytes(range(256)) * (9 << 12)
    ticket = prepared(f"{s3}/file", data)
    with s3_server.stopped():
        break_upload(s3_server, next(iter(json.loads(ticket))), is_late)
    storage.complete_upload(f"{s3}/file", ticket)
    assert storage.read_bytes(f"{s3}/file") == data
    assert f"{s3}/file: the server had lost its upload" in diagnostics.text


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("is_on_the_server", [False, True])
def test_a_spare_file_outlasts_any_number_of_cuts(
    s3, s3_server, tmp_path, monkeypatch, is_late, is_on_the_server
):
    def cut(operation, *given, **named):
        if operation == "complete_multipart_upload":
            break_upload(s3_server, named["UploadId"])
        return call(operation, *given, **named)

    storage, data = storage_for(s3), bytes(range(256)) * (9 << 12)
    spare = f"{s3_server.new_folder() if is_on_the_server else tmp_path}/spare"
    ticket = prepared(path := f"{s3}/file", data, spare)
    assert storage.list(s3) == []
    with s3_server.stopped():
        break_upload(s3_server, next(iter(json.loads(ticket))), is_late)
    bucket, _ = storage._locate(s3)
    call, first = bucket.call, next(iter(json.loads(ticket)))
    with monkeypatch.context() as patch:
        patch.setattr(
            bucket, "call", lambda *a, **k: (call if k.get("UploadId") == first else cut)(*a, **k)
        )
        for _ in range(2):
            with pytest.raises(FileNotFoundError):
                storage.complete_upload(path, ticket)
    storage.complete_upload(path, ticket)
    assert storage.read_bytes(path) == data
    assert storage_for(spare).stat(spare) is None


def test_a_spare_file_does_not_publish_again_what_has_been_moved_away(s3, tmp_path):
    storage, ticket = storage_for(s3), prepared(f"{s3}/file", spare=tmp_path / "spare")
    storage.complete_upload(f"{s3}/file", ticket)
    storage.delete(f"{s3}/file")
    with pytest.raises(FileNotFoundError):
        storage.complete_upload(f"{s3}/file", ticket)
    assert storage.list(s3) == uploads_in(s3) == []


def test_output_is_missing_if_a_spare_upload_is_broken_too(s3, s3_server):
    ticket = prepared(f"{s3}/lost")
    for upload_id in json.loads(ticket):
        break_upload(s3_server, upload_id)
    with pytest.raises(FileNotFoundError, match="InvalidPart"):
        storage_for(s3).complete_upload(f"{s3}/lost", ticket)


def test_a_client_may_go_away_at_any_moment_of_a_commit(s3):
    storage, rng = storage_for(s3), random.Random(1)
    for number in range(40):
        ticket = prepared(path := f"{s3}/{number}")
        upload_id, [tag] = next(iter(json.loads(ticket).items()))
        bucket, key = storage._locate(path)
        names = {"Bucket": bucket.name, "Key": key, "UploadId": upload_id}
        url = urlsplit(bucket._client.generate_presigned_url("complete_multipart_upload", names))
        part = f"<Part><PartNumber>1</PartNumber><ETag>{tag}</ETag></Part>"
        with closing(HTTPConnection(url.netloc)) as connection:
            body = f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>"
            connection.request("POST", f"{url.path}?{url.query}", body.encode())
            time.sleep(rng.uniform(0, 0.003))
        with suppress(FileNotFoundError):
            storage.complete_upload(path, ticket)
        assert storage.read_bytes(path) == b"records"


def test_the_server_may_be_killed_at_any_moment_of_a_commit(s3, s3_server):
    keys.configure({"s3.attempts.maximum": "0"})
    storage = storage_for(s3)
    for _ in range(3):
        folder = s3_server.new_folder()
        tickets = {path: prepared(path) for path in (f"{folder}/{n}" for n in range(48))}
        with ThreadPoolExecutor(12) as pool:
            commits = [pool.submit(storage.complete_upload, *each) for each in tickets.items()]
            next(as_completed(commits))
            with s3_server.stopped():
                wait(commits)
        for path, ticket in tickets.items():
            with suppress(FileNotFoundError):
                storage.complete_upload(path, ticket)
            assert storage.read_bytes(path) == b"records"


@pytest.fixture
def no_aborts(s3):
    """A client that may do all else."""
    bucket, key = storage_for(s3)._locate(s3)
    rule = {"Principal": {"AWS": "*"}, "Resource": f"arn:aws:s3:::{bucket.name}/{key}/*"}
    rules = [
        rule | {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]},
        rule
        | {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": f"arn:aws:s3:::{bucket.name}"},
    ]
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    bucket._client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    keys.configure({"s3.aws.credentials.provider": ANONYMOUS})
    yield
    bucket._client.delete_bucket_policy(Bucket=bucket.name)


@pytest.mark.parametrize("may_abort", [True, False])
def test_a_spare_does_not_publish_again_what_has_been_moved_away(s3, request, may_abort):
    if not may_abort:
        request.getfixturevalue("no_aborts")
    storage, ticket = storage_for(s3), prepared(f"{s3}/file")
    storage.complete_upload(f"{s3}/file", ticket)
    storage.delete(f"{s3}/file")
    with pytest.raises(FileNotFoundError):
        storage.complete_upload(f"{s3}/file", ticket)
    assert storage.list(s3) == []


def test_a_client_that_may_not_abort_uses_the_spare_of_what_was_never_completed(
    s3, s3_server, no_aborts
):
    ticket = prepared(f"{s3}/file")
    break_upload(s3_server, next(iter(json.loads(ticket))))
    storage_for(s3).complete_upload(f"{s3}/file", ticket)
    assert storage_for(s3).read_bytes(f"{s3}/file") == b"records"


def test_a_commit_that_is_repeated_does_not_publish_the_spare_too(s3):
    storage, ticket = storage_for(s3), prepared(f"{s3}/file")
    storage.complete_upload(f"{s3}/file", json.dumps(dict([*json.loads(ticket).items()][:1])))
    with pytest.raises(FileNotFoundError):
        storage.complete_upload(f"{s3}/file", ticket)
    assert uploads_in(s3) == ["file"]


def test_amazon_is_sent_no_spare(s3):
    def rename(parsed, **_):
        parsed["ResponseMetadata"]["HTTPHeaders"]["server"] = "AmazonS3"

    storage_for(s3)._locate(s3)[0]._client.meta.events.register("after-call.s3", rename)
    ticket = prepared(f"{s3}/file")
    assert uploads_in(s3) == ["file"]
    storage_for(s3).complete_upload(f"{s3}/file", ticket)
    assert storage_for(s3).read_bytes(f"{s3}/file") == b"records"


@pytest.mark.parametrize("create", ["create", "create_held"])
def test_a_file_that_is_closed_unsynced_leaves_nothing(s3, create):
    file = getattr(storage_for(s3), create)(f"{s3}/file")
    file.write(bytes(9 << 20))
    file.close()
    assert storage_for(s3).list(s3) == uploads_in(s3) == []


def test_an_object_that_is_replaced_is_not_read_half_old_and_half_new(s3):
    storage, path, size = storage_for(s3), f"{s3}/file", 1 << 20
    storage.write_durably(path, io.BytesIO(b"a" * size), size)
    with storage.open(path) as file:
        file.read(1)
        storage.write_durably(path, io.BytesIO(b"b" * size), size)
        with pytest.raises(OSError, match="replaced while being read"):
            file.read()


def test_a_publication_that_the_client_repeats_is_still_its_own(s3, monkeypatch):
    storage = storage_for(s3)
    bucket, _ = storage._locate(s3)
    call = bucket.call

    def twice(*arguments, **named):
        call(*arguments, **named)
        return call(*arguments, **named)

    monkeypatch.setattr(bucket, "call", twice)
    assert storage.publish_if_absent(f"{s3}/entry", b"ours")


@pytest.mark.parametrize("has_spare", [True, False])
def test_an_expired_upload_is_made_again_from_its_spare_or_else_named(
    s3, tmp_path, monkeypatch, has_spare
):
    def refuse(self, path, ticket):
        raise ConnectionError("just before the commit")

    settings = {"execution.checkpointing.dir": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(JobExecutionError, match="just before"):
        patch.setattr(type(storage_for(s3)), "complete_upload", refuse)
        write_numbers(s3, settings)
    storage_for(s3).abort_uploads(s3, lambda name: True)
    [spare] = spares_in(tmp_path)
    if has_spare:
        write_numbers(s3, settings)
        assert read_numbers(s3) == list(range(100))
        assert spares_in(tmp_path) == []
        return
    spare.unlink()

    with pytest.raises(JobExecutionError, match=r"is missing.* nor its upload") as caught:
        write_numbers(s3, settings)
    target = re.search(r"create an empty file named (\S+)", str(caught.value))[1]
    storage_for(s3).write_durably(target, io.BytesIO(), 0)
    write_numbers(s3, settings)
    assert read_numbers(s3) == []


def test_a_resume_aborts_the_uploads_that_no_checkpoint_names(s3, tmp_path, monkeypatch):
    def refuse_once_prepared(self, path, data):
        if uploads_in(s3):
            raise OSError("just after the upload")
        return publish(self, path, data)

    publish, settings = LocalStorage.publish_if_absent, {"execution.checkpointing.dir": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(JobExecutionError, match="just after"):
        patch.setattr(LocalStorage, "publish_if_absent", refuse_once_prepared)
        write_numbers(s3, settings)
    assert len(uploads_in(s3)) == len(spares_in(tmp_path)) == 1
    write_numbers(s3, settings)
    assert uploads_in(s3) == spares_in(tmp_path) == []
    assert read_numbers(s3) == list(range(100))


def test_a_watched_folder_may_be_empty_though_it_then_does_not_exist(s3, tmp_path):
    env = new_env({"execution.checkpointing.interval": "50 ms"})
    watched = file_source(s3).monitor_continuously(Duration.of_millis(50)).build()
    read(env, watched).sink_to(file_sink(tmp_path))
    client = env.execute_async()
    try:
        write_numbers(s3)
        wait_until(lambda: len(committed_lines(tmp_path)) == 100)
    finally:
        client.cancel().result()


def test_a_job_that_watches_a_folder_outlasts_an_outage(s3, s3_server, tmp_path, diagnostics):
    write_numbers(s3)
    env = new_env(
        {
            "execution.checkpointing.interval": "50 ms",
            "restart-strategy.exponential-delay.initial-backoff": "50 ms",
            "s3.attempts.maximum": 0,
        }
    )
    watched = file_source(s3).monitor_continuously(Duration.of_millis(50)).build()
    read(env, watched).sink_to(file_sink(tmp_path))
    client = env.execute_async()
    result = client.get_job_execution_result()
    try:
        wait_until(lambda: len(committed_lines(tmp_path)) == 100)
        with s3_server.stopped():
            wait_until(lambda: diagnostics.text.count("restarting in") > 1 or result.done())
        assert not result.done(), diagnostics.text
        write_numbers(s3)
        wait_until(lambda: len(committed_lines(tmp_path)) >= 200)
    finally:
        client.cancel().result()
    assert sorted(map(int, committed_lines(tmp_path))) == sorted([*range(100)] * 2)

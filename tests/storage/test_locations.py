"""Spellings of paths and keys, with no server."""

import sys

import pytest

from headrace._engine.storage import keys
from headrace._engine.storage.s3_keys import S3Keys
from headrace._engine.storage.uris import absolute
from headrace.errors import InvalidJobError, UnsupportedError
from support.jobs import committed_lines, file_sink, new_env, wait_until


@pytest.fixture(autouse=True)
def no_keys():
    keys.configure({})
    yield
    keys.configure({})


def start(output, settings=None):
    env = new_env(settings)
    env.from_collection(["a"]).sink_to(file_sink(output))
    env.execute()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("s3a://bucket/a/", "s3://bucket/a"),
        ("S3P://bucket//a/./b", "s3://bucket/a/b"),
        ("s3://bucket/", "s3://bucket"),
        ("s3://bucket/at=1:30/me@home", "s3://bucket/at=1:30/me@home"),
        ("hdfs://node:8020/a//b/", "hdfs://node:8020/a/b"),
        ("hdfs:///a", "hdfs:///a"),
        ("hdfs:/a", "hdfs:///a"),
        ("hdfs:///", "hdfs://"),
    ],
)
def test_a_location_has_one_spelling(written, meant):
    assert absolute(written) == absolute(meant) == meant


@pytest.mark.parametrize(
    ("output", "error", "message"),
    [
        ("gs://bucket/out", UnsupportedError, "gs:// is not supported.*hdfs:// or s3://"),
        ("s3:///out", InvalidJobError, "names no bucket"),
        ("s3a://id:top/secret@bucket/out", InvalidJobError, r"^s3://\*\*\*@bucket/out: cred"),
        ("hdfs:///out", InvalidJobError, "hdfs:///out.* no HDFS cluster.*fs.defaultFS"),
    ],
)
def test_a_path_that_leads_nowhere_is_refused(monkeypatch, tmp_path, output, error, message):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with pytest.raises(error, match=message):
        start(output)


@pytest.mark.parametrize(("module", "extra"), [("botocore", "s3"), ("hdfs_native", "hdfs")])
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InvalidJobError, match=rf'pip install "\.\[{extra}\]"'):
        start(f"{extra}:///out")


def test_the_spellings_of_flink_hadoop_and_presto_agree():
    given = {
        "s3.access-key": "id",
        "fs.s3a.secret.key": " secret ",
        "presto.s3.endpoint": "store.example:9000",
        "s3.ssl.enabled": "false",
        "s3.path-style-access": "true",
        "s3.socket-timeout": "1 min",
        "s3.attempts.maximum": "7",
        "s3.region": "eu-west-1",
        "s3.bucket.ours.endpoint.region": "eu-north-1",
        "s3.bucket.theirs.access.key": "another id",
        "s3.entropy.key": "_entropy_",
        "s3.connection.maximum": "100",
    }
    arguments = S3Keys(given, "ours").client_arguments()
    config = arguments.pop("config")
    assert arguments == {
        "aws_access_key_id": "id",
        "aws_secret_access_key": "secret",
        "aws_session_token": None,
        "endpoint_url": "http://store.example:9000",
        "region_name": "eu-north-1",
        "use_ssl": False,
    }
    assert config.s3 == {"addressing_style": "path"}
    assert (config.read_timeout, config.retries["total_max_attempts"]) == (60, 8)


def test_encryption_and_access_lists_go_with_each_new_object():
    given = {
        "s3.server-side-encryption-algorithm": "SSE-KMS",
        "s3.encryption.key": "alias/ours",
        "s3.acl.default": "BucketOwnerFullControl",
    }
    assert S3Keys(given, "bucket").write_arguments() == {
        "ServerSideEncryption": "aws:kms",
        "SSEKMSKeyId": "alias/ours",
        "ACL": "bucket-owner-full-control",
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"s3.secret-key": "hush"}, "must be set together"),
        ({"s3.secret-key": "hush", "s3.secret.key": "hush2"}, "are one setting"),
        ({"s3.secrte-key": "hush"}, "s3.secrte-key is not supported. Did you mean s3.secret-key"),
        ({"s3.endpoint": "http://id:hush@store.example"}, "must not hold credentials"),
        ({"s3.assumed.role.arn": "hush"}, "s3.assumed.role.arn is not supported"),
        ({"s3.encryption.algorithm": "SSE-C", "s3.encryption.key": "hush"}, "one of AES256"),
        ({"s3.aws.credentials.provider": "com.example.Vault"}, "Java class Vault"),
        ({"s3.connection.timeout": "soon"}, "s3.connection.timeout needs a duration"),
    ],
)
def test_a_wrong_key_is_named_and_no_secret_is(given, message):
    with pytest.raises((InvalidJobError, UnsupportedError), match=message) as caught:
        settings = S3Keys(given, "bucket")
        settings.client_arguments()
        settings.write_arguments()
    assert "hush" not in str(caught.value)


def test_jobs_that_run_side_by_side_in_a_process_must_agree_on_their_keys(tmp_path):
    env = new_env({"s3.secret-key": "one"})
    env.from_collection([1]).map(lambda _: wait_until((tmp_path / "go").exists))
    client = env.execute_async()
    try:
        with pytest.raises(InvalidJobError, match=r"another value of s3\.secret-key"):
            start(tmp_path / "out", {"s3.secret-key": "two"})
        start(tmp_path / "out", {"s3.secret-key": "one"})
        start(tmp_path / "out")
    finally:
        (tmp_path / "go").touch()
        client.get_job_execution_result().result()
    start(tmp_path / "out", {"s3.secret-key": "two"})
    assert len(committed_lines(tmp_path / "out")) == 3

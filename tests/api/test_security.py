"""Flink's security keys are honoured or refused, and no address shows its password."""

from pathlib import Path

import pytest

from headrace._engine.core.secrets import path_without_secrets, without_secrets
from headrace._engine.core.settings import Settings
from headrace._engine.transport.tls import Certificates
from headrace.errors import InvalidJobError
from support.jobs import new_env
from support.processes import shell  # noqa: F401

PEM = {"security.ssl.internal.certificate-file": "node.pem"}


def run(settings):
    env = new_env(settings)
    env.from_collection([1])
    env.execute()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("security.ssl.rest.enabled", "true"),
        ("security.ssl.rest.enabled", "yes"),
        ("security.ssl.enabled", "TRUE"),
        ("security.ssl.rest.authentication-enabled", "true"),
        ("security.ssl.rest.enable", "true"),
        ("security.kerberos.login.keytab", "/hush"),
        ("security.kerberos.login.principal", "hush"),
        ("security.kerberos.login.contexts", "KafkaClient"),
        ("security.kerberos.login.use-ticket-cache", "false"),
        ("security.kerberos.krb5-conf.path", "/hush"),
        ("security.keytab", "/hush"),
        ("security.module.factory.classes", "hush.Factory"),
        ("security.context.factory.classes", "hush.Factory"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused_by_name(key, value):
    with pytest.raises(InvalidJobError, match=key) as error:
        run({"rest.port": 0, key: value})
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"security.ssl.rest.enabled": "true", "security.ssl.rest.keystore": "rest.jks"},
        {"rest.port": 0, "security.ssl.enabled": "true", "security.ssl.rest.enabled": "false"},
        {"security.kerberos.login.use-ticket-cache": "true", "security.kerberos.login.keytab": ""},
        {"security.delegation.tokens.enabled": "false"},
    ],
)
def test_keys_that_leave_nothing_unprotected_let_the_job_run(settings, diagnostics):
    run(settings)
    assert "Unknown" not in diagnostics.text


def test_a_mistyped_key_is_refused_with_the_right_one():
    with pytest.raises(InvalidJobError, match=r"Did you mean security\.ssl\.internal\.enabled"):
        run({"security.ssl.internal.enabeld": "true"})


def certificates(keys):
    settings = Settings()
    settings.update(keys)
    return Certificates.of(settings)


def test_the_old_key_switches_internal_tls_on():
    old = {"security.ssl.enabled": "true"}
    assert certificates(old | PEM | {"security.ssl.protocol": "TLSv1.3"}).key == "node.pem"
    assert certificates(old | {"security.ssl.internal.enabled": "false"}) is None
    with pytest.raises(InvalidJobError, match="certificate-file"):
        certificates(old)


@pytest.mark.parametrize(
    "name",
    ["internal.cert.fingerprint", "internal.truststore", "keystore", "algorithms", "protocol"],
)
def test_internal_tls_is_not_done_otherwise_than_it_was_asked_for(name):
    with pytest.raises(InvalidJobError, match=f"security.ssl.{name} is not supported"):
        certificates({"security.ssl.internal.enabled": "true", f"security.ssl.{name}": "x", **PEM})


PASSWORDS = ["hush", *(f"hush{mark}hush" for mark in "@/?#:,;& \n%[="), "hush;key=hush"]
FORMS = [
    "s3://id:{}@bucket/key",
    "S3A://id:{}@bucket",
    " s3://id:{}@bucket",
    "hdfs://me:{}@namenode:8020/path",
    "hdfs://:{}@namenode/path",
    "s3://bucket/key?X-Amz-Signature={}",
    "https://host:1/path?user=me&password={}",
    "jdbc:postgresql://me:{}@host/db",
    "jdbc:sqlserver://host:1;user=me;PWD={}",
    "SASL_SSL://me:{}@broker:9092",
    "me:{}@head:6379",
]


@pytest.mark.parametrize("form", FORMS)
def test_no_spelling_of_a_password_is_shown(form):
    for password in PASSWORDS:
        assert "hush" not in without_secrets(form.format(password))


@pytest.mark.parametrize(
    "path",
    [
        "hdfs://me@namenode:8020/a@b",
        "hdfs://[::1]:8020/a:b@c",
        "s3://bucket/at=12:00/a@b/key=1",
        "/data/a:b@c;token=1",
        "file:///data/a?key=1",
    ],
)
def test_a_path_without_a_password_stays_as_it_is(path):
    assert path_without_secrets(path) == path


@pytest.mark.thorough
@pytest.mark.parametrize("spelling", [str, Path])
def test_explain_shows_no_password_of_the_checkpoint_folder(spelling, shell):  # noqa: F811
    (shell.folder / "job.py").write_text("""if True:
        from headrace.datastream import StreamExecutionEnvironment
        env = StreamExecutionEnvironment.get_execution_environment()
        env.from_collection([1]).print()
        env.execute()
    """)
    folder = spelling("hdfs://me:hush@127.0.0.1:1/checkpoints")
    option = f"-Dexecution.checkpointing.dir={folder}"
    shown = shell.headrace("explain", "-Dexecution.native-tier=off", option, "job.py").ends().out
    assert "hdfs://***@127.0.0.1:1/checkpoints" in shown and "hush" not in shown

"""Java's properties for SASL and TLS, access rules, and a broker that is not there."""

import uuid
from base64 import b64encode

import pytest

from headrace.datastream.connectors.kafka import DeliveryGuarantee, KafkaOffsetsInitializer
from headrace.errors import HeadraceError, InvalidJobError
from servers.certificates import STORE_PASSWORD, make_certificates
from servers.token_endpoint import CLIENT_ID, CLIENT_SECRET, token_endpoint
from servers.tools import free_port
from support.controls import note
from support.jobs import new_env, wait_until
from support.kafka_jobs import kafka_sink, read_all, source_builder, stream_of

pytestmark = pytest.mark.kafka

MODULES = {"PLAIN": "plain.PlainLoginModule", "SCRAM-SHA-512": "scram.ScramLoginModule"}


def login(mechanism, password=None):
    from servers.kafka import PASSWORD, USER

    quoted = (password or PASSWORD).replace('"', r"\"")
    module = f"org.apache.kafka.common.security.{MODULES[mechanism]}"
    return {
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": f'{module} required\n username="{USER}" password="{quoted}";',
    }


def store(kind, path, store_type):
    return {f"ssl.{kind}.location": str(path), f"ssl.{kind}.type": store_type}


def trust(files):
    return store("truststore", files.certificate, "PEM")


WAYS_IN = {
    "plain": ("SASL_PLAINTEXT", lambda files: login("PLAIN")),
    "scram": ("SASL_SSL", lambda files: login("SCRAM-SHA-512") | trust(files)),
    "pem": (
        "SSL",
        lambda files: trust(files) | store("keystore", files.key_and_certificate, "PEM"),
    ),
    "pkcs12": (
        "SSL",
        lambda files: {
            **trust(files),
            **store("keystore", files.pkcs12, "PKCS12"),
            "ssl.keystore.password": STORE_PASSWORD,
        },
    ),
    "inline": (
        "SSL",
        lambda files: {
            "ssl.truststore.certificates": files.certificate.read_text(),
            "ssl.keystore.certificate.chain": files.certificate.read_text(),
            "ssl.keystore.key": files.key.read_text(),
        },
    ),
}


def copy(address, properties, source, target):
    env = new_env()
    builder = source_builder(address, source).set_properties(properties)
    stream = stream_of(env, builder.set_bounded(KafkaOffsetsInitializer.latest()))
    stream.sink_to(kafka_sink(address, target, properties=properties))
    env.execute("job")


@pytest.fixture(scope="module")
def words(broker):
    broker.add_scram_user()
    topic = broker.new_topic()
    broker.write(topic, ["weir", "mill"])
    return topic


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_job_signs_in_with_javas_properties(broker, words, way):
    protocol, more = WAYS_IN[way]
    properties, target = (
        {"security.protocol": protocol, **more(broker.certificates)},
        broker.new_topic(),
    )
    copy(broker.addresses[protocol], properties, words, target)
    assert broker.read(target) == ["weir", "mill"]


def oauth(url, secret=CLIENT_SECRET):
    package = "org.apache.kafka.common.security.oauthbearer"
    options = f'clientId="{CLIENT_ID}" clientSecret="{secret}" scope="levels"'
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.login.callback.handler.class": f"{package}.OAuthBearerLoginCallbackHandler",
        "sasl.jaas.config": f"{package}.OAuthBearerLoginModule required {options};",
    }


def test_a_job_signs_in_with_a_token(broker, words):
    target = broker.new_topic()
    broker.allow_only(target, f"User:{CLIENT_ID}", "ALL")
    with token_endpoint() as endpoint:
        copy(broker.addresses["SASL_PLAINTEXT"], oauth(endpoint.url), words, target)
    assert broker.read(target) == ["weir", "mill"]
    assert set(endpoint.forms) == {"grant_type=client_credentials&scope=levels"}


def test_a_refused_token_is_reported_without_the_secret(broker, words, diagnostics, capfd):
    address = broker.addresses["SASL_PLAINTEXT"]
    with token_endpoint() as endpoint:
        properties = oauth(endpoint.url, "hush-wrong") | {"default.api.timeout.ms": "3600000"}
        with pytest.raises(InvalidJobError, match="invalid_client") as reading:
            read_all(source_builder(address, words).set_properties(properties))
        with pytest.raises(InvalidJobError, match="invalid_client") as writing:
            kafka_sink(address, words, properties=properties).check()
    shown = str((reading.value, writing.value, diagnostics.text, capfd.readouterr()))
    assert "hush" not in shown
    assert b64encode(f"{CLIENT_ID}:hush-wrong".encode()).decode() not in shown


def test_a_refusal_names_its_cause_and_no_secret(broker, words, tmp_path, diagnostics, capfd):
    files, strangers = broker.certificates, make_certificates(tmp_path)
    wrong_store = store("keystore", files.pkcs12, "PKCS12") | {"ssl.keystore.password": "hush-hush"}
    for protocol, properties, cause in [
        ("SASL_PLAINTEXT", login("PLAIN", "hush-hush"), "Invalid username or password"),
        ("SASL_SSL", login("SCRAM-SHA-512", "hush-hush") | trust(files), "invalid credentials"),
        ("SASL_SSL", login("PLAIN", "hush-hush") | trust(strangers), "certificate verify failed"),
        ("SSL", trust(files) | wrong_store, "PKCS#12"),
    ]:
        address = broker.addresses[protocol]
        # With all this patience, only a refusal that is recognised ends the wait.
        properties |= {"security.protocol": protocol, "default.api.timeout.ms": "3600000"}
        with pytest.raises(InvalidJobError, match=cause) as reading:
            read_all(source_builder(address, words).set_properties(properties))
        with pytest.raises(InvalidJobError, match=cause) as writing:
            kafka_sink(address, words, properties=properties).check()
        shown = reading.getrepr(style="native"), writing.value, diagnostics.text, capfd.readouterr()
        assert "hush" not in "".join(map(str, shown))


def test_no_secret_is_in_a_checkpoint(broker, words, tmp_path, journal):
    address = broker.addresses["SASL_PLAINTEXT"]
    properties = {"security.protocol": "SASL_PLAINTEXT", **login("PLAIN")}
    env = new_env()
    stream = stream_of(env, source_builder(address, words).set_properties(properties))
    stream.sink_to(kafka_sink(address, broker.new_topic(), properties=properties))
    stream.map(note)
    job = env.execute_async()
    wait_until(lambda: len(journal) == 2)
    job.stop_with_savepoint(False, str(tmp_path)).result()
    saved = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"weir" in saved and b"sesame" not in saved


def test_a_missing_right_is_named(broker, words):
    address = broker.addresses["SASL_PLAINTEXT"]
    properties = {"security.protocol": "SASL_PLAINTEXT", **login("PLAIN")}
    private, markers = broker.new_topic(), uuid.uuid4().hex
    broker.allow_only(private, "User:alice", "DESCRIBE")
    broker.allow_only(markers, "User:other", "ALL")
    with pytest.raises(HeadraceError, match=f"(?s){private}.*authorization failed"):
        copy(address, properties, private, words)
    with pytest.raises(HeadraceError, match=f"(?si){private}.*authorization.failed"):
        copy(address, properties, words, private)
    with pytest.raises(InvalidJobError, match=r"authorization failed.*commit\.marker\.topic"):
        copy(address, properties | {"commit.marker.topic": markers}, words, broker.new_topic())


def test_a_broker_that_is_not_there_stops_the_start():
    address, properties = f"127.0.0.1:{free_port()}", {"default.api.timeout.ms": "500"}
    with pytest.raises(InvalidJobError, match=f"{address}.*Connection refused"):
        read_all(source_builder(address, "topic").set_properties(properties))
    with pytest.raises(InvalidJobError, match=f"{address}.*Connection refused"):
        kafka_sink(address, "topic", DeliveryGuarantee.NONE, properties).check()

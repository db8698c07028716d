"""A property that asks for TLS or authentication is honoured or refused."""

import pytest

from headrace.errors import HeadraceError
from support.kafka_jobs import kafka_sink, source_builder

JAAS = 'a.PlainLoginModule required username="a" password="hush";'
TLS, SASL = {"security.protocol": "SSL"}, {"security.protocol": "sasl_plaintext"}
OAUTH = SASL | {"sasl.mechanism": "OAUTHBEARER"}
ENDPOINT = "sasl.oauthbearer.token.endpoint.url"


@pytest.mark.parametrize(
    ("properties", "refusal"),
    [
        ({"sasl.jaas.config": JAAS}, "'sasl.jaas.config' would have no effect.*PLAINTEXT"),
        (TLS | {"sasl.password": "hush"}, "'sasl.password' would have no effect.*SASL_SSL"),
        (SASL | {"ssl.ca.location": "ca.pem"}, "'ssl.ca.location' would have no effect"),
        ({"ssl.truststore.password": "hush"}, "'ssl.truststore.password' would have no effect"),
        ({"security.protocol": "TLS"}, "'security.protocol' must be"),
        ({"bootstrap.servers": "SASL_SSL://127.0.0.1:1"}, "SASL_SSL://.*is PLAINTEXT"),
        (TLS | {"bootstrap.servers": "SSL://a:hush@127.0.0.1:1"}, "must look like"),
        ({"bootstrap.servers": "127.0.0.1:1?password=hush"}, "must look like"),
        (TLS | {"ssl.keystore.type": "PKCS11"}, "'ssl.keystore.type'.*can only be"),
        (TLS | {"ssl.truststore.type": "Windows-ROOT"}, "'ssl.truststore.type'.*can only be"),
        (TLS | {"ssl.trustmanager.algorithm": "Spiffe"}, "'ssl.trustmanager.algorithm'"),
        (TLS | {"ssl.protocol": "TLSv1"}, "'ssl.protocol'.*can only be"),
        (TLS | {"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}, "cannot limit the suites"),
        (OAUTH, f"needs the Kafka property '{ENDPOINT}'"),
        (OAUTH | {ENDPOINT: "file:///hush"}, "only from an http or https address"),
        (SASL | {ENDPOINT: "http://a:hush@127.0.0.1:1"}, "is not OAUTHBEARER"),
    ],
)
def test_what_would_be_ignored_is_refused(properties, refusal):
    with pytest.raises(HeadraceError, match=refusal) as reading:
        source_builder("127.0.0.1:1", "topic").set_properties(properties).build()
    with pytest.raises(HeadraceError, match=refusal) as writing:
        kafka_sink("127.0.0.1:1", "topic", properties=properties)
    assert "hush" not in f"{reading.value} {writing.value}"


def test_javas_usual_values_are_accepted():
    usual = {"ssl.protocol": "TLSv1.3", "ssl.keymanager.algorithm": "SunX509", "sasl.username": ""}
    sink = kafka_sink("SSL://127.0.0.1:1, [::1]:1", "topic", properties=TLS | usual)
    assert sink._cluster.config["security.protocol"] == "SSL"

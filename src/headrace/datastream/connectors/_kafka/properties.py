"""From the properties of Kafka's Java client to librdkafka's. No error repeats a secret.

A name that is not known here is passed on, and librdkafka refuses it by name if it is not its own.
"""

import re
from base64 import b64encode
from collections.abc import Mapping

from headrace._engine.core.errors import InvalidJobError, UnsupportedError

Properties = dict[str, str]

_RENAMED = {
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "max.request.size": "message.max.bytes",
    "receive.buffer.bytes": "socket.receive.buffer.bytes",
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
    "send.buffer.bytes": "socket.send.buffer.bytes",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "ssl.truststore.certificates": "ssl.ca.pem",
}

# The connector reads these itself.
_OURS = """
    auto.commit.interval.ms auto.offset.reset client.id.prefix commit.marker.topic
    commit.offsets.on.checkpoint default.api.timeout.ms enable.auto.commit
    flink.partition-discovery.interval-millis max.block.ms max.poll.records
    partition.discovery.interval.ms
"""
# Flink overrides these, or they concern only Java, its metrics or a group that is never joined.
_WITHOUT_EFFECT = """
    client.dns.lookup exclude.internal.topics flink.disable-metrics flink.poll-timeout
    heartbeat.interval.ms key.deserializer key.serializer max.poll.interval.ms metadata.max.idle.ms
    metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms
    partition.assignment.strategy register.consumer.metrics register.producer.metrics
    session.timeout.ms socket.connection.setup.timeout.max.ms ssl.truststore.password
    transactional.id value.deserializer value.serializer zookeeper.connect
"""
# With these values, Java asks for nothing that librdkafka does not do by itself.
_ORDINARY = {
    "ssl.keymanager.algorithm": ("SunX509", "NewSunX509", "PKIX"),
    "ssl.keystore.type": ("JKS", "PEM", "PKCS12"),
    "ssl.protocol": ("TLS", "TLSv1.2", "TLSv1.3"),
    "ssl.trustmanager.algorithm": ("PKIX", "SunX509"),
    "ssl.truststore.type": ("JKS", "PEM", "PKCS12"),
}
_JAVA_CLASS = "it names a Java class"
_REFUSED = {
    "interceptor.classes": _JAVA_CLASS,
    "partitioner.class": f"{_JAVA_CLASS}. Give a KafkaRecord its partition instead",
    "sasl.client.callback.handler.class": _JAVA_CLASS,
    "sasl.login.class": _JAVA_CLASS,
    "security.providers": _JAVA_CLASS,
    "ssl.engine.factory.class": _JAVA_CLASS,
    "delivery.report.only.error": "the sink needs its delivery reports",
    "enable.partition.eof": "the source needs to know where each partition ends",
}
_OAUTH_HANDLER = "OAuthBearerLoginCallbackHandler"
_JAAS_OPTIONS = {
    "PlainLoginModule": {"username": "sasl.username", "password": "sasl.password"},
    "ScramLoginModule": {"username": "sasl.username", "password": "sasl.password"},
    "OAuthBearerLoginModule": {
        "clientId": "sasl.oauthbearer.client.id",
        "clientSecret": "sasl.oauthbearer.client.secret",
        "scope": "sasl.oauthbearer.scope",
    },
}
_JAAS_VALUE = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+"""
_JAAS = re.compile(
    rf"\s*([\w.]+)\s+(?i:required|requisite|sufficient|optional)"
    rf"((?:\s+[\w.-]+\s*=\s*(?:{_JAAS_VALUE}))*)\s*;?\s*"
)
_SECRET = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")


def as_properties(call: str, given: Mapping[str, object]) -> Properties:
    if not isinstance(given, Mapping):
        raise TypeError(f"{call}() needs a dict, not a {type(given).__name__}")
    for key, value in given.items():
        if not (isinstance(key, str) and isinstance(value, (str, int, float))):
            raise TypeError(f"{call}() needs a string for {key!r}, not a {type(value).__name__}")
    return {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in given.items()}


def whole_number(properties: Properties, key: str, default: int) -> int:
    try:
        return int(properties.get(key, default))
    except ValueError:
        raise InvalidJobError(
            f"the Kafka property {key!r} needs a whole number, not {properties[key]!r}"
        ) from None


def choice(properties: Properties, key: str, default: str, *others: str) -> str:
    value = properties.get(key, default).strip().lower()
    if value not in (default, *others):
        allowed = " or ".join((default, *others))
        raise InvalidJobError(f"the Kafka property {key!r} must be {allowed}, not {value!r}")
    return value


def secrets_in(config: Properties) -> list[str]:
    """Longest first, since one may be a part of another."""
    secrets = [value for key, value in config.items() if _SECRET.search(key)]
    if secret := config.get("sasl.oauthbearer.client.secret"):  # a token endpoint may quote it
        login = f"{config.get('sasl.oauthbearer.client.id')}:{secret}"
        secrets.append(b64encode(login.encode()).decode())
    url = config.get("sasl.oauthbearer.token.endpoint.url", "")
    secrets += re.findall(r"//[^:]*:(.*)@", url) + re.findall(r"\?(.*)", url)
    return sorted(filter(None, secrets), key=len, reverse=True)


def translate(properties: Properties) -> Properties:
    if not properties.get("bootstrap.servers", "").strip():
        raise InvalidJobError("Kafka's address is missing: set bootstrap.servers")
    config: Properties = {}
    rest = dict(properties)
    _translate_stores(rest, config)
    for key, values in _ORDINARY.items():
        rest.pop(key, None)
        if properties.get(key, "").strip().upper() not in ("", *map(str.upper, values)):
            raise _refusal(key, f"it can only be {' or '.join(values)}")
    for key, value in rest.items():
        if key in _REFUSED and value:
            raise _refusal(key, _REFUSED[key])
        if key not in (*_REFUSED, *_OURS.split(), *_WITHOUT_EFFECT.split()):
            config |= _translate_one(rest, key, value)
    return config


def _refusal(key: str, why: str) -> UnsupportedError:
    return UnsupportedError(f"headrace does not support the Kafka property {key!r}: {why}")


def _translate_one(properties: Properties, key: str, value: str) -> Properties:
    match key:
        case "sasl.jaas.config":
            return _translate_jaas(value)
        case "sasl.login.callback.handler.class" if value.endswith(f".{_OAUTH_HANDLER}"):
            return {}
        case "sasl.login.callback.handler.class":
            raise _refusal(key, _JAVA_CLASS)
        case "sasl.oauthbearer.token.endpoint.url":
            if not value.lower().startswith(("http://", "https://")):
                raise _refusal(key, "tokens can come only from an http or https address")
            return {key: value, "sasl.oauthbearer.method": "oidc"}
        case "ssl.endpoint.identification.algorithm":
            return {key: value or "none"}
        case "ssl.enabled.protocols":
            if "TLSv1.2" not in value:
                raise _refusal(key, "librdkafka offers both TLSv1.2 and TLSv1.3")
            return {}
        case "ssl.cipher.suites" if re.search(r"\b(TLS|SSL)_", value):
            raise _refusal(
                key, "librdkafka takes only OpenSSL's names, and cannot limit the suites of TLSv1.3"
            )
        case "buffer.memory":
            kilobytes = max(whole_number(properties, key, 0) // 1024, 1)
            return {"queue.buffering.max.kbytes": str(kilobytes)}
        case "batch.size":
            return {key: str(max(whole_number(properties, key, 0), 1))}
        case "receive.buffer.bytes" | "send.buffer.bytes" if value.strip() == "-1":
            return {}
        case "request.timeout.ms":
            return {key: value, "socket.timeout.ms": value}
    return {_RENAMED.get(key, key): value}


def _translate_jaas(text: str) -> Properties:
    if not (entry := _JAAS.fullmatch(text)):
        raise InvalidJobError(
            "the Kafka property 'sasl.jaas.config' must look like: "
            'org.apache.kafka.common.security.plain.PlainLoginModule required username="…" '
            'password="…";'
        )
    module = entry[1].rpartition(".")[2]
    if module not in _JAAS_OPTIONS:
        raise _refusal("sasl.jaas.config", f"{module} is not one of {', '.join(_JAAS_OPTIONS)}")
    config, extensions = {}, []
    for name, value in re.findall(rf"([\w.-]+)\s*=\s*({_JAAS_VALUE})", entry[2]):
        value = re.sub(r"\\(.)", r"\1", value[1:-1]) if value[0] in "\"'" else value
        if name in _JAAS_OPTIONS[module]:
            config[_JAAS_OPTIONS[module][name]] = value
        elif name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={value}")
        elif name != "serviceName":
            known = ", ".join(_JAAS_OPTIONS[module])
            raise _refusal("sasl.jaas.config", f"{module} has an option other than {known}")
    if extensions:
        config["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return config


def _translate_stores(rest: Properties, config: Properties) -> None:
    """Java's stores are JKS unless their type says otherwise, and librdkafka cannot read those."""
    trust_type = rest.pop("ssl.truststore.type", "JKS").upper()
    if path := rest.pop("ssl.truststore.location", None):
        if trust_type != "PEM":
            raise _refusal(
                "ssl.truststore.location",
                f"a {trust_type} trust store cannot be read. Export it with `keytool -list -rfc "
                f"-keystore {path} > ca.pem`, and set ssl.truststore.type to PEM",
            )
        config["ssl.ca.location"] = path
    key_type = rest.pop("ssl.keystore.type", "JKS").upper()
    if path := rest.pop("ssl.keystore.location", None):
        if key_type == "PEM":
            config["ssl.certificate.location"] = config["ssl.key.location"] = path
        elif key_type == "PKCS12":
            config["ssl.keystore.location"] = path
        else:
            raise _refusal(
                "ssl.keystore.location",
                f"a {key_type} key store cannot be read. Convert it with `keytool -importkeystore "
                f"-srckeystore {path} -destkeystore client.p12 -deststoretype PKCS12`, and set "
                "ssl.keystore.type to PKCS12",
            )

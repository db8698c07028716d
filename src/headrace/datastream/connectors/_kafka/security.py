"""Refuses settings for TLS and authentication that a client would pass over in silence."""

import re

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._kafka.properties import Properties, choice

_NEEDS = {"ssl.": ("SSL", "SASL_SSL"), "sasl.": ("SASL_SSL", "SASL_PLAINTEXT")}


def check_security(properties: Properties, config: Properties) -> None:
    """`properties` are the user's, and `config` is their translation."""
    protocols = "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"
    protocol = choice(properties, "security.protocol", *protocols).upper()
    _check_addresses(properties["bootstrap.servers"], protocol)
    for key, value in properties.items():
        for prefix, suitable in _NEEDS.items():
            if key.startswith(prefix) and value.strip() and protocol not in suitable:
                raise InvalidJobError(
                    f"the Kafka property {key!r} would have no effect, because security.protocol "
                    f"is {protocol}. Set that to {' or '.join(suitable)}, or remove the property"
                )
    uses_oauth = config.get("sasl.mechanism", "").strip().upper() == "OAUTHBEARER"
    has_endpoint = "sasl.oauthbearer.token.endpoint.url" in config
    if has_endpoint and not uses_oauth:
        raise InvalidJobError(
            "the Kafka property 'sasl.oauthbearer.token.endpoint.url' would have no effect, "
            "because sasl.mechanism is not OAUTHBEARER"
        )
    token_sources = {"sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt"}
    if uses_oauth and not token_sources & config.keys():
        raise InvalidJobError(
            "OAUTHBEARER needs the Kafka property 'sasl.oauthbearer.token.endpoint.url'"
        )


def _check_addresses(servers: str, protocol: str) -> None:
    """Other messages quote the addresses, so they must hold nothing but hosts and ports."""
    for server in servers.replace(",", " ").split():
        if not (match := re.fullmatch(r"(?:(\w+)://)?[^@?;=]*", server)):
            raise InvalidJobError(
                "the Kafka property 'bootstrap.servers' must look like host:9092,other:9092. "
                "A user and a password go in sasl.jaas.config"
            )
        if match[1] and match[1].upper() != protocol:
            raise InvalidJobError(
                f"the Kafka property 'bootstrap.servers' has an address with {match[1]}://, but "
                f"security.protocol is {protocol}. Make the two agree"
            )

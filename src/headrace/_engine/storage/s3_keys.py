"""Flink's and Hadoop's keys for S3, as botocore's arguments. No message shows a secret."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.option_values import boolean, duration, whole
from headrace._engine.storage.keys import parsed

_PREFIX = re.compile(r"(?:fs\.s3a|presto\.s3|s3a|s3|flink\.hadoop\.fs\.s3a)\.(.*)")

# Each setting, then its other spellings. Dots and hyphens are not told apart.
_SPELLINGS = (
    "access-key",
    "secret-key",
    "session-token",
    "endpoint",
    "endpoint.region region",
    "path.style.access",
    "connection.ssl.enabled ssl.enabled",
    "connection.establish.timeout connect-timeout",
    "connection.timeout socket-timeout",
    "attempts.maximum max-error-retries",
    "aws.credentials.provider credentials-provider",
    "encryption.algorithm server-side-encryption-algorithm",
    "encryption.key server-side-encryption.key",
    "acl.default",
)
_SETTINGS = {
    spelling.replace("-", "."): f"s3.{line.split()[0]}"
    for line in _SPELLINGS
    for spelling in line.split()
}
# These tune Java's clients. Any other key may decide who reads or pays, so it is refused.
_WITHOUT_EFFECT = (
    "*block.size buffer.dir change.detection.* committer.* connection.max* connection.ttl "
    "entropy.* experimental.* fast.upload* impl* list.version max.backoff.time max.client.retries "
    "max.connections max.retry.time max.total.tasks multiobjectdelete.* multipart.* "
    "paging.maximum readahead.range retry.* s5cmd.* socket.recv.buffer socket.send.buffer "
    "staging.directory threads.* upload.max.concurrent.uploads upload.min.part.size"
)
_PROVIDERS_IN_THE_DEFAULT_CHAIN = re.compile(
    "(SimpleAWS|TemporaryAWS|Default(AWS)?|EnvironmentVariable|(Instance)?Profile|IAMInstance"
    "|(EC2)?Container|WebIdentityToken(File)?|DynamicTemporaryAWS)CredentialsProvider.*"
)
_ENCRYPTIONS = {"AES256": "AES256", "SSE-S3": "AES256", "SSE-KMS": "aws:kms"}


class S3Keys:
    """The settings for one bucket. What they leave open, botocore looks up as it always does."""

    def __init__(self, keys: Mapping[str, str], bucket: str) -> None:
        names = {match[1]: key for key in keys if (match := _PREFIX.fullmatch(key))}
        own = f"bucket.{bucket}."
        general = {name: key for name, key in names.items() if not name.startswith("bucket.")}
        particular = {name[len(own) :]: key for name, key in names.items() if name.startswith(own)}
        self._values = _layer(general, keys) | _layer(particular, keys)

    @property
    def secrets(self) -> list[str]:
        names = "s3.access-key", "s3.secret-key", "s3.session-token"
        return [value for name in names if (value := self._values.get(name))]

    def client_arguments(self) -> dict[str, Any]:
        from botocore import UNSIGNED
        from botocore.config import Config

        values = self._values
        if ("s3.access-key" in values) != ("s3.secret-key" in values):
            raise InvalidJobError("s3.access-key and s3.secret-key must be set together")
        is_path_style = parsed(values, "s3.path.style.access", boolean, False)
        uses_tls = parsed(values, "s3.connection.ssl.enabled", boolean, True)
        retries = parsed(values, "s3.attempts.maximum", whole(0), 2)
        config = Config(
            connect_timeout=self._seconds("s3.connection.establish.timeout", 5_000),
            read_timeout=self._seconds("s3.connection.timeout", 20_000),
            retries={"mode": "standard", "total_max_attempts": retries + 1},
            s3={"addressing_style": "path"} if is_path_style else None,
            signature_version=UNSIGNED if self._is_anonymous() else None,
            # Many servers other than Amazon's refuse the optional checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return {
            "aws_access_key_id": values.get("s3.access-key"),
            "aws_secret_access_key": values.get("s3.secret-key"),
            "aws_session_token": values.get("s3.session-token"),
            "endpoint_url": self._endpoint(uses_tls),
            "region_name": values.get("s3.endpoint.region"),
            "use_ssl": uses_tls,
            "config": config,
        }

    def write_arguments(self) -> dict[str, str]:
        """For each request that begins an object."""
        arguments = {}
        if algorithm := self._values.get("s3.encryption.algorithm"):
            if algorithm not in _ENCRYPTIONS:
                raise UnsupportedError(
                    f"s3.encryption.algorithm can only be one of {', '.join(_ENCRYPTIONS)}"
                )
            arguments["ServerSideEncryption"] = _ENCRYPTIONS[algorithm]
        if algorithm == "SSE-KMS" and (key := self._values.get("s3.encryption.key")):
            arguments["SSEKMSKeyId"] = key
        if acl := self._values.get("s3.acl.default"):
            arguments["ACL"] = re.sub("(?<=[a-z])(?=[A-Z])", "-", acl).lower()
        return arguments

    def _seconds(self, key: str, default_ms: int) -> float:
        return parsed(self._values, key, duration(1), default_ms) / 1000

    def _endpoint(self, uses_tls: bool) -> str | None:
        endpoint = self._values.get("s3.endpoint")
        if endpoint and "@" in endpoint:
            raise InvalidJobError(
                "s3.endpoint must not hold credentials: set s3.access-key and s3.secret-key"
            )
        if endpoint and "://" not in endpoint:
            return f"{'https' if uses_tls else 'http'}://{endpoint}"
        return endpoint

    def _is_anonymous(self) -> bool:
        providers = self._values.get("s3.aws.credentials.provider", "").replace(",", " ").split()
        names = [provider.rpartition(".")[2] for provider in providers]
        signing = [name for name in names if not name.startswith("Anonymous")]
        for name in signing:
            if not _PROVIDERS_IN_THE_DEFAULT_CHAIN.fullmatch(name):
                raise UnsupportedError(
                    f"s3.aws.credentials.provider names the Java class {name}, which cannot run "
                    "here. Use a profile in ~/.aws/config, and name it in AWS_PROFILE"
                )
        return bool(names) and not signing


def _layer(names: Mapping[str, str], keys: Mapping[str, str]) -> dict[str, str]:
    """Values by their setting, from the key that each name has."""
    values: dict[str, str] = {}
    spelled: dict[str, str] = {}
    for name, key in names.items():
        dotted, value = name.replace("-", "."), keys[key].strip()
        if setting := _SETTINGS.get(dotted):
            first = spelled.setdefault(setting, key)
            if value and values.setdefault(setting, value) != value:
                raise InvalidJobError(f"{first} and {key} are one setting, but differ: keep one")
        elif not any(fnmatchcase(dotted, pattern) for pattern in _WITHOUT_EFFECT.split()):
            raise UnsupportedError(f"the key {key} is not supported.{_nearest(dotted)}")
    return values


def _nearest(name: str) -> str:
    import difflib

    close = difflib.get_close_matches(name, _SETTINGS, n=1, cutoff=0.8)
    return f" Did you mean {_SETTINGS[close[0]]}?" if close else ""

"""Requests to one bucket. Whatever fails is an OSError that names the path and no secret."""

import base64
import errno
import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    NoCredentialsError,
    ReadTimeoutError,
)
from botocore.session import Session

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.storage.remote import Silence
from headrace._engine.storage.s3_keys import S3Keys

_ERRNOS = {
    "404": errno.ENOENT,
    "NoSuchKey": errno.ENOENT,
    "NoSuchUpload": errno.ENOENT,
    "InvalidPart": errno.EBADMSG,
    "NoSuchBucket": errno.ENXIO,
    "403": errno.EACCES,
    "AccessDenied": errno.EACCES,
    "InvalidAccessKeyId": errno.EACCES,
    "InvalidTokenId": errno.EACCES,
    "SignatureDoesNotMatch": errno.EACCES,
    "PreconditionFailed": errno.EEXIST,
    "ConditionalRequestConflict": errno.EAGAIN,
}
_SECRET_VARIABLES = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
_LOGGERS_OF_REQUESTS = "auth", "endpoint", "hooks", "parsers"
_secrets: set[str] = set()


def _masked(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _mask_record(record: logging.LogRecord) -> bool:
    """At the debug level botocore logs each request's headers."""
    record.msg, record.args = _masked(record.getMessage()), None
    return True


def _add_md5(request: Any, **_: Any) -> None:
    """Older servers insist on it for a bulk delete, and botocore no longer sends it."""
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    del request.headers["Content-MD5"]
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


class Bucket:
    def __init__(self, name: str, keys: Mapping[str, str]) -> None:
        self.name = name
        self._silence = Silence()
        settings = S3Keys(keys, name)
        self.write_arguments = settings.write_arguments()
        known = [*settings.secrets, *(os.environ.get(each, "") for each in _SECRET_VARIABLES)]
        # Masking a placeholder such as `test` would garble messages, and protect nothing.
        _secrets.update(secret.strip() for secret in known if len(secret.strip()) >= 8)
        for module in _LOGGERS_OF_REQUESTS:
            logging.getLogger(f"botocore.{module}").addFilter(_mask_record)
        arguments = settings.client_arguments()
        try:
            self._client = Session().create_client("s3", **arguments)
        except (BotoCoreError, ValueError) as error:
            raise InvalidJobError(f"s3://{name} cannot be used: {_masked(str(error))}") from None
        self._client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)

    def call(self, operation: str, key: str, **arguments: Any) -> Any:
        """A request about one object. A body in the answer is read."""
        with self._translating(key):
            answer = getattr(self._client, operation)(Bucket=self.name, Key=key, **arguments)
            if body := answer.get("Body"):
                answer["Body"] = body.read()
            return answer

    def pages(self, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
        """A listing. `key` is for messages."""
        with self._translating(key):
            yield from self._client.get_paginator(operation).paginate(Bucket=self.name, **arguments)

    def uploads_under(self, prefix: str) -> Iterator[tuple[str, str]]:
        """The key and the id of each unfinished upload."""
        # With a prefix, MinIO lists only the uploads whose whole key that is.
        for page in self.pages("list_multipart_uploads", prefix.rstrip("/")):
            for upload in page.get("Uploads", ()):
                if upload["Key"].startswith(prefix):
                    yield upload["Key"], upload["UploadId"]

    def abort_upload(self, key: str, upload_id: str) -> None:
        with suppress(FileNotFoundError):
            self.call("abort_multipart_upload", key, UploadId=upload_id)

    def delete_all(self, keys: list[str]) -> None:
        """At most a page of them."""
        with self._translating(keys[0]):
            request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = self._client.delete_objects(Bucket=self.name, Delete=request)
        for failure in answer.get("Errors", ()):
            raise self._refusal(failure, failure["Key"])

    @contextmanager
    def _translating(self, key: str) -> Iterator[None]:
        self._silence.check(self.name, self._path(key))
        try:
            yield
        except ClientError as error:
            raise self._refusal(error.response.get("Error", {}), key) from None
        except NoCredentialsError:
            text = "no credentials: set s3.access-key and s3.secret-key, or AWS's own settings"
            raise self._error(errno.EACCES, text, key) from None
        except (ConnectTimeoutError, ReadTimeoutError) as error:
            self._silence.note(self.name)
            raise self._error(errno.ETIMEDOUT, str(error), key) from None
        except (BotoCoreError, OSError) as error:
            raise self._error(errno.EIO, str(error), key) from None

    def _refusal(self, answer: Mapping[str, str], key: str) -> OSError:
        code = answer.get("Code", "")
        return self._error(_ERRNOS.get(code, errno.EIO), f"{answer.get('Message')} ({code})", key)

    def _error(self, number: int, text: str, key: str) -> OSError:
        return OSError(number, f"S3: {_masked(text)}", self._path(key))

    def _path(self, key: str) -> str:
        return f"s3://{self.name}/{key}".rstrip("/")

"""A client for Confluent's schema registry.

It raises OSError when the registry fails, so that an outage is never taken for a bad record.
"""

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.secrets import without_secrets
from headrace.datastream.formats._avro_schema import Schema

_TIMEOUT_SECONDS = 30
_MAX_ANSWER_BYTES = 2**24
_SCHEMA_NOT_FOUND = 40403
_SETTINGS = (
    "auto.register.schemas",
    "basic.auth.credentials.source",
    "basic.auth.user.info",
    "bearer.auth.credentials.source",
    "bearer.auth.token",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
)


class SchemaRegistry:
    def __init__(self, call: str, url: str, configs: Mapping[str, Any] | None) -> None:
        self._configs = {
            key.removeprefix("schema.registry."): str(value)
            for key, value in (configs or {}).items()
        }
        if unknown := self._configs.keys() - set(_SETTINGS):
            raise UnsupportedError(
                f"{call}() does not support the setting {min(unknown)!r}. It takes "
                f"{', '.join(_SETTINGS)}"
            )
        self._urls: list[str] = []
        if not isinstance(url, str):  # it may hold a password, so it is not shown
            raise TypeError(f"{call}() needs a str, not a {type(url).__name__}")
        # A password may hold any character, so it is taken out before the rest is parsed.
        for address in re.split(r",(?=\s*\w+://)", url):
            scheme, _, rest = address.strip().partition("://")
            user, _, rest = rest.rpartition("@")
            if any(without_secrets(each) != each for each in (rest, user.replace(":", ""))):
                raise ValueError(f"{call}() takes a password only as user:password@ in its URL")
            parts = urlsplit(f"{scheme}://{rest}")
            if parts.scheme not in ("http", "https") or not parts.hostname or "," in rest:
                raise ValueError(f"{call}() needs a URL that starts with http:// or https://")
            if user:
                self._configs.setdefault("basic.auth.user.info", unquote(user))
            self._urls.append(f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}")
        # http.client would quote such a token in its error.
        if not self._configs.get("bearer.auth.token", "").isprintable():
            raise ValueError(f"{call}() found a line break or the like in bearer.auth.token")
        self._schemas: dict[int, Schema] = {}

    def schema(self, schema_id: int) -> Schema:
        if schema_id not in self._schemas:
            answer = self._ask(f"/schemas/ids/{schema_id}")
            if (kind := answer.get("schemaType", "AVRO")) != "AVRO":
                raise BadRecordError(f"its schema, number {schema_id}, is {kind} and not Avro")
            self._schemas[schema_id] = self._parse(answer, {}, set())
        return self._schemas[schema_id]

    def id_of(self, subject: str, schema: Schema) -> int:
        registers = self._configs.get("auto.register.schemas", "true").lower() != "false"
        path = f"/subjects/{quote(subject, safe='')}{'/versions' if registers else ''}"
        return int(self._ask(path, {"schema": schema.text})["id"])

    def _parse(self, answer: Any, known: dict[str, Any], seen: set[str]) -> Schema:
        for reference in answer.get("references") or ():
            subject = quote(reference["subject"], safe="")
            if (path := f"/subjects/{subject}/versions/{reference['version']}") not in seen:
                seen.add(path)
                self._parse(self._ask(path), known, seen)
        return Schema(answer["schema"], known)

    def _ask(self, path: str, body: object = None) -> Any:
        from http.client import HTTPException

        for url in self._urls:
            try:
                status, answer = self._request(url + path, body)
            except (OSError, HTTPException, ValueError) as error:
                problem = f"{url} cannot be reached: {error}"
                continue
            if status == 200 and answer.keys() & {"schema", "id"}:
                return answer
            if answer.get("error_code") == _SCHEMA_NOT_FOUND and path.startswith("/schemas/"):
                number = path.rpartition("/")[2]
                raise BadRecordError(f"the schema registry at {url} has no schema number {number}")
            message = shorten(answer.get("message", "not a registry's answer"))
            problem = f"{url} answered {path} with status {status}: {message}"
            if status < 500:
                break
        raise OSError(f"the schema registry at {problem}")

    def _request(self, url: str, body: object) -> tuple[int, dict[str, Any]]:
        import ssl
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        get = self._configs.get
        request = Request(url, None if body is None else json.dumps(body).encode())
        request.add_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        if user := get("basic.auth.user.info"):
            credentials = b64encode(user.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        elif token := get("bearer.auth.token"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        context = None
        if url.startswith("https"):
            context = ssl.create_default_context(cafile=get("ssl.ca.location"))
            if certificate := get("ssl.certificate.location"):
                context.load_cert_chain(certificate, get("ssl.key.location"))
        try:
            response = urlopen(request, timeout=_TIMEOUT_SECONDS, context=context)
        except HTTPError as refusal:
            response = refusal
        with response:
            try:
                return response.status, dict(json.loads(response.read(_MAX_ANSWER_BYTES)))
            except (ValueError, TypeError):
                return response.status, {}

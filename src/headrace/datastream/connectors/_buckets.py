"""Which folder of a file sink a record goes to."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any

from headrace._engine.core.arguments import describe, require_instance, shorten
from headrace._engine.core.errors import BadRecordError
from headrace.datastream.connectors._java_time import formatter

_MAX_BUCKET_DEPTH = 16
_MAX_NAME_BYTES = 255


class BucketAssigner:
    """Chooses the folder under a `FileSink`'s path into which each record goes.

    To choose by the record, subclass it and define `get_bucket_id`.
    """

    _format: Callable[[datetime], str] | None = None
    _tick_ms = 1
    """The folder for the present time can change only at a multiple of this."""

    class Context:
        """Gives the times that go with a record. It is valid only during the call."""

        def __init__(self, clock: Callable[[], int]) -> None:
            self._clock = clock
            self._timestamp: int | None = None

        def timestamp(self) -> int | None:
            """Return the record's event time in milliseconds, or None if it has none."""
            return self._timestamp

        def current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""
            return self._clock()

    def __init__(self, pattern: str | None = None, zone: tzinfo | None = None) -> None:
        self._format = None if pattern is None else formatter(pattern)
        self._zone = zone
        self._tick_ms = 1 if "S" in (pattern or "") else 1000

    def get_bucket_id(self, element: Any, context: Context) -> str:
        """Return the record's folder, in which `/` nests folders, or `""` for the sink's own.

        PyFlink does not have this.
        """
        return self._folder(context.current_processing_time())

    @staticmethod
    def base_path_bucket_assigner() -> "BucketAssigner":
        """Return an assigner that puts every file directly into the sink's path."""
        return BucketAssigner("", UTC)

    @staticmethod
    def date_time_bucket_assigner(
        format_str: str = "yyyy-MM-dd--HH", timezone_id: str | None = None
    ) -> "BucketAssigner":
        """Return an assigner that names folders by the time of writing. This is the default.

        `format_str` is a date pattern in Java's notation.
        """
        call = "date_time_bucket_assigner"
        zone = None if timezone_id is None else _zone(require_instance(call, timezone_id, str))
        assigner = BucketAssigner(require_instance(call, format_str, str), zone)
        if ".." in assigner._folder(0).split("/"):
            raise ValueError(f"{call}() needs a pattern that stays inside the sink's folder")
        return assigner

    @property
    def _follows_clock(self) -> bool:
        return type(self).get_bucket_id is BucketAssigner.get_bucket_id

    def _folder(self, now_ms: int) -> str:
        assert self._format
        return self._format(datetime.fromtimestamp(now_ms / 1000, self._zone)).strip("/")

    def _depth(self) -> int:
        """How many folders deep a bucket may be."""
        if not self._follows_clock:
            return _MAX_BUCKET_DEPTH
        return folder.count("/") + 1 if (folder := self._folder(0)) else 0


def bucket_folder(bucket_id: object) -> str:
    """An id may come from a record's text, so it must not lead out of the sink's folder."""
    if not isinstance(bucket_id, str):
        raise BadRecordError(f"get_bucket_id() must return a str, not {describe(bucket_id)}")
    names = [name for name in bucket_id.split("/") if name]
    if {".", ".."} & set(names):
        problem = "has . or .. as a folder"
    elif re.search(r"[\x00-\x1f\ud800-\udfff]", bucket_id):
        problem = "has a character that a folder's name cannot hold"
    elif any(len(name.encode()) > _MAX_NAME_BYTES for name in names):
        problem = f"has a name of over {_MAX_NAME_BYTES} bytes"
    elif len(names) > _MAX_BUCKET_DEPTH:
        problem = f"is over {_MAX_BUCKET_DEPTH} folders deep"
    else:
        return "/".join(names)
    raise BadRecordError(
        f"the bucket id {shorten(bucket_id)} {problem}. Encode or shorten such text in "
        "get_bucket_id()"
    )


def _zone(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?", name):
            sign, hours, minutes = offset.groups("00")
            return datetime.strptime(f"{sign}{hours:0>2}{minutes}", "%z").tzinfo
        return UTC if name in ("UTC", "GMT", "Z") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"date_time_bucket_assigner() knows no time zone {name!r}") from None

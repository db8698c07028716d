"""From an exception in a worker to a short report: the user's frames, the operator, the record."""

import os
import re
import traceback
from collections.abc import Iterable
from dataclasses import replace
from types import FrameType
from typing import Any
from zlib import crc32

import headrace
from headrace._engine.core import options
from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import (
    HeadraceError,
    InvalidJobError,
    RestoreError,
    UnsupportedError,
)
from headrace._engine.core.log import log
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.core.settings import Settings
from headrace._engine.operators.base import Operator
from headrace._engine.operators.chain import Chain
from headrace._engine.operators.client_sinks import PrintSink
from headrace._engine.operators.loop import origin_in, site_of
from headrace._engine.protocol.messages import Failure
from headrace._engine.state.handles import NO_KEY

_PACKAGE = os.path.dirname(headrace.__file__) + os.sep
_PLUMBING = "contextlib", "threading"
_MAX_FRAMES = 6
_NOTHING = object()

Frames = Iterable[tuple[FrameType, int]]


class FailureSite:
    """What a stack says about where it is, read from the outermost frame inwards."""

    def __init__(self, frames: Frames) -> None:
        self.operator: Operator | None = None
        self.record: Any = _NOTHING
        self.key: Any = _NOTHING
        self.origin = NO_ORIGIN
        self.user_frames: list[tuple[FrameType, int]] = []
        self.all_frames = list(frames)
        for frame, line in self.all_frames:
            file_name, module = frame.f_code.co_filename, frame.f_globals.get("__name__")
            if site := site_of(frame, line):
                self.operator = site.operator
                self.record = frame.f_locals.get(site.value or "", _NOTHING)
                self.key = frame.f_locals.get(site.key or "", _NOTHING)
                self.origin = origin_in(frame)
            elif frame.f_code is Chain._forward.__code__:  # an event, such as a watermark
                self.record, self.key, self.origin = _NOTHING, _NOTHING, NO_ORIGIN
            elif file_name.startswith(_PACKAGE):
                self._look_for_operator(frame.f_locals)
            elif not file_name.startswith("<headrace") and module not in _PLUMBING:
                self.user_frames.append((frame, line))

    def _look_for_operator(self, variables: dict[str, Any]) -> None:
        operator = variables.get("self")
        if isinstance(operator, Operator) and hasattr(operator, "context"):
            if operator is not self.operator:
                self.operator, self.record, self.key = operator, _NOTHING, _NOTHING
                self.origin = NO_ORIGIN
            if self.record is _NOTHING:
                self.record = variables.get("value", _NOTHING)
                self.origin = variables.get("origin", self.origin)

    def place(self) -> str:
        if self.operator is None:
            return "a worker"
        context = self.operator.context
        subtask = f" (subtask {context.subtask + 1} of {context.parallelism})"
        return f"operator {context.name!r}{subtask if context.parallelism > 1 else ''}"

    def line(self) -> str:
        if not self.user_frames:
            return ""
        frame, line = self.user_frames[-1]
        return f"{frame.f_code.co_filename}:{line}"

    def subject(self) -> str:
        """What was being processed."""
        if self.record is not _NOTHING:
            key = "" if self.key is _NOTHING else f"Key: {shorten(self.key)}\n"
            return f"{key}Record: {shorten(self.record)}"
        if self.operator and self.operator.cursor.key is not NO_KEY and self._is_on_timer():
            return f"Key: {shorten(self.operator.cursor.key)}"
        return ""

    def _is_on_timer(self) -> bool:
        return any(
            frame.f_code.co_name in ("on_watermark", "on_due") for frame, _ in self.all_frames
        )


def describe_failure(
    error: BaseException, activity: str | None = None, settings: Settings | None = None
) -> Failure:
    """`activity` says what was going on, if it was not an operator's work."""
    hides = bool(settings and settings[options.HIDE_RECORDS])
    headline = _bare_headline if hides else _headline
    whole = error
    frames = list(traceback.walk_tb(error.__traceback__))
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__  # the generated loop turned it into this
        frames += traceback.walk_tb(error.__traceback__)
    failure_site = FailureSite(frames)
    ours = isinstance(error, HeadraceError)
    # A builtin that the chain calls has no frame. Otherwise, with none of the user's, it is an I/O
    # error or a bug here, and then our frames are the clue.
    is_plain = ours or isinstance(error, OSError) or any(site_of(*each) for each in frames[-1:])
    shown = failure_site.user_frames or ([] if is_plain else frames[-3:])
    if len(shown) > _MAX_FRAMES:
        shown = shown[: _MAX_FRAMES // 2] + shown[-_MAX_FRAMES // 2 :]
    lines = "".join(traceback.StackSummary.extract(shown).format()).splitlines()
    if error.__cause__ and not ours:
        lines.append(f"Caused by {headline(error.__cause__)}")
    if settings and settings[options.FULL_TRACEBACK]:
        # Messages may quote a record, and frames do not.
        parts = (
            traceback.format_tb(whole.__traceback__) if hides else traceback.format_exception(whole)
        )
        lines = "".join(parts).splitlines()
    subject = failure_site.subject()

    # An I/O error with no record behind it may well pass, so it is never "the same again".
    signature = None
    if subject or not isinstance(error, OSError):
        stable = re.sub(r"0x[0-9a-f]+", "", _whole_subject(failure_site) or subject)
        signature = (
            f"{type(error).__name__} {failure_site.line()} {crc32(stable.encode(errors='replace'))}"
        )
    if hides:
        subject = f"Records, keys and messages are hidden by {options.HIDE_RECORDS.key}."
    # A source notes this on an error from a user's deserializer, which has made no record yet.
    if place := vars(error).get("_headrace_origin"):
        subject = f"{subject}\nFrom: {place}".lstrip()
    return Failure(
        f"{f'while {activity}' if activity else f'in {failure_site.place()}'}, {headline(error)}",
        "\n".join(filter(None, [*lines, subject])),
        failure_site.place(),
        signature,
        _may_pass(error, failure_site),
        failure_site.line(),
        failure_site.origin,
    )


def debugged(error: BaseException, failure: Failure) -> Failure:
    """Open pdb where the error was raised. Whoever has looked at it wants no restart."""
    import pdb

    log.error("%s\n%s", failure.summary, failure.details)
    pdb.post_mortem(error.__traceback__)
    return replace(failure, can_restart=False)


def _may_pass(error: BaseException, failure_site: FailureSite) -> bool:
    """Whether a restart could help."""
    is_printing = isinstance(getattr(failure_site.operator, "sink", None), PrintSink)
    if is_printing and isinstance(error, OSError):  # as when the job is piped into `head`
        return False
    lasting = RestoreError, InvalidJobError, UnsupportedError
    return isinstance(error, (Exception, SystemExit)) and not isinstance(error, lasting)


def _whole_subject(failure_site: FailureSite) -> str:
    """Long records may differ only where `shorten` cuts them."""
    try:
        return "" if failure_site.record is _NOTHING else repr(failure_site.record)
    except Exception:
        return ""


def _bare_headline(error: BaseException) -> str:
    """Without the message, which may quote a record."""
    place = getattr(error, "place", None) if isinstance(error, HeadraceError) else None
    return f"{type(error).__name__} at {place}" if place else type(error).__name__


def _headline(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    return re.sub(r"^(headrace\.errors|__main__)\.", "", text)[:4000]

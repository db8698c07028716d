"""Takes whatever may quote a record out of a history that was kept without `hide-records`."""

from typing import Any

from headrace._engine.monitor.history.archive import JobHistory
from headrace._engine.monitor.job_view import HIDDEN

_MAY_QUOTE = "failed", "restart", "failed-checkpoints", "hot-key"
"""The kinds of finding and of event whose messages have a key or an exception's message."""


def hide_records(history: JobHistory) -> None:
    """Change the history in place. Its numbers and times stay."""
    if history.hides_records:
        return
    history.hides_records = True
    for event in history.timeline.events:
        if event.kind in _MAY_QUOTE:
            event.message = HIDDEN
    view = history.view
    _hide(view["job"], "failure")
    for operator in view["operators"]:
        operator["keys"], operator["tier"] = [], operator["tier"].partition(":")[0]
    for finding in view["findings"]:
        if finding["kind"] in _MAY_QUOTE:
            _hide(finding, "message", "reason", "key")
    for checkpoint in view["checkpoints"]:
        if checkpoint["status"] == "FAILED":
            _hide(checkpoint, "note")
    for failure in view["failures"]:
        _hide(failure, "summary", "details")


def _hide(item: dict[str, Any], *fields: str) -> None:
    item.update({name: HIDDEN for name in fields if item.get(name)})

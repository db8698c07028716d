"""What all of `why`'s findings share."""

from typing import Any

from headrace._engine.monitor.control import Answer

BLOCKED = 0.5
"""A subtask that waits for room this share of its time counts as back-pressured."""


def finding(kind: str, message: str, fix: str, **details: Any) -> Answer:
    return {"kind": kind, "message": message, "fix": fix, **details}

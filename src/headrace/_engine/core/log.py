"""Diagnostics. They go to standard error, whatever the script does with the root logger."""

import logging
import sys
from typing import TextIO


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up for each line, so that redirecting it works."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
            names_itself = text.startswith("headrace ")
            sys.stderr.write(f"{text}\n" if names_itself else f"headrace: {text}\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            self.handleError(record)


log = logging.getLogger("headrace")
log.addHandler(_StandardError())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


_said_once: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Workers' log records pass the script's logger, so it drops their repeats too."""
    log.warning("%s", message, extra={"once": topic})


def _is_new(record: logging.LogRecord) -> bool:
    if (topic := getattr(record, "once", None)) is None:
        return True
    is_new = topic not in _said_once
    _said_once.add(topic)
    return is_new


log.addFilter(_is_new)


def is_terminal(stream: TextIO) -> bool:
    try:
        return stream.isatty()
    except (AttributeError, ValueError):  # it is a script's stand-in, or closed
        return False


def count_of(number: int, noun: str) -> str:
    """`1 record`, `2,000 records`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

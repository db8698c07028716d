"""A job that cannot start ends its script with a message, where a traceback would say no more."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log

_MARK = "_refuses_start"


@contextmanager
def starting() -> Iterator[None]:
    """The error is raised as ever, and a hook that the script has set is left alone."""
    try:
        yield
    except HeadraceError as error:
        setattr(error, _MARK, True)
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = _show
        raise


def _show(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    if not (frames and hasattr(error, _MARK)):
        sys.__excepthook__(kind, error, frames)
        return
    script = frames.tb_frame.f_code.co_filename
    lines = [n for frame, n in traceback.walk_tb(frames) if frame.f_code.co_filename == script]
    log.error("%s\n  (from %s, line %d)", error, script, lines[-1])

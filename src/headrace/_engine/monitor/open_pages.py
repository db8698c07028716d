"""The dashboard pages that are open, so that each can be told how the job has ended.

A page waits here between two views rather than in the browser, which slows the timers of a hidden
tab. The job's end cuts that wait short, and the server stays until each page has its last view.
"""

import threading
import time

_PAUSE_SECONDS = 1
_PATIENCE_SECONDS = 5
"""A page that has not asked for this long has been closed."""


class OpenPages:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._has_ended = False
        self._heard_at: dict[str, float] = {}

    def _open_at(self, now: float) -> dict[str, float]:
        return {page: at for page, at in self._heard_at.items() if now < at + _PATIENCE_SECONDS}

    def pause(self, page: str) -> bool:
        """Wait until the page's next view is due, and say whether the job has ended."""
        with self._changed:
            is_new, now = page not in self._heard_at, time.monotonic()
            self._heard_at = self._open_at(now) | {page: now}
            return self._changed.wait_for(lambda: self._has_ended, 0 if is_new else _PAUSE_SECONDS)

    def has_seen_the_end(self, page: str) -> None:
        with self._changed:
            self._heard_at.pop(page, None)
            self._changed.notify_all()

    def tell_of_the_end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (now := time.monotonic()) < deadline and (waiting := self._open_at(now)):
                self._changed.wait(min(deadline, max(waiting.values()) + _PATIENCE_SECONDS) - now)

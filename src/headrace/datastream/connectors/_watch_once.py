"""The watcher of a run that lists its folders only at its start.

That is a catch-up run, or a run that reads the rest of a static file set after such runs.
"""

import time
from contextlib import suppress

from headrace._engine.core.following import Followed
from headrace.datastream.connectors._watch_files import (
    CHANGING,
    COPY,
    SETTLED,
    FileChangedError,
    Sighting,
    reopened,
)
from headrace.datastream.connectors._watch_folder import FolderWatcher, WatchedFile

# Both are in quiet periods.
_PATIENCE = 1.1
_PAUSE = 0.05


class CatchUpWatcher(FolderWatcher):
    """Some files can be judged only by looking again, so a listing may take a quiet period."""

    def poll(self) -> dict[str, Followed]:
        deadline = self._clock() + _PATIENCE * self._quiet_seconds
        news = super().poll()
        while self._is_in_doubt() and self._clock() < deadline:
            time.sleep(_PAUSE * self._quiet_seconds)
            news |= super().poll()
        return news

    def _is_in_doubt(self) -> bool:
        return bool(self._unsure) or any(
            file.missing_since is not None
            or file.seen.phase == COPY
            or self._may_be_unfinished(file.seen)
            for file in self._files.values()
        )

    def _may_be_unfinished(self, seen: Sighting) -> bool:
        """Whether a reader would hold its last line back for now."""
        if seen.phase != CHANGING or not self._may_unpack:
            return False
        with suppress(FileChangedError), reopened(seen) as file:
            file.seek(seen.size - 1)
            return file.read(1) != b"\n"
        return True


class LastWatcher(CatchUpWatcher):
    """The input ends with this run, so each file's last record counts as finished."""

    def _phase_of(self, file: WatchedFile) -> str:
        return SETTLED

    def _needs_look(self, file: WatchedFile) -> bool:
        return False

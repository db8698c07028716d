"""Splits that may have more to read after they have ended, such as files in a watched folder.

The supervisor keeps a `SplitWatcher` for such a source, and passes its news of a split to the
subtask that owns the split. That subtask reads on from where it had got to, even if the split had
ended. A position holds both the news and the reader's progress, so a checkpoint is all that a new
watcher needs.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from headrace._engine.core.stored_names import FOLLOWED_POSITION


class Followed(NamedTuple):
    """Holds the parts of the position of a split that can have more to read after it has ended."""

    news: Any
    is_last: bool = False
    """Whether no news will follow, so that the split is forgotten once it has ended."""
    progress: Any = None

    @staticmethod
    def of(position: Any) -> "Followed | None":
        """Return the parts of a position, or None if it belongs to another kind of split."""
        has_form = type(position) is tuple and len(position) == 4 and type(position[0]) is str
        return Followed(*position[1:]) if has_form and position[0] == FOLLOWED_POSITION else None

    @property
    def position(self) -> tuple[Any, ...]:
        """This is the position as plain values, which a checkpoint can save."""
        return FOLLOWED_POSITION, *self


def with_news(position: Any, newer: Any) -> Any:
    """The news of the newer position, with the progress of the other."""
    return *newer[:-1], position[-1]


class SplitWatcher(ABC):
    """Looks for new and grown splits, in place of `Source.list_splits`, until the job restarts."""

    positions: dict[str, Any]
    """Where the checkpoint's splits go on from, in the order of reading. Others are forgotten."""

    @abstractmethod
    def poll(self) -> dict[str, Followed]:
        """Return the splits that are new or have more to read, in the order of reading."""

    @abstractmethod
    def size_of(self, split: str) -> int:
        """Return the split's weight, by which splits are shared out among the subtasks."""

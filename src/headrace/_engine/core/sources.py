"""The interface of sources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.following import SplitWatcher
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.generics import Generic, T_co
from headrace._engine.core.naming import public
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.reruns import InputPart, VersionedInput
from headrace._engine.core.typeinfo import TypeInformation


class Stamped(NamedTuple):
    """Stands for a list of `(record, timestamp)` pairs, and saves the cost of making them."""

    records: Sequence[Any]
    timestamps: Sequence[int | None] | None


Reading = tuple[Sequence[Any], Any] | tuple[Sequence[Any], Any, Sequence[BadRecord]]
"""Records, the position after them, and perhaps what could not be decoded on the way there."""


@public("headrace.datastream.connectors.base")
class SourceReaderContext(NamedTuple):
    """Holds what the engine tells the copy of a source that reads in one subtask."""

    wake: Callable[[str | None], None] | None = None
    """What `Source.wake` calls."""

    is_checkpointing: bool = False
    """Whether the job takes periodic checkpoints."""

    is_catching_up: bool = False
    """Whether the run ends with the input that is there now. The copy that lists is told too."""

    is_sampling: bool = False
    """Whether `headrace check` or `explain` only wants a few records. That must leave no trace."""


@public("headrace.datastream.connectors.base")
class Source(ABC, Generic[T_co]):
    """Subclass this to read your own input, and pass it to `env.from_source`.

    The input comes in splits, such as files or partitions. One subtask reads each split in order,
    from a position that checkpoints save. Only `read` is required. Each subtask gets a copy of the
    source.
    """

    provides_timestamps: bool = False
    """Whether `read` gives `(record, timestamp)` pairs in place of records."""

    splits_in_time_order: bool = False
    """Whether a split never starts before the one listed ahead of it has ended, in event time."""

    skips_bad_records: bool = False
    """Whether bad records are skipped and counted even if the job does not ask for that."""

    emits_fresh_records: bool = False
    """Whether the source keeps no reference to a record that it yields, which spares a copy."""

    can_be_sampled: bool = False
    """Whether `headrace explain` may read a few records. That must leave no trace and not wait."""

    needs_script_process: bool = False
    """Whether it reads something that only the script's process has, such as standard input."""

    reader_context: SourceReaderContext = SourceReaderContext()
    """The engine sets this before `open`. A source that wraps another one passes it on."""

    @abstractmethod
    def read(self, split: str, position: Any) -> Iterator[Reading]:
        """Yield `(records, position after them)`, and return when the split has ended.

        `position` is None at the start, and after a restore one that this method yielded. Yield
        `([], position)` when nothing is there yet: waiting here would hold up the whole worker.
        Input that cannot be decoded goes in a third item, a list of `BadRecord`s.
        """

    def list_splits(self, parallelism: int) -> Iterable[str] | Mapping[str, int]:
        """Name the splits, or map their names to their sizes so that the load is shared evenly."""
        return ["0"]

    def get_start_positions(self, splits: list[str], is_first_listing: bool) -> Mapping[str, Any]:
        """Return the positions at which newly listed splits start, for those not at None.

        It is called right after `list_splits`. A split that appears later, even while the job is
        down, is not part of the first listing.
        """
        return {}

    def get_resume_positions(
        self, positions: Mapping[str, Any], finished: frozenset[str], added: list[str]
    ) -> Mapping[str, Any]:
        """Return positions that replace the saved or the start positions when the job resumes.

        It is called after `check_resume`. `added` names the splits that a new location has brought.
        """
        return {}

    def is_bounded(self) -> bool:
        """Return whether the input ends once the listed splits have ended."""
        return True

    def ends_with_its_splits(self) -> bool:
        """Return whether a subtask's input is over once the splits that it started with end."""
        return self.is_bounded()

    def can_replay(self) -> bool:
        """Return whether the records that were read after a checkpoint come again on a restore."""
        return True

    def get_phases(self) -> Sequence["Source"]:
        """Return sources that list this one's splits in turn, if it is read in phases.

        A phase is listed once all splits before it have ended. The name of each split starts with
        the number of its phase and a slash.
        """
        return ()

    def watch_splits(
        self, prefix: str, positions: Mapping[str, Any], finished: frozenset[str]
    ) -> SplitWatcher | None:
        """Return a watcher if a split can have more to read after it has ended.

        This gets the checkpoint's splits, in place of `check_resume`. Each name starts with
        `prefix`, and so must the names that the watcher makes.
        """
        return None

    def has_finite_splits(self) -> bool:
        """Return whether each split ends.

        Splits that end are read one after another, and endless ones take turns.
        """
        return self.is_bounded()

    def get_discovery_interval(self) -> int | None:
        """Return the milliseconds between calls of `list_splits`, if new splits can appear."""
        return None

    def get_poll_interval(self) -> int:
        """Return the milliseconds until a split that had nothing is read again.

        A call of `wake` ends the wait early.
        """
        return 5

    def get_commit_interval(self) -> int | None:
        """Return the milliseconds between calls of `notify_checkpoint_complete`.

        It applies only if checkpoints are off.
        """
        return None

    def describe_origin(self, split: str, number: int | None) -> str | None:
        """Say where a record is in the input, for an error's report. This runs without `open`.

        `number` is the one that `read` gave the record through `numbered`, if it gave any.
        """
        return None if split == "0" else f"split {split!r}"

    def get_share_read(self, split: str, position: Any) -> float:
        """Return how much of an unfinished split lies before the position, from 0 to 1."""
        return 0

    def use_parsers(self, parsers: Parsers | None) -> None:
        """Accept parsers for compiled code, or None when that code stops taking the records.

        It is called between two batches.
        """

    def get_produced_type(self) -> TypeInformation | None:
        """Return the type that every record already has, or None if there is no such type."""
        return None

    def get_location(self) -> str | None:
        """Return what is read, in words. If this changes, a resuming job asks `reads_split`."""
        return None

    def reads_split(self, split: str, position: Any) -> bool | None:
        """Return whether a split that was saved under another location is still part of the input.

        If all are, they keep their positions, and the added ones start by themselves. None means
        that the source cannot tell, so the job refuses to resume.
        """
        return None

    def get_start_settings(self) -> Mapping[str, str]:
        """Return the settings that saved positions override, by names like `starting offsets`.

        A job that resumes names each one whose text has changed.
        """
        return {}

    def can_grow(self) -> bool:
        """Return whether records may be added to the input, for the next catch-up run to read.

        If not, a catch-up run reads a bounded source to its end, and refuses an unbounded one.
        """
        return True

    def get_fingerprint(self) -> str | None:
        """Return text that changes whenever bounded input does, such as a version or a checksum.

        With one, a finished job does not publish the same input again. It is called before `open`.
        """
        return None

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart] | None:
        """Return what a bounded source reads from these splits, or from all if they are None.

        The result is None if that is not known.
        """
        if (fingerprint := self.get_fingerprint()) is None:
            return None
        name = self.get_location() or f"the records of {type(self).__name__}"
        return [VersionedInput(f"source {name}", name, str(fingerprint))]

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        """Raise an error if the input no longer fits a checkpoint. No record has been read yet."""

    def open(self, runtime_context: RuntimeContext) -> None:
        """Prepare for reading. It is called once in each subtask, before `read`."""

    def add_splits(self, positions: Mapping[str, Any]) -> None:
        """Take note that this subtask now owns these splits, and starts at these positions."""

    def has_backlog(self, split: str) -> bool:
        """Return whether records exist that `read` has not got yet.

        If so, the split is not idle.
        """
        return False

    def pause(self, split: str) -> None:
        """Stop fetching a split that is ahead in event time. It is not read until `resume`."""

    def resume(self, split: str) -> None:
        """Start fetching a paused split again."""

    def wake(self, split: str | None = None) -> None:
        """Have a split that had nothing read again at once, or all splits if it is None.

        Any thread may call this.
        """
        if wake := self.reader_context.wake:
            wake(split)

    def notify_checkpoint_complete(self, checkpoint_id: int, positions: Mapping[str, Any]) -> None:
        """Take note that a checkpoint covers all records before these positions.

        A split that has ended is included until one such call has given its last position.
        """

    def close(self) -> None:
        """Release resources. It is called once in each subtask, however the job ends."""


def last_phase(source: Source) -> Source:
    """The source itself, unless it is read in phases."""
    return (source.get_phases() or [source])[-1]

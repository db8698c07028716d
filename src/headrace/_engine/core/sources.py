"""The interface of sources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.following import SplitWatcher
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.naming import public
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.reruns import InputPart, VersionedInput
from headrace._engine.core.typeinfo import TypeInformation


class Stamped(NamedTuple):
    """May stand for a list of `(record, timestamp)` pairs, which spares making them."""

    records: Sequence[Any]
    timestamps: Sequence[int | None] | None


Reading = tuple[Sequence[Any], Any] | tuple[Sequence[Any], Any, Sequence[BadRecord]]
"""Records, the position after them, and perhaps what could not be decoded on the way there."""


@public("headrace.datastream.connectors.base")
class SourceReaderContext(NamedTuple):
    """What the engine tells the copy of a source that reads in one subtask."""

    wake: Callable[[str | None], None] | None = None
    """What `Source.wake` calls."""

    is_checkpointing: bool = False
    """Whether the job takes periodic checkpoints."""

    is_catching_up: bool = False
    """Whether the run ends with the input that is there now. The copy that lists is told too."""


@public("headrace.datastream.connectors.base")
class Source(ABC):
    """Input that comes in splits, each read in order by one subtask, from a saved position.

    Only `read` is required. Each subtask gets a copy of the source.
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
        """Where newly listed splits start, if not at None. Called right after `list_splits`.

        A split that appears later, even while the job is down, is not of the first listing.
        """
        return {}

    def get_resume_positions(
        self, positions: Mapping[str, Any], finished: frozenset[str], added: list[str]
    ) -> Mapping[str, Any]:
        """Where splits go on at a resume, if not from their saved or their start positions.

        It is called after `check_resume`. `added` names the splits that a new location has brought.
        """
        return {}

    def is_bounded(self) -> bool:
        """Whether the job's input ends when the listed splits have."""
        return True

    def ends_with_its_splits(self) -> bool:
        """Whether a subtask's input is over once the splits that it started with have ended."""
        return self.is_bounded()

    def can_replay(self) -> bool:
        """Whether the records that were read after a checkpoint come again after a restore."""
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
        """Whether each split ends. Those are read one after another, endless ones in turns."""
        return self.is_bounded()

    def get_discovery_interval(self) -> int | None:
        """Milliseconds between calls of `list_splits`, for an unbounded source that gains some."""
        return None

    def get_poll_interval(self) -> int:
        """Milliseconds until a split that had nothing is read again, unless `wake` is called."""
        return 5

    def get_commit_interval(self) -> int | None:
        """Milliseconds between calls of `notify_checkpoint_complete`, if checkpoints are off."""
        return None

    def describe_origin(self, split: str, number: int | None) -> str | None:
        """Say where a record is in the input, for an error's report. This runs without `open`.

        `number` is the one that `read` gave the record through `numbered`, if it gave any.
        """
        return None if split == "0" else f"split {split!r}"

    def get_share_read(self, split: str, position: Any) -> float:
        """How much of an unfinished split lies before the position, from 0 to 1."""
        return 0

    def use_parsers(self, parsers: Parsers | None) -> None:
        """Called between two batches, when compiled code starts or stops taking the records."""

    def get_produced_type(self) -> TypeInformation | None:
        """The type that every record already has, if there is one."""
        return None

    def get_location(self) -> str | None:
        """What is read, in words. If it changes, a resume asks `reads_split`."""
        return None

    def reads_split(self, split: str, position: Any) -> bool | None:
        """Whether a split that was saved under another location is still part of the input.

        If all are, they keep their positions, and the added ones start by themselves. None means
        that the source cannot tell, so the resume is refused.
        """
        return None

    def get_start_settings(self) -> Mapping[str, str]:
        """The settings that saved positions override, under plural names like `starting offsets`.

        A resume names each one whose text has changed.
        """
        return {}

    def can_grow(self) -> bool:
        """Whether records may be added to the input, for the next catch-up run to go on with.

        If not, a catch-up run reads a bounded source to its end, and refuses an unbounded one.
        """
        return True

    def get_fingerprint(self) -> str | None:
        """Text that changes whenever bounded input does, such as a version or a checksum.

        With one, a finished job does not publish the same input again. It is asked before `open`.
        """
        return None

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart] | None:
        """What a bounded source reads from these splits, or else from all. None if not known."""
        if (fingerprint := self.get_fingerprint()) is None:
            return None
        name = self.get_location() or f"the records of {type(self).__name__}"
        return [VersionedInput(f"source {name}", name, str(fingerprint))]

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        """Raise if the input no longer fits a checkpoint. Called before any record is read."""

    def open(self, runtime_context: RuntimeContext) -> None:
        """Called once in each subtask, before `read`."""

    def add_splits(self, positions: Mapping[str, Any]) -> None:
        """This subtask now owns these splits, and will `read` them from these positions."""

    def has_backlog(self, split: str) -> bool:
        """Whether records exist that `read` has not got yet. The split then does not go idle."""
        return False

    def pause(self, split: str) -> None:
        """The split is ahead in event time, and is not read until `resume`. Stop fetching it."""

    def resume(self, split: str) -> None:
        """The paused split is read again."""

    def wake(self, split: str | None = None) -> None:
        """Call this, from any thread, to have a split that had nothing read at once. None: all."""
        if wake := self.reader_context.wake:
            wake(split)

    def notify_checkpoint_complete(self, checkpoint_id: int, positions: Mapping[str, Any]) -> None:
        """All records before these positions have gone into the job, and are in the checkpoint.

        A split that has ended is named until one such call has given its last position.
        """

    def close(self) -> None:
        """Called once in each subtask, however the job ends."""


def last_phase(source: Source) -> Source:
    """The source itself, unless it is read in phases."""
    return (source.get_phases() or [source])[-1]

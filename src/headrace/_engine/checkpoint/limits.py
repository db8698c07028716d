"""The limits on snapshots that workers send to the supervisor."""

from collections import Counter

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.core.stored_names import SPLITS, UNCOMMITTED
from headrace._engine.state.saved_pieces import sizes_in
from headrace._engine.state.serializer import Serializer

# How large these are is not up to the job, and its connectors bound them themselves.
_EXEMPT = UNCOMMITTED, SPLITS
_WAY_OUT = "or keep checkpoints in files, with FsStateBackend or FileSystemCheckpointStorage"


class SizeLimits:
    """Counts the bytes of each state in one task's snapshot."""

    def __init__(self, settings: Settings) -> None:
        self._max_state = settings[options.MAX_STATE_SIZE]
        self._frame = settings[options.FRAME_SIZE]
        self._sizes: Counter[tuple[str, str]] = Counter()

    def count_operator_state(self, operator: str, block: bytes, serializer: Serializer) -> None:
        for name, contents in serializer.loads(block).items():
            if name not in _EXEMPT:
                self._sizes[operator, name] += len(serializer.dumps(contents))

    def count_keyed_state(self, operator: str, block: bytes, serializer: Serializer) -> None:
        for name, size in sizes_in(block, serializer.loads):
            self._sizes[operator, name] += size

    def breach(self) -> str | None:
        if not self._sizes:
            return None
        (((operator, name), size),) = self._sizes.most_common(1)
        largest = f"the state {name.removeprefix('headrace.')!r} of operator {operator!r}"
        if size > self._max_state:
            return (
                f"{largest} has {size:,} bytes, and a checkpoint in memory allows a state "
                f"{self._max_state:,}. Raise max_state_size ({options.MAX_STATE_SIZE.key}), "
                f"{_WAY_OUT}"
            )
        if (total := self._sizes.total()) > self._frame:
            return (
                f"a task's snapshot has {total:,} bytes, of which {largest} has {size:,}, and a "
                f"message may have {self._frame:,}. Raise pekko.framesize (akka.framesize), "
                f"{_WAY_OUT}"
            )
        return None

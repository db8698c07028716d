"""A source's splits in a checkpoint, and which of them an edited source no longer reads."""

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import operator_contents
from headrace._engine.core.sources import Source
from headrace._engine.core.stored_names import SPLITS
from headrace._engine.operators.split_states import SplitState, restored_states
from headrace._engine.state.serializer import Serializer


def saved_splits(
    checkpoint: Checkpoint, state: OperatorState, serializer: Serializer
) -> list[list[SplitState]]:
    """Return the splits of each subtask that wrote the checkpoint."""
    return [
        restored_states(contents.get(SPLITS, ("", ()))[1], serializer)
        for contents in operator_contents(checkpoint, state, serializer)
    ]


def lost_splits(
    source: Source, checkpoint: Checkpoint, state: OperatorState, serializer: Serializer
) -> list[str] | None:
    """Name the saved splits that a source with another location no longer reads.

    An empty list means that the source has only grown. None means that it cannot tell, so that
    none of its positions can be used.
    """
    if type(source).reads_split is Source.reads_split:
        return None
    splits = (split for each in saved_splits(checkpoint, state, serializer) for split in each)
    answers = {name: source.reads_split(name, position) for name, position, *_ in splits}
    if None in answers.values():
        return None
    return [source.describe_origin(name, None) or name for name in answers if not answers[name]]

"""What a resume does about sources that have changed, and about watermarks that have gone wrong.

Workers restore a copy of the checkpoint with other metadata. The saved one is never changed.
"""

from collections.abc import Collection
from dataclasses import replace

from headrace._engine.checkpoint.metadata import OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.store import FRESH_ADVICE
from headrace._engine.core import options
from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP, Clock
from headrace._engine.core.log import log
from headrace._engine.core.settings import Settings
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.custom import CustomOperator
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.time.future import present_ms
from headrace._engine.time.stalls import describe_time


def has_ended(checkpoint: Checkpoint) -> bool:
    """Whether all input had ended, so that a resume has nothing to do but commit."""
    operators = checkpoint.metadata.operators.values()
    is_closed = all(subtask.closed for each in operators for subtask in each.subtasks)
    return is_closed and not checkpoint.metadata.drained


def announce_source(
    plan: JobPlan, source_id: str, saved: OperatorState, earlier: dict[str, str] | None
) -> None:
    """Say what the saved positions override. `earlier` has the last start's settings, if known."""
    name, location = plan.operators[source_id].name, plan.operators[source_id].location
    if location != saved.location:
        log.info(
            "%r had %s, and now has %s. What it read before keeps its position",
            name,
            saved.location,
            location,
        )
    for setting, text in plan.sources[source_id].get_start_settings().items():
        if earlier is None:
            log.info("%r keeps its saved positions, whatever its %s, %s, say", name, setting, text)
        elif earlier.get(setting, text) != text:
            log.warning(
                "the %s of %r have changed from %s to %s, which has no effect on its saved "
                "positions. To start from the new ones, without any state, %s",
                setting,
                name,
                earlier[setting],
                text,
                FRESH_ADVICE,
            )


def reopened(plan: JobPlan, checkpoint: Checkpoint, source_ids: Collection[str]) -> Checkpoint:
    """Undo the end of the input in these sources, which get more, and in all behind them."""
    saved = checkpoint.metadata.operators
    ended = {key for key in source_ids if any(each.closed for each in saved[key].subtasks)}
    if not ended or checkpoint.metadata.drained:
        return checkpoint
    for key in sorted(ended):
        if all(each.closed for each in saved[key].subtasks):
            log.warning(
                "%r had read all its input, so windows that its end fired may fire again",
                plan.operators[key].name,
            )
    behind = (key for key in plan.operators if key in saved and plan.upstream_of(key) & ended)
    return _with_operators(checkpoint, {key: _reopened(saved[key]) for key in behind})


def _reopened(state: OperatorState) -> OperatorState:
    watermarks = [each.watermark for each in state.subtasks if each.watermark < MAX_TIMESTAMP]
    subtasks = []
    for each in state.subtasks:
        # A user's operator has emitted what it held when it was closed.
        is_spent = each.closed and state.kind == CustomOperator.kind
        subtask = replace(_without_operator_state(each) if is_spent else each, closed=False)
        if subtask.watermark == MAX_TIMESTAMP:
            subtask.watermark = min(watermarks, default=MIN_TIMESTAMP)
        subtasks.append(subtask)
    return replace(state, subtasks=subtasks)


def with_checked_watermarks(
    checkpoint: Checkpoint, settings: Settings, clock: Clock, was_reset: bool
) -> Checkpoint:
    """Reset the watermarks if that is asked for, or else warn of one that looks spoilt.

    `was_reset` says that the checkpoint comes from a run that reset them. The flag has then stayed
    in a command, and to reset sound watermarks would let late records reopen committed windows.
    """
    operators = checkpoint.metadata.operators
    watermarks = (each.watermark for state in operators.values() for each in state.subtasks)
    highest = max((each for each in watermarks if each < MAX_TIMESTAMP), default=MIN_TIMESTAMP)
    limit_ms = settings[options.WATERMARK_FUTURE_LIMIT]
    is_ahead = bool(limit_ms) and highest >= present_ms(clock) + limit_ms
    if not settings[options.RESET_WATERMARKS]:
        if is_ahead:
            log.warning(
                "the saved watermark is at %s, far ahead of the clock, so records with earlier "
                "times are late. If a wrong timestamp took it there, run once with "
                "--reset-watermarks (%s: true)",
                describe_time(highest),
                options.RESET_WATERMARKS.key,
            )
        return checkpoint
    if was_reset and not is_ahead:
        log.info(
            "the last run has reset the watermarks already, so they are kept. To reset them "
            "again, first run without --reset-watermarks"
        )
        return checkpoint
    if highest > MIN_TIMESTAMP:
        log.warning(
            "resetting the watermarks, which had reached %s. Windows up to there may fire again",
            describe_time(highest),
        )
    return _with_operators(checkpoint, {key: _reset(state) for key, state in operators.items()})


def _reset(state: OperatorState) -> OperatorState:
    subtasks = [
        each if each.watermark == MAX_TIMESTAMP else replace(each, watermark=MIN_TIMESTAMP)
        for each in state.subtasks
    ]
    if state.kind == WatermarkAssigner.kind:
        subtasks = [*map(_without_operator_state, subtasks)]
    return replace(state, subtasks=subtasks)


def _without_operator_state(subtask: SubtaskState) -> SubtaskState:
    return replace(subtask, operator_states=[])


def _with_operators(checkpoint: Checkpoint, changed: dict[str, OperatorState]) -> Checkpoint:
    operators = checkpoint.metadata.operators | changed
    return replace(checkpoint, metadata=replace(checkpoint.metadata, operators=operators))

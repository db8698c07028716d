"""What a job says at its end about the records that it did not treat like the others."""

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.log import count_of, log
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.source import BAD_RECORDS
from headrace._engine.time.future import FUTURE_RECORDS


def report_odd_records(checkpoint: Checkpoint) -> None:
    for operator in checkpoint.metadata.operators.values():
        if bad := _total(operator, BAD_RECORDS):
            log.warning("%r left out %s", operator.name, count_of(bad, "bad record"))
        if wild := _total(operator, FUTURE_RECORDS):
            log.warning(
                "%r kept %s far ahead of the clock, which did not move the watermark",
                operator.name,
                count_of(wild, "record"),
            )
        if late := _total(operator, LATE_RECORDS):
            log.warning(
                "%r dropped %s that came behind the watermark. Widen the watermark's bound, or use "
                "allowed_lateness() or side_output_late_data()",
                operator.name,
                count_of(late, "late record"),
            )


def accumulators_in(checkpoint: Checkpoint) -> dict[str, int]:
    subtasks = (each for op in checkpoint.metadata.operators.values() for each in op.subtasks)
    counts = [each.counters[BAD_RECORDS] for each in subtasks if BAD_RECORDS in each.counters]
    return {BAD_RECORDS: sum(counts)} if counts else {}


def _total(operator: OperatorState, counter: str) -> int:
    return sum(subtask.counters.get(counter, 0) for subtask in operator.subtasks)

"""A whole job, run unbroken and then through crashes."""

import logging
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.arguments import describe, require_int, shorten
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import count_of, log
from headrace._engine.core.naming import public
from headrace._engine.hosts.supervision import Supervision
from headrace._engine.operators.crashing import RECORDS_READ, Crash, CrashingSource, InjectedCrash
from headrace._engine.operators.source import SourceOperator
from headrace._engine.plan.graph import with_ancestors
from headrace.datastream import DataStream, StreamExecutionEnvironment

Build = Callable[[StreamExecutionEnvironment], DataStream]

_CHECKPOINT_INTERVAL_MS = 20


@public("headrace.testing")
def assert_survives_crashes(
    build: Build, *, crashes: int = 3, seed: int = 0, configuration: Configuration | None = None
) -> list[Any]:
    """Run a job with and without crashes, and raise `AssertionError` if the outputs differ.

    `build` takes an environment, adds a job with bounded input, and returns the stream to compare.
    The order of the records is ignored. The result is that stream's records.
    """
    require_int("assert_survives_crashes", crashes, 1)
    rng = random.Random(seed)
    shares = sorted(rng.random() for _ in range(2 * crashes))
    planned = [Crash(*pair) for pair in zip(shares[::2], shares[1::2], strict=True)]

    expected, totals = _run(build, configuration, [], [])
    if not any(map(any, totals)):
        raise InvalidJobError("the job reads no record, so there is no moment to crash it")
    log.addFilter(_is_news)
    try:
        actual, _ = _run(build, configuration, planned, totals)
    finally:
        log.removeFilter(_is_news)

    lost, added = _without(expected, actual), _without(actual, expected)
    if lost or added:
        lines = [
            f"  {count_of(len(records), 'record')} only {where}: {shorten(records)}"
            for where, records in (("in the unbroken run", lost), ("after crashes", added))
            if records
        ]
        raise AssertionError(
            "\n".join(
                [
                    f"the job's output differs after crashes (crashes={crashes}, seed={seed}):",
                    *lines,
                    "A restart loses what a function keeps outside its state. Output that depends "
                    "on the clock, or on the order of parallel input, differs too.",
                ]
            )
        )
    return expected


def _is_news(record: logging.LogRecord) -> bool:
    return InjectedCrash.__name__ not in record.getMessage()


def _run(
    build: Build, configuration: Configuration | None, crashes: list[Crash], totals: list[list[int]]
) -> tuple[list[Any], list[list[int]]]:
    """The output, and how many records each subtask of each source has read."""
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    stream = build(env)
    if not isinstance(stream, DataStream):
        raise TypeError(f"the function must return the stream to compare, not {describe(stream)}")
    sources = [node for node in with_ancestors(env._nodes) if not node.inputs]
    for number, node in enumerate(sources):
        if type(node.operator) is not SourceOperator or not node.operator.source.is_bounded():
            raise InvalidJobError(
                f"crashes need bounded input that can be read again, and {node.name!r} is not: "
                "use from_collection(), files, or another bounded Source"
            )
        node.operator = CrashingSource(node.operator, crashes, totals[number] if crashes else [])

    settings = env._settings
    settings[options.RUNTIME_MODE] = "streaming"
    settings[options.TARGET], settings[options.STANDBY] = "local", False
    settings[options.BUNDLE_SIZE] = 1
    settings[options.NATIVE_TIER] = "off"
    settings[options.CHECKPOINT_DIR] = ""  # the job's real checkpoints are not a test's to resume
    settings[options.CHECKPOINT_INTERVAL] = _CHECKPOINT_INTERVAL_MS
    settings[options.CHECKPOINT_MIN_PAUSE] = _CHECKPOINT_INTERVAL_MS
    settings[options.RESTART_STRATEGY] = "fixed-delay" if crashes else "none"
    settings[options.FIXED_DELAY_ATTEMPTS] = len(crashes)
    settings[options.FIXED_DELAY] = 0
    with stream.execute_and_collect() as results:
        output = list(results)
    job = results._job
    assert isinstance(job.running, Supervision)
    last = job.running.supervisor.store.latest
    assert last
    return output, [
        [each.counters.get(RECORDS_READ, 0) for each in last.metadata.operators[source].subtasks]
        for source in job.plan.sources
    ]


def _without(records: list[Any], others: list[Any]) -> list[Any]:
    try:
        return list((Counter(records) - Counter(others)).elements())
    except TypeError:  # some cannot be hashed
        rest = records.copy()
        for other in others:
            if other in rest:
                rest.remove(other)
        return rest

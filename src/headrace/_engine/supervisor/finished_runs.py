"""Keeps a new run from publishing again what a finished run of the job has published.

A run records its input when it starts, since bounded input is what was there at that moment, and
its output when it finishes. A new run compares each of its sinks with those records:

- If every sink has already published exactly this input, there is nothing to do.
- If no sink would repeat anything, the run goes ahead.
- Anything between the two is refused, since only the user knows what is wanted.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from headrace._engine.checkpoint.ownership import LogEntry
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.rollback import Version
from headrace._engine.checkpoint.run_records import (
    Fingerprints,
    OutputRecord,
    RunRecord,
    RunRecords,
)
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.checkpoint.store import FRESH_ADVICE
from headrace._engine.core import options
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.reruns import InputPart, Likeness, OutputPlace
from headrace._engine.core.sinks import Sink
from headrace._engine.operators.client_sinks import CollectSink, PrintSink
from headrace._engine.operators.sink import sink_run_id
from headrace._engine.plan.graph import Partitioning
from headrace._engine.plan.job_plan import EdgePlan, JobPlan
from headrace._engine.process.scripts import ScriptIdentity
from headrace._engine.supervisor.catch_up import can_grow
from headrace._engine.supervisor.repeats import describe_moment
from headrace._engine.supervisor.split_assignment import Assignment


class AlreadyPublished(Exception):
    """The run has nothing to do. The message says so to the user."""


@dataclass
class _Repeat:
    """What one sink would publish again."""

    run: RunRecord
    output: OutputRecord
    part: InputPart | None
    """None if all the output came from a savepoint's state."""
    is_exact: bool

    def __str__(self) -> str:
        return f"the run that finished at {describe_moment(self.run.finished_at or 0)}"


class FinishedRuns:
    """It does nothing for a job without a folder or without bounded input."""

    def __init__(self, plan: JobPlan, folder: str | None, version: Version) -> None:
        self._version = version
        self._plan = plan
        self._folder = folder or ""
        is_bounded = any(source.is_bounded() for source in plan.sources.values())
        self._records = RunRecords(folder) if folder and is_bounded else None
        self._is_catching_up = plan.settings[options.CATCH_UP] and can_grow(plan)
        """Such a run never finishes, and leaves the record to a run that does."""
        self._inbound: dict[str, list[EdgePlan]] = defaultdict(list)
        for edge in plan.edges:
            self._inbound[edge.target].append(edge)
        self._places: dict[str, OutputPlace] = {}
        self._parts: dict[str, list[InputPart] | None] = {}
        self._parts_by_key: dict[str, list[tuple[str, InputPart]]] = {}
        """Each with the id of its source."""
        self._origin: str | None = None
        self._removed: set[str] = set()
        """Sinks' ids for the runs whose output is gone."""
        self._runs: list[RunRecord] = []
        self._run: RunRecord | None = None

    # The start

    def look_up_places(self) -> None:
        if self._records:
            found = {key: sink._output_place() for key, sink in self._plan.sinks.items()}
            self._places = {key: each for key, each in found.items() if each}

    def check(
        self, splits: Mapping[str, Assignment], origin: Checkpoint | None, last: LogEntry | None
    ) -> None:
        """Raises if a new run, from the beginning or from a savepoint, would repeat output."""
        if not (self._records and self._places):
            return
        try:
            runs = self._records.read()
        except DamagedFileError as error:
            raise RestoreError(
                f"{error}, so it is not known what earlier runs of the job have published. To go "
                f"on, which may repeat output, {FRESH_ADVICE}."
            ) from None
        if self._is_catching_up and not (runs or last):
            return
        self._describe(splits, origin)
        is_unrecorded = last and all(run.run_id != last.run_id for run in runs)
        if last and last.ending == "finished" and is_unrecorded and not origin:
            self._check_unrecorded(last.run_id)
        # Going back to a savepoint is asked for, and repeats output. Doing so twice is not.
        self._runs = [run for run in runs if not origin or run.origin == self._origin]
        if origin and self._version.has_code_of(Version.in_checkpoint(origin.metadata)):
            # This is a rollback of what other code has made of the savepoint.
            self._runs = [run for run in self._runs if run.code in ("", self._version.code)]
        repeats = {key: self._repeat_of(key) for key in self._places}
        doubled = [
            each
            for key, each in repeats.items()
            if each and not (each.output.is_empty or self._places[key].overwrites)
        ]
        published = [each for each in repeats.values() if each and not each.output.is_empty]
        if overlap := next((each for each in doubled if not each.is_exact), None):
            assert overlap.part
            raise RestoreError(
                f"the input of {self._plan.name!r} overlaps that of {overlap}, but is not the "
                f"same. Both have {overlap.part.name}, so {overlap.output.place} would get "
                "its records twice.\nGive the job only the new input, or another place for its "
                f"output, or remove the old output. To publish it all again, {FRESH_ADVICE}."
            )
        if not published:
            return
        done = published[0]
        waiting = [key for key, each in repeats.items() if not (each and each.is_exact)]
        waiting += [key for key in self._other_sinks() if not self._has_had_input(key, done.run)]
        if not waiting:
            self._require_same_script(done)
            raise AlreadyPublished(
                f"{self._plan.name!r} has nothing to do: {done} published this same input to "
                f"{done.output.place}. To publish it again, {FRESH_ADVICE}"
            )
        if doubled:
            raise RestoreError(
                f"{doubled[0].output.place} already has this input's records from "
                f"{doubled[0]}, but {self._name_of(waiting[0])} does not.\nTake the finished sink "
                "out of the job, or give it another place, or remove its old output. To publish "
                f"to both, which repeats that output, {FRESH_ADVICE}."
            )

    def _check_unrecorded(self, run_id: str) -> None:
        """The first release kept no records. Only local files show what it may have read."""
        if not self._folder.startswith("/"):
            return
        ended_ns = os.stat(f"{self._folder}/log").st_mtime_ns
        old = {
            key: part
            for key, parts in self._parts.items()
            for part in parts or ()
            if part.was_there_at(ended_ns)
        }
        for key, place in self._places.items():
            sink = self._plan.sinks[key]
            can_tell = type(sink).has_output is not Sink.has_output
            if can_tell and self._reaches(old, key) and sink.has_output(sink_run_id(run_id, key)):
                part = next(old[each] for each in self._sources_of(key) if each in old)
                raise RestoreError(
                    f"the last run of {self._plan.name!r} published to {place.name}, and left no "
                    f"record of its input. It may have read {part.name}, which is older than its "
                    "end.\nIf so, that output is complete. If not, or to publish it again, "
                    f"{FRESH_ADVICE} once."
                )

    def _require_same_script(self, done: _Repeat) -> None:
        """What another script has published from this input is not this one's output."""
        script, earlier = self._plan.script, done.run.script
        if script and earlier and not script.succeeds(other := ScriptIdentity(*earlier)):
            raise RestoreError(
                f"{other.path}, a script with the same file name, has published this input to "
                f"{done.output.place}.\n{script.ways_on(self._plan.name)}."
            )

    def doubt(self, last_run_id: str) -> str | None:
        """Why `check` could not tell whether this run repeats the last one, if it could not."""
        plan = self._plan
        if silent := [key for key in self._other_sinks() if key not in self._collectors()]:
            return f"{plan.operators[silent[0]].name!r} does not say where it publishes"
        if not self._places:
            return None
        if unknown := [key for key, parts in self._parts.items() if parts is None]:
            return f"{plan.operators[unknown[0]].name!r} does not say what it reads"
        if not (self._origin or any(run.run_id == last_run_id for run in self._runs)):
            return "that run left no record of its input"
        return None

    def _describe(self, splits: Mapping[str, Assignment], origin: Checkpoint | None) -> None:
        """A source that `splits` leaves out describes all of its input."""
        self._origin = f"{origin.folder}@{origin.metadata.timestamp}" if origin else None
        self._parts = {key: None for key in self._plan.operators if not self._inbound[key]}
        for key, source in self._plan.sources.items():
            if source.is_bounded():
                positions = {name: at for ours in splits.get(key, ()) for name, at, *_ in ours}
                is_whole = key not in splits or self._is_catching_up
                self._parts[key] = source.get_input_parts(None if is_whole else positions)
        self._parts_by_key = defaultdict(list)
        for key, parts in self._parts.items():
            for part in parts or ():
                self._parts_by_key[part.key].append((key, part))

    def _repeat_of(self, sink_id: str) -> _Repeat | None:
        """The exact repeat if there is one, or else one that overlaps."""
        place, sources = self._places[sink_id], self._sources_of(sink_id)
        found: list[_Repeat] = []
        for run, output in () if place.is_empty else self._outputs_in(place):
            repeat = self._compare(sink_id, sources, run, output)
            if repeat and (output.is_empty or self._is_still_there(sink_id, output)):
                if repeat.is_exact and not output.is_empty:
                    return repeat
                found.append(repeat)
            if place.overwrites:  # what older runs wrote may have been replaced
                break
        return min(found, key=lambda each: each.output.is_empty, default=None)

    def _outputs_in(self, place: OutputPlace) -> Iterator[tuple[RunRecord, OutputRecord]]:
        for run in reversed(self._runs):
            yield from ((run, each) for each in run.outputs if each.place == place.name)

    def _is_still_there(self, sink_id: str, output: OutputRecord) -> bool:
        if not self._plan.sinks[sink_id].has_output(output.run_id):
            self._removed.add(output.run_id)
        return output.run_id not in self._removed

    def _compare(
        self, sink_id: str, sources: list[str], run: RunRecord, output: OutputRecord
    ) -> _Repeat | None:
        """Parts are matched by their keys, since a source's id changes when the job is edited."""
        earlier = [run.inputs.get(key) for key in output.sources]
        olds = [(key, old) for each in earlier if each for key in each for old in each[key]]
        shared: dict[str, InputPart] = {}
        same_olds: set[int] = set()
        same_parts: set[int] = set()
        for number, (key, old) in enumerate(olds):
            for source, part in self._parts_by_key.get(key, ()):
                if source in sources and (likeness := part.compare(old)) is not Likeness.OTHER:
                    shared.setdefault(source, part)
                    if likeness is Likeness.SAME:
                        same_olds.add(number)
                        same_parts.add(id(part))
        is_exact = (
            None not in earlier
            and all(self._parts[key] is not None for key in sources)
            and len(same_parts) == sum(len(self._parts[key] or ()) for key in sources)
            and len(same_olds) == len(olds)
        )
        if is_exact and (shared or self._origin):
            return _Repeat(run, output, next(iter(shared.values()), None), True)
        if shared and self._reaches(shared, sink_id):
            return _Repeat(run, output, next(iter(shared.values())), False)
        return None

    def _reaches(self, old_sources: Mapping[str, Any], sink_id: str) -> bool:
        """Whether old input makes old output. A table that new records are joined with does not."""
        is_old: dict[str, bool] = {}
        for key, operator in self._plan.operators.items():  # each comes after its inputs
            edges = self._inbound[key]
            inputs: dict[int, bool] = defaultdict(bool)
            for edge in edges:
                is_side_input = edge.input_index and edge.partitioning is Partitioning.BROADCAST
                if not is_side_input:
                    side = edge.number if operator.joins_a_union else edge.input_index
                    inputs[side] |= is_old[edge.source]
            combine = all if operator.keyed else any
            is_old[key] = combine(inputs.values()) if inputs else key in old_sources
        return is_old[sink_id]

    def _sources_of(self, sink_id: str) -> list[str]:
        return sorted(key for key in self._plan.upstream_of(sink_id) if not self._inbound[key])

    def _collectors(self) -> list[str]:
        return [key for key, sink in self._plan.sinks.items() if isinstance(sink, CollectSink)]

    def _other_sinks(self) -> list[str]:
        """Those that name no place, but for `print`."""
        return [
            key
            for key in self._plan.sink_ids
            if key not in self._places and not isinstance(self._plan.sinks.get(key), PrintSink)
        ]

    def _has_had_input(self, sink_id: str, run: RunRecord) -> bool:
        """A script that collects results needs them each time."""
        return sink_id in run.other_sinks and sink_id not in self._collectors()

    def _name_of(self, sink_id: str) -> str:
        place = self._places.get(sink_id)
        return place.name if place else repr(self._plan.operators[sink_id].name)

    # The run's own record

    def begin(
        self, run_id: str, splits: Mapping[str, Assignment], origin: Checkpoint | None
    ) -> None:
        """Record the input of a run that has no checkpoint of its own yet."""
        if not (self._records and self._places) or self._is_catching_up:
            return
        if self._run or not self._parts:  # an attempt from the beginning lists its input anew
            self._describe(splits, origin)
        if _may_publish(inputs := self._inputs(), self._origin):
            self._save(RunRecord(run_id, self._origin, inputs))

    def resume(
        self,
        entry: LogEntry,
        splits: Mapping[str, Assignment],
        kept: frozenset[str],
        grown: set[str],
    ) -> None:
        """Take up the record of an unfinished run.

        `kept` has the sources that go on reading, and `grown` those of them that may have more.
        """
        if not (self._records and self._places) or self._is_catching_up:
            return
        try:
            runs = [run for run in self._records.read() if run.run_id == entry.run_id]
        except DamagedFileError:
            runs = []
        origin = entry.origin and f"{entry.origin}@{entry.origin_taken_at}"
        old = runs[0] if runs else RunRecord(entry.run_id, origin, {})
        recorded = old.inputs.keys() & map(self._first_id, kept - grown)
        if recorded.issuperset(map(self._first_id, self._plan.sources)):
            self._run = old
            return
        self._describe({key: each for key, each in splits.items() if key not in grown}, None)
        inputs = self._inputs() | {key: old.inputs[key] for key in recorded}
        if _may_publish(inputs, origin):
            self._save(replace(old, inputs=inputs))

    def _first_id(self, operator_id: str) -> str:
        """The record keeps to these ids, since an edit during the run may change the others."""
        return self._plan.operators[operator_id].first_id

    def _inputs(self) -> dict[str, Fingerprints | None]:
        return {self._first_id(key): _fingerprints(parts) for key, parts in self._parts.items()}

    def finish(self, now_ms: int) -> None:
        """Record the output, all of which is committed."""
        if not (run := self._run):
            return
        outputs = []
        for key, place in self._places.items():
            run_id = sink_run_id(run.run_id, self._first_id(key))
            is_empty = not self._plan.sinks[key].has_output(run_id)
            sources = [*map(self._first_id, self._sources_of(key))]
            outputs.append(OutputRecord(place.name, run_id, sources, is_empty))
        others = self._other_sinks()
        run.code = self._version.code
        run.script = [*self._plan.script] if self._plan.script else None
        self._save(replace(run, finished_at=now_ms, outputs=outputs, other_sinks=others))

    def _save(self, run: RunRecord) -> None:
        emptied = {each.name for each in self._places.values() if each.is_empty}

        def with_this_run(runs: list[RunRecord]) -> list[RunRecord]:
            for each in runs:
                each.outputs = [
                    output
                    for output in each.outputs
                    if output.run_id not in self._removed and output.place not in emptied
                ]
            return [*(each for each in runs if each.outputs and each.run_id != run.run_id), run]

        assert self._records
        self._records.update(with_this_run)
        self._run = run


def _may_publish(inputs: Mapping[str, Fingerprints | None], origin: str | None) -> bool:
    """A savepoint's open windows make output even if no input is left."""
    return any(inputs.values()) or bool(origin and None not in inputs.values())


def _fingerprints(parts: list[InputPart] | None) -> Fingerprints | None:
    if parts is None:
        return None
    found: Fingerprints = {}
    for part in parts:
        found.setdefault(part.key, []).append(part.fingerprint())
    return found

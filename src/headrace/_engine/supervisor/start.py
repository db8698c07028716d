"""Everything that happens before a record is read: ownership, the checkpoint, input and output."""

import random
from collections.abc import Callable

from headrace._engine.checkpoint.metadata import METADATA_FILE
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.rollback import Version
from headrace._engine.checkpoint.store import (
    CheckpointStore,
    FolderStore,
    StartRequest,
    Submission,
    job_folder,
)
from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.matching.match import match_job
from headrace._engine.operators.context import Attempt
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.messages import Deployment, NewSplits
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage.uris import absolute
from headrace._engine.supervisor.catch_up import check_catch_up
from headrace._engine.supervisor.finished_runs import FinishedRuns
from headrace._engine.supervisor.origins import SplitIds
from headrace._engine.supervisor.repeats import warn_of_repeats
from headrace._engine.supervisor.resuming import announce_source, reopened, with_checked_watermarks
from headrace._engine.supervisor.split_assignment import Assignment, SplitAssigner


class Starter:
    """Opens the job's store, and makes the deployments of each attempt."""

    def __init__(
        self,
        plan: JobPlan,
        serializer: Serializer,
        clock: Clock,
        delete: Callable[[Callable[[], None]], None],
    ) -> None:
        """`delete` runs the store's deletions."""
        self._plan = plan
        self._serializer = serializer
        self._clock = clock
        self._assigners = {
            key: SplitAssigner(
                source, plan.operators[key], serializer, plan.settings[options.CATCH_UP]
            )
            for key, source in plan.sources.items()
        }
        self.split_ids = SplitIds(plan.sources)
        self._first: Checkpoint | None = None
        self._first_matched: Checkpoint | None = None
        """The same, with its operators under this job's ids."""
        self._first_adjusted: Checkpoint | None = None
        """What workers get in its place."""
        self._follows_catch_up = False
        self._first_restored: frozenset[str] = frozenset()
        self._first_splits: dict[str, Assignment] = {}
        self._listings = 0
        self._is_accepting = False
        settings = plan.settings
        self.store = CheckpointStore()
        if directory := settings[options.CHECKPOINT_DIR]:
            folder = job_folder(absolute(directory), plan.name)
            self.store = FolderStore(folder, settings[options.CHECKPOINTS_RETAINED], delete)
        self._version = Version.of(
            (op.profile for op in plan.operators.values()), plan.script_digest
        )
        self.finished_runs = FinishedRuns(plan, self.store.folder, self._version)
        self._origin: str | None = None

    def open(self, rng: random.Random, submission: Submission) -> None:
        """Raises, with the cause and the ways on, if the job cannot start."""
        settings = self._plan.settings
        origin = None
        if path := settings[options.RECOVERY_PATH]:
            origin = self._origin = absolute(path).removesuffix(f"/{METADATA_FILE}")
        run_id = f"{rng.getrandbits(40):010x}"
        fresh, stands_by = settings[options.START_FRESH], settings[options.STANDBY]
        if stands_by and not self.store.folder:
            raise InvalidJobError(
                f"--standby ({options.STANDBY.key}) needs {options.CHECKPOINT_DIR.key}, where it "
                "finds the job to take over"
            )
        if settings[options.CATCH_UP]:
            check_catch_up(self._plan)
        try:
            self.store.open(
                StartRequest(
                    run_id, origin, fresh, self._accept, self._version, submission, stands_by
                )
            )
            self._record_input(self._first_splits)
        except BaseException as error:
            self.store.close()
            if isinstance(error, OSError) and self.store.folder and not self._is_accepting:
                latest = self.store.latest
                good = f" The last good checkpoint is {latest}." if latest else ""
                raise InvalidJobError(
                    f"the checkpoint folder {self.store.folder} cannot be used: {error}.{good}"
                ) from None
            raise
        self._announce(None if self.store.takes_over else origin)
        warn_of_repeats(self._plan, self.store)
        self.store.about_start = {
            "has_mixed_code": self._has_mixed_code(),
            "start_settings": self._start_settings(),
            "is_catch_up": settings[options.CATCH_UP],
            "resets_watermarks": settings[options.RESET_WATERMARKS],
        }
        if self._first_matched:
            self._adjust(self._first_matched)

    def _has_mixed_code(self) -> bool:
        entry, newest = self.store.entry, self.store.latest
        if not (newest and entry.checkpoints):
            return False
        is_same = self._version.may_be(Version.in_checkpoint(newest.metadata))
        return entry.has_mixed_code or not is_same

    def _start_settings(self) -> dict[str, dict[str, str]]:
        return {
            self._plan.operators[key].first_id: settings
            for key, source in self._plan.sources.items()
            if (settings := {**source.get_start_settings()})
        }

    def _adjust(self, checkpoint: Checkpoint) -> None:
        """Say how the job differs from its checkpoint, and prepare what the workers restore."""
        last = self.store.entry_naming(checkpoint)
        for key in sorted(self._plan.sources.keys() & self._first_restored):
            earlier = last.start_settings.get(self._plan.operators[key].first_id) if last else None
            announce_source(self._plan, key, checkpoint.metadata.operators[key], earlier)
        was_reset = bool(last and last.resets_watermarks)
        settings = self._plan.settings
        self._first_adjusted = with_checked_watermarks(checkpoint, settings, self._clock, was_reset)

    def _listed_anew(self) -> set[str]:
        return {key for key, assigner in self._assigners.items() if assigner.is_listed_anew}

    def _accept(self, checkpoint: Checkpoint | None) -> None:
        self._is_accepting = True  # an OSError from here is the input's or the output's
        self._first = checkpoint
        self._first_restored = frozenset()
        if checkpoint:
            match = match_job(self._plan, self._serializer, checkpoint)
            checkpoint, self._first_restored = match.checkpoint, match.restored
        self._first_matched = checkpoint
        last = self.store.entry_naming(checkpoint) if checkpoint else None
        self._follows_catch_up = bool(last and last.is_catch_up)
        self._first_splits = self._assign(checkpoint, self._first_restored)
        for sink in self._plan.sinks.values():
            sink.check()
        self.finished_runs.look_up_places()
        is_new = checkpoint is None or checkpoint.folder == self._origin
        if is_new and not (self._plan.settings[options.START_FRESH] or self.store.takes_over):
            self.finished_runs.check(self._first_splits, checkpoint, self.store.previous)
        self._is_accepting = False

    def _record_input(self, splits: dict[str, Assignment]) -> None:
        entry = self.store.entry
        if entry.checkpoints:
            kept, grown = self._first_restored, self._listed_anew()
            self.finished_runs.resume(entry, splits, kept, grown)
        else:
            self.finished_runs.begin(entry.run_id, splits, self.store.latest)

    def _announce(self, asked_origin: str | None) -> None:
        name, store, settings = self._plan.name, self.store, self._plan.settings
        if store.latest and store.latest.folder == store.entry.origin:
            log.info("starting %r from %s", name, store.latest.folder)
        elif store.latest:
            newer = ", which is newer than --from; add --fresh to go back" if asked_origin else ""
            log.info("resuming %r from %s%s", name, store.latest, newer)
        elif store.previous and store.previous.ending:
            ending, may_repeat = store.previous.ending, ""
            is_checked = ending == "finished" and not settings[options.START_FRESH]
            if is_checked and (doubt := self.finished_runs.doubt(store.previous.run_id)):
                may_repeat = f". It may repeat that run's output, since {doubt}"
            log.info("the last run of %r %s, so this one starts afresh%s", name, ending, may_repeat)
        elif store.previous and store.previous.checkpoints:
            log.info("starting %r afresh as asked, without its checkpoints", name)
        elif store.continues_run:
            log.info("the last run of %r left no checkpoint, so it starts from the beginning", name)
        if store.latest and store.latest.metadata.drained:
            log.warning("the job was drained, so windows that the drain cut short will fire again")
        if settings[options.UNALIGNED_CHECKPOINTS]:
            log.info("unaligned checkpoints are not needed here, so barriers are still aligned")

    def _assign(
        self, checkpoint: Checkpoint | None, restored: frozenset[str]
    ) -> dict[str, Assignment]:
        follows_catch_up = self._follows_catch_up and checkpoint is self._first_matched
        return {
            key: assigner.start(checkpoint if key in restored else None, follows_catch_up)
            for key, assigner in self._assigners.items()
        }

    def deployments(self, plan: JobPlan, attempt: Attempt) -> list[Deployment]:
        is_as_opened, self._plan = plan is self._plan and not attempt.number, plan
        for key, assigner in self._assigners.items():
            assigner.operator = plan.operators[key]
        checkpoint = self.store.latest
        if is_first := checkpoint is self._first:
            checkpoint = self._first_matched
        restored = self._first_restored if is_first else frozenset(self._plan.operators)
        splits = self._first_splits if is_as_opened else self._assign(checkpoint, restored)
        if not (is_as_opened or checkpoint):  # the input has been listed anew
            self._record_input(splits)
        if checkpoint := self._first_adjusted if is_first else checkpoint:
            checkpoint = reopened(plan, checkpoint, self._listed_anew())
        return [
            Deployment(plan.for_worker(n), n, attempt, checkpoint, restored, self._share(splits, n))
            for n in range(plan.workers)
        ]

    def assigner(self, source_id: str) -> SplitAssigner:
        return self._assigners[source_id]

    def discover(self, source_ids: list[str]) -> list[NewSplits]:
        """One message for each worker, or none if nothing is new."""
        found = {key: self._assigners[key].discover() for key in source_ids}
        if not any(any(assignment) for assignment in found.values()):
            return []
        self._listings += 1
        return [NewSplits(self._listings, self._share(found, n)) for n in range(self._plan.workers)]

    def _share(self, assignments: dict[str, Assignment], worker: int) -> dict[str, bytes]:
        """By source: the worker's splits, and the ids of those that are still to be read."""
        shares = {key: each[worker] for key, each in assignments.items() if worker < len(each)}
        return {
            key: self._serializer.dumps((splits, self.split_ids.of(key, splits)))
            for key, splits in shares.items()
        }

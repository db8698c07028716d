"""Which parallelism each attempt has: what was asked for, or on a cluster what fits."""

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.plan.replanning import replanned
from headrace._engine.protocol.messages import Capacity
from headrace._engine.protocol.requests import Rescale, refuse
from headrace._engine.state.serializer import Serializer

POLL_SECONDS = 0.05


class Sizing:
    """A parallelism here is the default one. Operators that have set their own keep it."""

    def __init__(self, plan: JobPlan, serializer: Serializer, capacity: Capacity | None) -> None:
        """Raises if the job cannot run at the least parallelism that it allows."""
        self.plan = plan
        self.wanted = self._current
        self._serializer = serializer
        self._capacity = capacity
        self._request: Rescale | None = None
        self._can_grow = False
        self._fixed = max(each.settings.parallelism or 1 for each in plan.operators.values())
        allowed = plan.settings[options.MIN_PARALLELISM]
        self._allowed = allowed if capacity and allowed > 0 else None
        if self._allowed and self._allowed < self.wanted:
            replanned(plan, serializer, self._allowed)

    @property
    def _current(self) -> int:
        return self.plan.settings[options.PARALLELISM]

    def _workers_at(self, parallelism: int) -> int:
        has_followers = any(
            not (each.settings.parallelism or each.settings.parallelism_of or each.settings.part_of)
            for each in self.plan.operators.values()
        )
        return max(self._fixed, parallelism if has_followers else 1)

    def accept(self, request: Rescale) -> None:
        """Raises if the job cannot run so."""
        plan = self.plan
        if plan.batch_mode:
            raise InvalidJobError("a BATCH job has no checkpoint to go on from")
        if plan.is_tied_to_script:
            raise InvalidJobError("the job reads standard input, which cannot move")
        if plan.settings[options.POST_MORTEM]:
            raise InvalidJobError("--pdb needs parallelism 1")
        operators = replanned(plan, self._serializer, request.parallelism).operators
        is_same = all(operators[k].parallelism == v.parallelism for k, v in plan.operators.items())
        if is_same and request.parallelism != self._current:
            raise InvalidJobError("each of its operators has set its own parallelism")
        self.abandon("a later rescale took its place")
        self.wanted, self._request = request.parallelism, request

    def next_plan(self) -> JobPlan | None:
        """None while there is no room for it."""
        parallelism, self._can_grow = self.wanted, False
        if self._capacity:
            least = min(self._allowed or self._current, self.wanted)
            workers = self._capacity.reserve(*map(self._workers_at, (self.wanted, least)))
            if workers is None:
                self._answer_if_short()
                return None
            if workers < self._workers_at(self.wanted):
                parallelism = workers
                log.info("running at parallelism %d until there is room for more", parallelism)
        if parallelism != self._current:
            self.plan = replanned(self.plan, self._serializer, parallelism)
        return self.plan

    @property
    def shortage(self) -> str | None:
        return self._capacity.shortage if self._capacity else None

    @property
    def is_unsettled(self) -> bool:
        return self._current != self.wanted

    def wants_restart(self) -> bool:
        """For while an attempt runs. It goes on for as long as there is no room to grow."""
        if not self.is_unsettled:
            self._answer()
            return False
        more = self._workers_at(self.wanted) - self.plan.workers
        if more <= 0 or not self._capacity:
            return True
        if not (self._can_grow or self.plan.batch_mode):
            self._can_grow = self._capacity.has_room_for(1 if self._allowed else more)
            self._answer_if_short()
        return self._can_grow

    def _answer_if_short(self) -> None:
        if self.shortage:
            self._answer()

    def _answer(self) -> None:
        if request := self._request:
            self._request = None
            request.result.set_result(None)

    def abandon(self, reason: str) -> None:
        refuse(self._request, reason)
        self._request = None

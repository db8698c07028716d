"""The ways to reach a running job: from its script, the `headrace` command and the dashboard."""

import time
from collections.abc import Callable
from concurrent.futures import Future

from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace._engine.hosts.supervision import Finale, Running
from headrace._engine.hosts.watching import Watching
from headrace._engine.monitor.control import Answer, ControlServer
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.process.signals import deaf_threads
from headrace._engine.protocol.requests import Ending, Rescale, SavepointRequest
from headrace._engine.supervisor.inquiries import Inquiry, Situation

_SUPERVISOR_PATIENCE_SECONDS = 10


class Controls:
    def __init__(
        self, job_id: str, plan: JobPlan, running: Running, cancel: Callable[[], None]
    ) -> None:
        self.started = time.time()
        self.finale: Future[Finale] = Future()
        self.watching = Watching(plan, self.describe, self.inquire)
        self._job_id = job_id
        self._name = plan.name
        self._running = running
        self._cancel = cancel
        self._server: ControlServer | None = None

    def serve(self, is_foreground: bool) -> None:
        with deaf_threads():
            try:
                self._server = ControlServer(self._job_id, self.answer)
            except OSError as error:
                log.warning("the headrace command will not find this job: %s", error)
            self.watching.start(self._savepoint_now, is_foreground)

    def end(self, finale: Finale) -> None:
        self.watching.on_end(_describe_end(finale), finale.last)
        self.finale.set_result(finale)
        self.watching.say_last_words(finale.outcome.ending, finale.last, time.time() - self.started)

    def close(self) -> None:
        if self._server:
            self._server.close()
        self.watching.close()

    def savepoint(self, directory: str | None, stop: bool, drain: bool) -> Future[str]:
        self._running.request(request := SavepointRequest(directory, stop, drain))
        return request.result

    def _savepoint_now(self, directory: str | None, stop: bool) -> str:
        """For the dashboard. A script or a command waits for a restart to end instead."""
        self.watching.observer().refuse_while_restarting()
        return self.savepoint(directory, stop, drain=False).result()

    def inquire(self, inquiry: Inquiry) -> Situation:
        self._running.request(inquiry)
        try:
            return inquiry.result.result(inquiry.patience_seconds + _SUPERVISOR_PATIENCE_SECONDS)
        except TimeoutError:
            raise HeadraceError("the job's supervisor is busy, perhaps with slow storage") from None

    def answer(self, request: Answer) -> Answer:
        match request["command"]:
            case "savepoint":
                path = self.savepoint(request["directory"], request["stop"], request["drain"])
                return {"path": path.result()}
            case "cancel":
                self._cancel()
                self.finale.result()
            case "rescale":
                self._running.request(rescale := Rescale(request["parallelism"]))
                rescale.result.result()
            case "why":
                return self.watching.why()
        return self.describe()

    def describe(self) -> Answer:
        return {
            "id": self._job_id,
            "name": self._name,
            "started": round(self.started * 1000),
            "dashboard": self.watching.url,
            **self._running.describe(),
            **(_describe_end(self.finale.result()) if self.finale.done() else {}),
        }


def _describe_end(finale: Finale) -> Answer:
    ending, error = finale.outcome.ending, finale.outcome.error
    failure = str(error) if ending is Ending.FAILED else None
    return {"status": finale.status, "ending": ending.value, "failure": failure}

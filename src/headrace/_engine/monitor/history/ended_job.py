"""The dashboard of a job that has ended, from its history."""

from headrace._engine.monitor.access import Token
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.history.archive import JobHistory
from headrace._engine.monitor.page_routes import PageRoutes

_REVISION = "saved"


class EndedJobRoutes(PageRoutes):
    """They only show the history. There is no job to stop, to save or to look a key up in."""

    def __init__(self, history: JobHistory, token: Token) -> None:
        super().__init__(token)
        self._history = history

    def view(self, revision: str | None) -> Answer:
        if revision in (None, _REVISION):
            return self._history.view
        return self._history.view | {"history": {"revision": _REVISION, **self._history.for_page()}}

"""A connection that is made again when it breaks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, TypeVar

from headrace._engine.core.errors import BadRecordError, InvalidJobError
from headrace._engine.core.log import log

T = TypeVar("T")
C = TypeVar("C")


class DatabaseSession(ABC, Generic[C]):
    _holds_no_user_code = True
    server: ClassVar[str]
    error_class: ClassVar[type[Exception]]

    def __init__(self, parameters: dict[str, Any], retries: int) -> None:
        self._parameters = parameters
        self._retries = retries
        self._connection: C | None = None

    @abstractmethod
    def _new_connection(self) -> C: ...

    @abstractmethod
    def _transaction(self, connection: C) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _may_pass(self, error: Any) -> bool:
        """Whether the trouble is the server's or the network's, and not that of what was sent."""

    @abstractmethod
    def _is_about_a_row(self, error: Any) -> bool: ...

    @abstractmethod
    def _explain(self, error: Any) -> str: ...

    def run(self, purpose: str, work: Callable[[C], T]) -> T:
        """Do `work` in one transaction. It is repeated if the outcome is not known."""
        tries = 0
        while True:
            try:
                connection = self.connect()
                with self._transaction(connection):
                    return work(connection)
            except self.error_class as error:
                may_pass, why = (
                    self._connection is None or self._may_pass(error),
                    self._explain(error),
                )
                self.close()
                if not may_pass:
                    kind = BadRecordError if self._is_about_a_row(error) else InvalidJobError
                    raise kind(f"{self.server} refused to {purpose}: {why}") from None
                if tries == self._retries:
                    raise ConnectionError(f"could not {purpose}: {why}") from None
                log.warning("trying again to %s, after: %s", purpose, why)
            time.sleep(0.5 * tries)
            tries += 1

    def run_once(self, purpose: str, work: Callable[[C], T]) -> T:
        """For a check before the start, which a server that cannot be reached fails."""
        try:
            return self.run(purpose, work)
        except ConnectionError as error:
            raise InvalidJobError(str(error)) from None
        finally:
            self.close()

    def connect(self) -> C:
        if self._connection is None:
            self._connection = self._new_connection()
        return self._connection

    def close(self) -> None:
        connection: Any = self._connection
        self._connection = None
        if connection:
            connection.close()

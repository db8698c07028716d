"""Adds to each record the row that an outside table has for its key at that moment."""

import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headrace._engine.core.arguments import describe, shorten
from headrace._engine.core.async_functions import AsyncRetryStrategy
from headrace._engine.core.batch_functions import LookupFunction
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import KeySelector
from headrace._engine.operators.batching import DROPPED, BatchingOperator


class LookupSettings(NamedTuple):
    keeps_unmatched: bool
    cache_size: int
    cache_ttl_ms: int
    timeout_ms: int
    retries: AsyncRetryStrategy[Any]
    max_batch_size: int
    max_delay_ms: int


class LookupJoinOperator(BatchingOperator):
    """One call fetches all the keys of a batch that the cache lacks.

    The cache holds only rows that were found, so a new row is seen as soon as it exists. It drops
    the row that was fetched longest ago, which is also the next to expire.
    """

    kind = "lookup_join"

    def __init__(
        self, function: LookupFunction, key_of: KeySelector, settings: LookupSettings
    ) -> None:
        super().__init__(settings.max_batch_size, settings.max_delay_ms, function, key_of)
        self._function, self._key_of, self._settings = function, key_of, settings
        self.may_drop = not settings.keeps_unmatched

    def open(self) -> None:
        self._cache: OrderedDict[Any, tuple[float, Any]] = OrderedDict()
        """For each key, when its row expires, and the row."""
        super().open()

    def results_of(self, values: list[Any]) -> Sequence[Any]:
        keys = list(map(self._key_of.get_key, values))
        rows = self._rows_for([key for key in dict.fromkeys(keys) if key is not None])
        pairs = list(zip(values, map(rows.get, keys), strict=True))
        return [DROPPED if pair[1] is None else pair for pair in pairs] if self.may_drop else pairs

    def _rows_for(self, keys: list[Any]) -> dict[Any, Any]:
        cache, now = self._cache, self.clock.monotonic()
        while cache and next(iter(cache.values()))[0] <= now:
            cache.popitem(last=False)
        rows = {key: cache[key][1] for key in keys if key in cache}
        if missing := [key for key in keys if key not in rows]:
            fetched = self._fetch(missing)
            expires_at = now + self._settings.cache_ttl_ms / 1000
            cache.update((key, (expires_at, row)) for key, row in fetched.items())
            while len(cache) > self._settings.cache_size:
                cache.popitem(last=False)
            rows |= fetched
        return rows

    def _fetch(self, keys: list[Any]) -> dict[Any, Any]:
        """Retries the keys of a call that failed, and those whose result the strategy rejects."""
        retries = self._settings.retries
        predicate = retries.get_retry_predicate()
        rejects, may_pass = predicate.result_predicate(), predicate.exception_predicate()
        found: dict[Any, Any] = {}
        attempts = 0
        while True:
            attempts += 1
            may_retry = retries.can_retry(attempts)
            try:
                answer = self._within_timeout(keys)
            except Exception as error:
                if not (may_retry and may_pass and may_pass(error)):
                    raise
            else:
                found |= _checked(answer, keys)
                if may_retry and rejects:
                    keys = [key for key in keys if rejects([found[key]] if key in found else [])]
                if not (may_retry and rejects and keys):
                    return found
            time.sleep(retries.get_backoff_time_millis(attempts) / 1000)

    def _within_timeout(self, keys: list[Any]) -> Any:
        answer: Future[Any] = Future()

        def call() -> None:
            try:
                answer.set_result(self._function.lookup(keys[:]))
            except BaseException as error:
                answer.set_exception(error)

        # An executor's thread would keep the process from ending while a call hangs.
        threading.Thread(target=call, name="headrace-lookup", daemon=True).start()
        if not wait([answer], self._settings.timeout_ms / 1000).done:
            raise TimeoutError(f"the look-up gave no answer in {self._settings.timeout_ms:,} ms")
        return answer.result()


def _checked(answer: Any, keys: list[Any]) -> dict[Any, Any]:
    if not isinstance(answer, Mapping):
        raise BadRecordError(f"a look-up must return a dict of rows by key, not {describe(answer)}")
    rows = {key: row for key in keys if (row := answer.get(key)) is not None}
    if len(rows) < len(keys) and len(answer) > len(rows):
        # A row under "7" for the key 7 would otherwise be taken for no row at all.
        asked = {_spelling(key): key for key in keys if key not in rows}
        for other in answer.keys() - keys:
            if _spelling(other) in asked:
                raise BadRecordError(
                    f"the look-up was asked for {describe(asked[_spelling(other)])}, and returned "
                    f"a row under {shorten(other)}: convert the key so that both have one type"
                )
    return rows


def _spelling(key: Any) -> Any:
    """What two keys have in common that differ only in their types, or in having a time zone."""
    if isinstance(key, tuple):
        return tuple(map(_spelling, key))
    if isinstance(key, datetime) and key.tzinfo:
        key = key.astimezone(UTC).replace(tzinfo=None)
    return str(key)

"""A lock for file systems that have none: a folder of numbered files.

The holder publishes the next number several times in each duration, and deletes the lower ones.
A rival that sees no new number for a whole duration publishes the next one itself. No clocks are
compared. The holder also keeps a file locked on its own machine, so that a rival there need not
wait to learn whether it lives.

A holder that only paused may lose the lease unawares. The ownership log then stops it.
"""

import errno
import fcntl
import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from headrace._engine.core.log import log
from headrace._engine.core.option_values import duration
from headrace._engine.process.forks import keep_from_forks
from headrace._engine.storage.base import Storage
from headrace._engine.storage.keys import parsed
from headrace._engine.storage.remote import start_daemon

_DURATION_KEY = "execution.checkpointing.lease-duration"
_RENEWALS = 5
_POLL_SECONDS = 0.2


class _Claim(NamedTuple):
    holder: str
    token: int
    seconds: float

    @property
    def witness(self) -> str:
        return os.path.join(tempfile.gettempdir(), f"headrace-lease-{self.token:x}")

    def is_alive(self) -> bool | None:
        """None unless it was made on this machine."""
        try:
            with open(self.witness, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            return None
        return False

    def remove_witness(self) -> None:
        with suppress(OSError):
            os.unlink(self.witness)


class LeasedStorage(Storage):
    def __init__(self, keys: Mapping[str, str]) -> None:
        self._lease_seconds = parsed(keys, _DURATION_KEY, duration(500), 10_000) / 1000
        self._announced: set[_Claim] = set()

    def try_lock(self, path: str, holder: str) -> Callable[[], None] | None:
        claim = _Claim(holder, int.from_bytes(os.urandom(12)), self._lease_seconds)
        return _Lease(_Folder(self, path), claim, self._announced).acquire()

    def lock_holder(self, path: str) -> str:
        claim = _Folder(self, path).last()[1]
        return claim.holder if claim else ""


class _Folder:
    def __init__(self, storage: Storage, path: str) -> None:
        self.storage = storage
        self.path = path

    def file(self, number: int) -> str:
        return f"{self.path}/{number:010}"

    def numbers(self) -> list[int]:
        names = (entry.name for entry in self.storage.list(self.path))
        return sorted(int(name) for name in names if name.isdecimal())

    def last(self) -> tuple[int, _Claim | None]:
        while numbers := self.numbers():
            try:
                data = self.storage.read_bytes(self.file(numbers[-1]))
            except OSError:
                if self.numbers()[-1:] == numbers[-1:]:
                    raise
                continue  # it was renewed meanwhile
            try:
                return numbers[-1], _Claim(**json.loads(data))
            except (ValueError, TypeError):  # damage must not lock the job out for good
                return numbers[-1], None
        return 0, None

    def publish(self, number: int, claim: _Claim) -> bool:
        if not self.storage.publish_if_absent(
            self.file(number), json.dumps(claim._asdict()).encode()
        ):
            return False
        numbers = self.numbers()
        if numbers[-1:] != [number]:
            return False
        for older in numbers[:-1]:
            self.storage.delete(self.file(older))
        return True


class _Lease:
    def __init__(self, folder: _Folder, claim: _Claim, announced: set[_Claim]) -> None:
        self._announced = announced
        self._folder = folder
        self._claim = claim
        self._is_released = threading.Event()

    def acquire(self) -> Callable[[], None] | None:
        number, rival = self._folder.last()
        if rival and self._lives(rival, number):
            return None
        self._witness = keep_from_forks(open(self._claim.witness, "xb"))  # noqa: SIM115
        fcntl.flock(self._witness, fcntl.LOCK_EX)
        try:
            is_ours = self._folder.publish(number + 1, self._claim)
            if is_ours:
                self._require_exclusion(number + 1)
        except BaseException:
            self._witness.close()  # it stays, to tell the next start that the claim is void
            raise
        if not is_ours:
            self._drop_witness()
            return None
        if rival:
            rival.remove_witness()
        self._renewer = start_daemon("headrace-lease", self._keep)
        return self._release

    def _lives(self, rival: _Claim, number: int) -> bool:
        if (is_alive := rival.is_alive()) is not None:
            return is_alive
        if rival not in self._announced:  # a standby asks again and again
            self._announced.add(rival)
            log.info(
                "waiting up to %g s to see whether %s still renews %s",
                rival.seconds,
                rival.holder,
                self._folder.path,
            )
        deadline = time.monotonic() + rival.seconds
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if (last := max(self._folder.numbers(), default=0)) != number:
                return last > 0
        return False

    def _require_exclusion(self, number: int) -> None:
        """Some servers that speak S3 ignore the condition on a write."""
        path = self._folder.file(number)
        if self._folder.storage.publish_if_absent(path, b""):
            raise OSError(
                errno.ENOTSUP,
                "the server ignores conditional writes, so it cannot keep two owners apart",
                path,
            )

    def _keep(self) -> None:
        while not self._is_released.wait(self._claim.seconds / _RENEWALS):
            with suppress(OSError):  # the server may come back
                number, claim = self._folder.last()
                if claim != self._claim:
                    break
                self._folder.publish(number + 1, self._claim)
        with suppress(OSError):
            if self._folder.last()[1] == self._claim:
                self._folder.storage.delete(self._folder.path)
            self._claim.remove_witness()

    def _release(self) -> None:
        """If the server is away, the lease runs out and the unlocked witness stays."""
        self._is_released.set()
        self._renewer.join(self._claim.seconds)
        self._witness.close()

    def _drop_witness(self) -> None:
        self._witness.close()
        self._claim.remove_witness()

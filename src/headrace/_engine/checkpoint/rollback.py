"""Whether `--from SAVEPOINT` means the savepoint itself, or the unfinished run that began there.

The same command is run again after a crash, and must then resume. But it is also how an engineer
goes back after a bad deploy. Only the job's code tells the two apart:

- The code that has run since the savepoint resumes.
- The code that wrote the savepoint rolls back to it.
- Any other code is refused, since either choice could be the wrong one.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from headrace._engine.checkpoint.metadata import METADATA_FILE, Metadata, Profile
from headrace._engine.checkpoint.ownership import LogEntry
from headrace._engine.checkpoint.reading import read_metadata
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.log import log
from headrace._engine.storage.uris import storage_for


class Version(NamedTuple):
    """Digests of a job's code. They are empty if it is not known, as in format 3."""

    code: str = ""
    """Of its functions and the plain values that they use."""
    command: str = ""
    """Of its functions and its script. It ignores a value that each process makes anew."""

    @staticmethod
    def of(profiles: Iterable[Profile], script_digest: str) -> "Version":
        profiles = list(profiles)
        if not all(each.code for each in profiles):
            return Version()
        command = _digest([script_digest, *(each.logic for each in profiles)])
        return Version(_digest(each.code for each in profiles), command if script_digest else "")

    @staticmethod
    def in_checkpoint(metadata: Metadata) -> "Version":
        return Version.of((each.profile for each in metadata.operators.values()), metadata.script)

    def has_code_of(self, other: "Version") -> bool:
        return "" != self.code == other.code

    def has_command_of(self, other: "Version") -> bool:
        return "" != self.command == other.command

    def may_be(self, other: "Version") -> bool:
        return not other.code or self.has_code_of(other) or self.has_command_of(other)


def _digest(words: Iterable[str]) -> str:
    return f"{crc32(' '.join(sorted(words)).encode()):08x}"


def checksum_of(savepoint: str) -> int | None:
    """It tells a savepoint from another at the same path. None if the savepoint is gone."""
    with suppress(OSError):
        return crc32(storage_for(savepoint).read_bytes(f"{savepoint}/{METADATA_FILE}"))
    return None


def resumes_run(last: LogEntry, job_folder: str, savepoint: str, version: Version) -> bool:
    """Whether a start from the savepoint goes on with the unfinished run. Raises if unclear."""
    checksum = checksum_of(savepoint)
    is_known = None not in (checksum, last.origin_checksum)
    if not (checksum == last.origin_checksum if is_known else savepoint == last.origin):
        return False
    if not last.checkpoints:
        return True
    running = _version_in(f"{job_folder}/{last.checkpoints[-1]}")
    if not last.has_mixed_code and (not running.code or version.has_code_of(running)):
        return True
    if version.has_code_of(_version_in(savepoint)):
        log.info("this is the code that wrote %s, so the job is rolled back to it", savepoint)
        return False
    if not last.has_mixed_code and version.has_command_of(running):
        log.warning(
            "the job's functions use other values than before, but its script is the same, so "
            "it goes on with the state that it has made since %s",
            savepoint,
        )
        return True
    raise RestoreError(
        f"the run that began from {savepoint} has had other code than this job, so it is not clear "
        "which state is wanted.\nTo go on with that run's state, leave out --from "
        "(execution.state-recovery.path). To drop it and go back to the savepoint, add --fresh "
        "(execution.state-recovery.fresh: true) for one start; the output that was committed "
        "since the savepoint is then published again."
    )


def _version_in(folder: str) -> Version:
    """If the folder is needed, loading it says what is wrong with it."""
    with suppress(DamagedFileError, OSError):
        return Version.in_checkpoint(read_metadata(folder))
    return Version()

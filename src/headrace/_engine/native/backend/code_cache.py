"""Machine code on disk, so that a job which has run before need not wait for LLVM.

An entry's key is a hash of all that decides the code: the IR, how it is optimised, the processor,
and the versions of LLVM and headrace. The IR is written anew in each run, and has the user's
functions, the types and every assumed constant in it. So an entry cannot be stale, and nothing
ever needs to be invalidated.

Whoever can write an entry can run code as this user. So the folder and each entry must belong to
the user and be closed to all others. An entry starts with a hash of its key and its code, so one
that is damaged, cut short or renamed is a miss. Entries appear by renaming, which lets any number
of processes share the folder. A cache that does not work costs time, and is never an error.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from headrace._engine.core.log import log

MAX_BYTES = 128 << 20
_VARIABLE = "HEADRACE_CODE_CACHE"
_SEAL_BYTES = 32
_SMALLEST_FILE_BYTES = 4096
# Listing the folder is the slow part of a write, so each key's first digit has a share of its own.
_SHARES = 16


def key_of(*parts: str) -> str:
    return sha256("\0".join(parts).encode()).hexdigest()


def read(key: str) -> bytes | None:
    with suppress(OSError), _share_of(key) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(key, flags, dir_fd=folder), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and _is_private(status):
                seal, code = file.read(_SEAL_BYTES), file.read(MAX_BYTES // _SHARES)
                if seal == _seal(key, code):
                    with suppress(OSError):  # the folder may be read-only
                        os.utime(file.fileno())
                    return code
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError), _share_of(key) as folder:
        draft = f"{key}.{os.urandom(8).hex()}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(draft, key, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            _trim(folder)


def _trim(folder: int) -> None:
    """Delete what has been unused for longest, until the rest fits."""
    files = []
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):  # another process trims too
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            files.append((status.st_mtime, max(status.st_size, _SMALLEST_FILE_BYTES), name))
    room = MAX_BYTES // _SHARES
    for _, size, name in sorted(files, reverse=True):
        if (room := room - size) < 0:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def _seal(key: str, code: bytes) -> bytes:
    return sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _location() -> str:
    if chosen := os.environ.get(_VARIABLE):
        return "" if chosen == "off" else os.path.abspath(chosen)
    home = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(home):
        home = os.path.expanduser("~/.cache")
    return f"{home}/headrace" if os.path.isabs(home) else ""


@contextmanager
def _share_of(key: str) -> Iterator[int]:
    """The folder of the key's entry. It is held open, so that it cannot be swapped once checked."""
    if not (location := _location()):
        raise FileNotFoundError("there is no cache")
    path = f"{location}/code-{key[0]}"
    os.makedirs(path, mode=0o700, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if not _is_private(os.fstat(folder)):
            log.debug("machine code is not cached, since %s is open to other users", path)
            raise PermissionError(path)
        yield folder
    finally:
        os.close(folder)

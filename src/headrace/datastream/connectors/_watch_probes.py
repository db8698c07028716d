"""What the operating system can say of an open file, beyond `stat`. None means that it cannot."""

import ctypes
import fcntl
import os
import signal
import struct
import sys
from functools import cache
from typing import Any

_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
_BIRTH_TIME_OFFSET = 80
_REPLY_BYTES = 256
# NFS and SMB refuse a lease for reasons of their own too.
_NETWORK_FILE_SYSTEMS = 0x6969, 0xFF534D42, 0xFE534D42


@cache
def _libc() -> Any:
    return ctypes.CDLL(None)


def birth_time(descriptor: int) -> float | None:
    """It tells a new file from a deleted one whose inode number it has been given."""
    if not hasattr(_libc(), "statx"):
        return getattr(os.fstat(descriptor), "st_birthtime", None)
    reply = ctypes.create_string_buffer(_REPLY_BYTES)
    failed = _libc().statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, reply)
    if failed or not struct.unpack_from("I", reply)[0] & _STATX_BTIME:
        return None
    seconds, nanoseconds = struct.unpack_from("qI", reply, _BIRTH_TIME_OFFSET)
    return float(seconds + nanoseconds / 1e9)


def has_writer(descriptor: int) -> bool | None:
    """Whether any process has the file open for writing, in which case Linux gives no read lease.

    Only the file's owner and root may ask.
    """
    if sys.platform != "linux":
        return None
    try:
        # A writer that comes while the lease is held sends us a signal, and SIGIO would be fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        reply = ctypes.create_string_buffer(_REPLY_BYTES)
        _libc().fstatfs(descriptor, reply)
        return None if struct.unpack_from("I", reply)[0] in _NETWORK_FILE_SYSTEMS else True
    except OSError:
        return None
    return False

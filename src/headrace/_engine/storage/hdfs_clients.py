"""Calls to HDFS through hdfs-native. Whatever fails is an OSError that names the path.

That client would wait for a silent server for ever, so its asynchronous form is used, on a thread
of its own, where a call can be cancelled.
"""

import asyncio
import errno
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.option_values import duration
from headrace._engine.storage.hdfs_umask import configured_umask
from headrace._engine.storage.keys import parsed
from headrace._engine.storage.remote import Silence, split, start_daemon

T = TypeVar("T")

_HADOOP_PREFIX = "flink.hadoop."
_TIMEOUT_KEY = f"{_HADOOP_PREFIX}ipc.client.rpc-timeout.ms"
_DEFAULT_PORT = 8020
_SEARCHES_PER_TIMEOUT = 30
# The client reports these only as text.
_ERRNOS = {
    "FileNotFoundException": errno.ENOENT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "is not a directory": errno.ENOTDIR,
    "FileAlreadyExistsException": errno.EEXIST,
    "AccessControlException": errno.EACCES,
    "QuotaExceededException": errno.EDQUOT,
}
_ERRNOS_BY_TYPE: dict[type, int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    IsADirectoryError: errno.EISDIR,
}


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    start_daemon("headrace-hdfs", loop.run_forever)
    return loop


def _as_os_error(error: BaseException, path: str) -> OSError:
    if number := _ERRNOS_BY_TYPE.get(type(error)):
        return OSError(number, os.strerror(number), path)
    # What follows the first line is a Java stack.
    text = re.split(r"\\n|\n", str(error))[0] or type(error).__name__
    if remote := re.match(r'\w*RPCError\("(?:\w+\.)*(\w+)", "(.*?)(?:"\))?$', text):
        text = f"{remote[1]}: {remote[2]}".replace('\\"', '"')
    number = next((number for sign, number in _ERRNOS.items() if sign in text), errno.EIO)
    return OSError(number, f"HDFS: {text}", path)


def _wait(path: str, call: Callable[[], Awaitable[T]], seconds: float) -> T:
    async def limited() -> T:
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                return await call()
        except BaseException as error:  # a panic in the client is no Exception
            raise TimeoutError if limit.expired() else _as_os_error(error, path) from None

    try:
        return asyncio.run_coroutine_threadsafe(limited(), _loop()).result()
    except TimeoutError:  # asyncio would drop its path on the way between threads
        raise OSError(errno.ETIMEDOUT, f"HDFS did not answer within {seconds:g} s", path) from None


def name_of(path: str) -> str:
    """A path as its namenode knows it."""
    return f"/{split(path)[1]}"


class Clients:
    """One for each cluster."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self.library = import_extra("hdfs_native", "hdfs", "An hdfs:// path")
        self.timeout_seconds = parsed(keys, _TIMEOUT_KEY, duration(100), 60_000) / 1000
        home = os.environ.get("HADOOP_HOME")
        self._folder = (
            keys.get("fs.hdfs.hadoopconf")
            or keys.get("env.hadoop.conf.dir")
            or os.environ.get("HADOOP_CONF_DIR")
            or (home and f"{home}/etc/hadoop")
        )
        self._overrides = {
            key.removeprefix(_HADOOP_PREFIX): value
            for key, value in keys.items()
            if key.startswith(_HADOOP_PREFIX)
        }
        self._clients: dict[str, Any] = {}
        self._silence = Silence()
        self._lock = threading.Lock()

    @cached_property
    def umask(self) -> int:
        return configured_umask(self._folder, self._overrides)

    def ask(self, path: str, call: Callable[[Any, str], Awaitable[Any]]) -> Any:
        """`call` gets the client and the path's name."""
        server = split(path)[0]
        self._silence.check(server, path)
        with self._lock:
            client = self._clients.get(server) or self._connect(server, path)
            self._clients[server] = client
        return self.run(path, lambda: call(client, name_of(path)))

    def run(self, path: str, call: Callable[[], Awaitable[T]]) -> T:
        """For a call on a file that is open."""
        server = split(path)[0]
        self._silence.check(server, path)
        try:
            return _wait(path, call, self.timeout_seconds)
        except TimeoutError:
            self._silence.note(server)
            self._clients.pop(server, None)  # its connection may be dead
            raise

    def _connect(self, server: str, path: str) -> Any:
        """The client passes over a namenode that refuses, but never over one that is silent."""
        client = self._new_client(server, path, self._overrides)
        services = self._name_services()
        if not (server in services if server else services):
            return client
        shuffled = {f"dfs.client.failover.random.order.{each}": "true" for each in services}
        deadline = time.monotonic() + self.timeout_seconds
        while time.monotonic() < deadline:
            try:
                probe = partial(client.get_file_info, "/")
                _wait(path, probe, self.timeout_seconds / _SEARCHES_PER_TIMEOUT)
                break
            except TimeoutError:
                client = self._new_client(server, path, self._overrides | shuffled)
            except OSError:  # the call that is to follow will say so
                break
        return client

    def _name_services(self) -> set[str]:
        text = " ".join(self._overrides)
        for name in ("core-site.xml", "hdfs-site.xml") if self._folder else ():
            with suppress(OSError):
                text += " " + Path(f"{self._folder}/{name}").read_text("latin-1")
        return set(re.findall(r"dfs\.ha\.namenodes\.([^<\s]+)", text))

    def _new_client(self, server: str, path: str, overrides: dict[str, str]) -> Any:
        try:
            return self.library.AsyncClient(f"hdfs://{server}/", overrides, self._folder or None)
        except (RuntimeError, OSError) as error:
            if server and "No NameNode hosts found" in str(error):  # a host, not a name service
                return self._new_client(f"{server}:{_DEFAULT_PORT}", path, overrides)
            advice = (
                "Name the namenode, as in hdfs://host:8020/path, or set HADOOP_CONF_DIR to a "
                "folder whose core-site.xml has an hdfs:// address as fs.defaultFS"
            )
            raise InvalidJobError(f"{path} leads to no HDFS cluster ({error}). {advice}") from None

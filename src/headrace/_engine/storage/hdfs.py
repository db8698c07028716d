"""HDFS, through hdfs-native.

That client would wait for a silent server for ever, so its asynchronous form is used, on a thread
of its own, where a call can be cancelled.
"""

import asyncio
import errno
import io
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from operator import methodcaller
from typing import Any, BinaryIO, TypeVar

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.option_values import duration
from headrace._engine.storage.base import Entry, OutputFile
from headrace._engine.storage.keys import parsed
from headrace._engine.storage.lease import LeasedStorage
from headrace._engine.storage.remote import open_ranges, split, start_daemon

T = TypeVar("T")

_HADOOP_PREFIX = "flink.hadoop."
_TIMEOUT_KEY = f"{_HADOOP_PREFIX}ipc.client.rpc-timeout.ms"
_DEFAULT_PORT = 8020
_WRITE_BYTES = 1 << 20
_RECOVERY_SECONDS = 60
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


class HdfsStorage(LeasedStorage):
    def __init__(self, keys: Mapping[str, str]) -> None:
        super().__init__(keys)
        self._library = import_extra("hdfs_native", "hdfs", "An hdfs:// path")
        self._timeout_seconds = parsed(keys, _TIMEOUT_KEY, duration(100), 60_000) / 1000
        self._folder = keys.get("fs.hdfs.hadoopconf") or keys.get("env.hadoop.conf.dir")
        self._overrides = {
            key.removeprefix(_HADOOP_PREFIX): value
            for key, value in keys.items()
            if key.startswith(_HADOOP_PREFIX)
        }
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()

    def open(self, path: str) -> BinaryIO:
        reader = self._ask(path, lambda client, name: client.read(name))

        def fetch(offset: int, length: int) -> bytes:
            data: bytes = self.run(path, lambda: reader.read_range(offset, length))
            return data

        return open_ranges(path, len(reader), fetch)

    def create(self, path: str) -> OutputFile:
        options = self._library.WriteOptions(overwrite=True, create_parent=True)

        async def begin(client: Any, name: str) -> tuple[Any, Any]:
            return client, await client.create(name, options)

        return _HdfsFile(self, path, *self._ask(path, begin))

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(self._ask(path, lambda client, name: client.get_file_info(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, path: str) -> list[Entry]:
        async def listing(client: Any, name: str) -> Any:
            return [status async for status in client.list_status(name)]

        try:
            statuses = self._ask(path, listing)
        except FileNotFoundError:
            return []
        if any(status.path == _name(path) for status in statuses):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        return sorted(map(_entry, statuses))

    def rename(self, source: str, target: str) -> None:
        self._ask(source, lambda client, name: client.rename(name, _name(target), overwrite=True))

    def publish_if_absent(self, path: str, data: bytes) -> bool:
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name}.{os.urandom(8).hex()}"
        self.write_durably(draft, io.BytesIO(data), len(data))
        try:
            self._ask(path, lambda client, name: client.rename(_name(draft), name))
        except (FileExistsError, FileNotFoundError):
            # The client repeats a call whose answer was lost, so the file may be our own.
            if self.stat(draft):
                self.delete(draft)
                return False
            return self.read_bytes(path) == data
        return True

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self._ask(path, lambda client, name: client.delete(name, recursive=True))

    def recover(self, *paths: str) -> None:
        deadline = time.monotonic() + max(self._timeout_seconds, _RECOVERY_SECONDS)
        while paths := tuple(path for path in paths if not self._try_to_close(path)):
            if time.monotonic() > deadline:
                raise OSError(errno.ETIMEDOUT, "HDFS has not yet recovered the file", paths[0])
            time.sleep(0.2)  # a datanode gets the order with its next heartbeat

    def _try_to_close(self, path: str) -> bool:
        try:
            return bool(self._ask(path, lambda client, name: client.recover_lease(name)))
        except FileNotFoundError:
            return True

    def run(self, path: str, call: Callable[[], Awaitable[T]]) -> T:
        """Wait for one call of the client, for a limited time."""

        async def limited() -> T:
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    return await call()
            except TimeoutError:
                self._clients.pop(split(path)[0], None)  # its connection may be dead
                text = f"HDFS did not answer within {self._timeout_seconds:g} s"
                raise OSError(errno.ETIMEDOUT, text, path) from None
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # a panic in the client is no Exception
                raise _as_os_error(error, path) from None

        return asyncio.run_coroutine_threadsafe(limited(), _loop()).result()

    def _ask(self, path: str, call: Callable[[Any, str], Awaitable[Any]]) -> Any:
        server = split(path)[0]
        with self._lock:
            client = self._clients.get(server) or self._connect(server, path)
            self._clients[server] = client
        return self.run(path, lambda: call(client, _name(path)))

    def _connect(self, server: str, path: str) -> Any:
        try:
            return self._library.AsyncClient(f"hdfs://{server}/", self._overrides, self._folder)
        except (RuntimeError, OSError) as error:
            if server and "No NameNode hosts found" in str(error):  # a host, not a name service
                return self._connect(f"{server}:{_DEFAULT_PORT}", path)
            advice = (
                "Name the namenode, as in hdfs://host:8020/path, or set HADOOP_CONF_DIR to a "
                "folder whose core-site.xml has an hdfs:// address as fs.defaultFS"
            )
            raise InvalidJobError(f"{path} leads to no HDFS cluster ({error}). {advice}") from None


def _name(path: str) -> str:
    return f"/{split(path)[1]}"


def _entry(status: Any) -> Entry:
    return Entry(status.path.rpartition("/")[2], status.isdir, status.length)


class _HdfsFile(OutputFile):
    def __init__(self, storage: HdfsStorage, path: str, client: Any, writer: Any) -> None:
        self._storage = storage
        self._path = path
        self._client = client
        self._writer = writer
        self._pending = bytearray()
        self._size = 0

    def write(self, data: bytes) -> None:
        self._pending += data
        self._size += len(data)
        if len(self._pending) >= _WRITE_BYTES:
            self._send()

    def sync(self) -> None:
        self.sync_so_far()
        self.close()  # until then, readers do not see the last block

    def sync_so_far(self) -> None:
        self._send()
        self._use(lambda writer: writer.hsync())

    def close(self) -> None:
        if self._writer is not None:
            self._send()
            self._use(self._close_promptly)
            self._writer = None

    async def _close_promptly(self, writer: Any) -> None:
        """The client sleeps half a second if it asks to close before the datanode has reported.

        Once readers see every byte the report has come, and giving up the lease closes the file.
        """
        closing, name, pause = asyncio.ensure_future(writer.close()), _name(self._path), 0.002
        try:
            while not (await asyncio.wait([closing], timeout=(pause := 2 * pause)))[0]:
                is_whole = len(await self._client.read(name)) == self._size
                if is_whole and await self._client.recover_lease(name):
                    return
            await closing
        finally:
            if not closing.cancel():
                closing.exception()  # or asyncio logs it

    def _send(self) -> None:
        pending, self._pending = io.BytesIO(self._pending), bytearray()
        while chunk := pending.read(_WRITE_BYTES):
            self._use(methodcaller("write", chunk))

    def _use(self, call: Callable[[Any], Awaitable[Any]]) -> None:
        # After a failure it is not known what the file holds, so nothing more may be added.
        writer, self._writer = self._writer, None
        if writer is None:
            raise OSError(errno.EBADF, "the file is closed, or has failed", self._path)
        self._storage.run(self._path, lambda: call(writer))
        self._writer = writer

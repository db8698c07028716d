"""HDFS, with no JVM."""

import asyncio
import errno
import io
import os
import posixpath
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from operator import methodcaller
from typing import Any, BinaryIO

from headrace._engine.storage.base import Entry, OutputFile
from headrace._engine.storage.hdfs_clients import Clients, name_of
from headrace._engine.storage.lease import LeasedStorage
from headrace._engine.storage.remote import open_ranges

_WRITE_BYTES = 1 << 20
_RECOVERY_SECONDS = 60


class HdfsStorage(LeasedStorage):
    def __init__(self, keys: Mapping[str, str]) -> None:
        super().__init__(keys)
        self._clients = Clients(keys)
        self._ask = self._clients.ask

    def open(self, path: str) -> BinaryIO:
        async def begin(client: Any, name: str) -> tuple[Any, bool]:
            status, reader = await client.get_file_info(name), await client.read(name)
            return reader, len(reader) < status.length or await _has_open_block(client, status)

        reader, is_open = self._ask(path, begin)
        if is_open:  # it would seem to end before its last block
            text = "HDFS: its writer has not closed it. If that died, use `hdfs debug recoverLease`"
            raise OSError(errno.EBUSY, text, path)

        def fetch(offset: int, length: int) -> bytes:
            data: bytes = self._clients.run(path, lambda: reader.read_range(offset, length))
            return data

        return open_ranges(path, len(reader), fetch)

    def create(self, path: str) -> OutputFile:
        allowed = ~self._clients.umask
        # A folder that `create` made by itself would get its parent's permissions.
        options = self._clients.library.WriteOptions(
            permission=0o666 & allowed, overwrite=True, create_parent=False
        )

        async def begin(client: Any, name: str) -> tuple[Any, Any]:
            await client.mkdirs(posixpath.dirname(name), 0o777 & allowed, create_parent=True)
            return client, await client.create(name, options)

        return _HdfsFile(self._clients, path, *self._ask(path, begin))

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
        if any(status.path == name_of(path) for status in statuses):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        return sorted(map(_entry, statuses))

    def rename(self, source: str, target: str) -> None:
        self._ask(source, lambda client, name: client.rename(name, name_of(target), overwrite=True))

    def publish_if_absent(self, path: str, data: bytes) -> bool:
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name}.{os.urandom(8).hex()}"
        self.write_durably(draft, io.BytesIO(data), len(data))
        try:
            self._ask(path, lambda client, name: client.rename(name_of(draft), name))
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
        deadline = time.monotonic() + max(self._clients.timeout_seconds, _RECOVERY_SECONDS)
        while paths := tuple(path for path in paths if not self._try_to_close(path)):
            if time.monotonic() > deadline:
                raise OSError(errno.ETIMEDOUT, "HDFS has not yet recovered the file", paths[0])
            time.sleep(0.2)  # a datanode gets the order with its next heartbeat

    def _try_to_close(self, path: str) -> bool:
        try:
            return bool(self._ask(path, lambda client, name: client.recover_lease(name)))
        except FileNotFoundError:
            return True


async def _has_open_block(client: Any, status: Any) -> bool:
    """The length leaves out a block that is being written, but the quota counts it in full."""
    if not status.blocksize or not status.replication or status.length % status.blocksize:
        return False
    used = (await client.get_content_summary(status.path)).space_consumed
    return bool(used == (status.length + status.blocksize) * status.replication)


def _entry(status: Any) -> Entry:
    name, modified = status.path.rpartition("/")[2], status.modification_time
    return Entry(name, status.isdir, status.length, modified, modified)


class _HdfsFile(OutputFile):
    def __init__(self, clients: Clients, path: str, client: Any, writer: Any) -> None:
        self._clients = clients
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
        closing, name, pause = asyncio.ensure_future(writer.close()), name_of(self._path), 0.002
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
        self._clients.run(self._path, lambda: call(writer))
        self._writer = writer

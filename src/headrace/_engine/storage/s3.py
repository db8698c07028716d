"""S3 and the servers that speak its protocol. A folder is whatever shares a prefix."""

import errno
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.storage.base import Entry, ObjectStorage, OutputFile, Upload
from headrace._engine.storage.lease import LeasedStorage
from headrace._engine.storage.remote import open_ranges, split
from headrace._engine.storage.s3_uploads import S3Upload, complete_ticket

if TYPE_CHECKING:
    from headrace._engine.storage.s3_bucket import Bucket

_CONFLICT_RETRIES = 5


class S3Storage(LeasedStorage, ObjectStorage):
    def __init__(self, keys: Mapping[str, str]) -> None:
        super().__init__(keys)
        import_extra("botocore", "s3", "An s3:// path")
        self._keys = keys
        self._buckets: dict[str, Bucket] = {}
        self._lock = threading.Lock()

    def open(self, path: str) -> BinaryIO:
        bucket, key = self._locate(path)
        head = bucket.call("head_object", key)

        def fetch(offset: int, length: int) -> bytes:
            span = f"bytes={offset}-{offset + length - 1}"
            try:
                answer = bucket.call("get_object", key, Range=span, IfMatch=head["ETag"])
            except FileExistsError:
                raise OSError(errno.ESTALE, "it was replaced while being read", path) from None
            return bytes(answer["Body"])

        return open_ranges(path, head["ContentLength"], fetch)

    def read_bytes(self, path: str) -> bytes:
        bucket, key = self._locate(path)
        return bytes(bucket.call("get_object", key)["Body"])

    def create(self, path: str) -> OutputFile:
        return S3Upload(path, *self._locate(path), is_held=False)

    def create_held(self, path: str, spare_path: str | None = None) -> Upload:
        return S3Upload(path, *self._locate(path), is_held=True, spare_path=spare_path)

    def stat(self, path: str) -> Entry | None:
        bucket, key = self._locate(path)
        name = path.rpartition("/")[2]
        # The answer to HEAD has no body, so the listing is left to say what is wrong.
        refusal = None
        try:
            if key:
                head = bucket.call("head_object", key)
                return Entry(name, False, head["ContentLength"], head.get("ETag"))
        except FileNotFoundError:
            pass
        except PermissionError as error:
            refusal = error
        # A page may be empty though more follow, as behind many deleted versions.
        pages = bucket.pages("list_objects_v2", key, Prefix=_prefix(key), MaxKeys=1)
        if any(page.get("Contents") for page in pages) or not key:
            return Entry(name, True, 0)
        if refusal:
            raise refusal
        return None

    def list(self, path: str) -> list[Entry]:
        bucket, key = self._locate(path)
        prefix, entries = _prefix(key), []
        for page in bucket.pages("list_objects_v2", key, Prefix=prefix, Delimiter="/"):
            for folder in page.get("CommonPrefixes", ()):
                entries.append(Entry(folder["Prefix"][len(prefix) : -1], True, 0))
            for file in page.get("Contents", ()):
                if file["Key"] != prefix:  # consoles make such an object to show an empty folder
                    name = file["Key"][len(prefix) :]
                    entries.append(Entry(name, False, file["Size"], file.get("ETag")))
        if any(not entry.name for entry in entries):
            raise OSError(errno.EINVAL, f"S3: keys that begin with {prefix}/ are no paths", path)
        return sorted(entries)

    def rename(self, source: str, target: str) -> None:
        old_bucket, old_key = self._locate(source)
        bucket, key = self._locate(target)
        origin = {"Bucket": old_bucket.name, "Key": old_key}
        bucket.call("copy_object", key, CopySource=origin, **bucket.write_arguments)
        old_bucket.call("delete_object", old_key)

    def publish_if_absent(self, path: str, data: bytes) -> bool:
        bucket, key = self._locate(path)
        mark = os.urandom(8).hex()
        request = {"Body": data, "IfNoneMatch": "*", "Metadata": {"writer": mark}}
        retries = 0
        while True:
            try:
                bucket.call("put_object", key, **request, **bucket.write_arguments)
                return True
            except BlockingIOError:  # a rival's write is under way, and may yet fail
                if (retries := retries + 1) > _CONFLICT_RETRIES:
                    raise
                time.sleep(0.05 * retries)
            except FileExistsError:
                break
        # The client repeats a request whose answer was lost, so the object may be our own.
        with suppress(FileNotFoundError):
            return mark in bucket.call("head_object", key)["Metadata"].values()
        return False

    def delete(self, path: str) -> None:
        bucket, key = self._locate(path)
        for page in bucket.pages("list_objects_v2", key, Prefix=key):
            found = (file["Key"] for file in page.get("Contents", ()))
            if keys := [each for each in found if f"{each}/".startswith(_prefix(key))]:
                bucket.delete_all(keys)

    def complete_upload(self, path: str, ticket: str) -> None:
        bucket, key = self._locate(path)
        complete_ticket(bucket, path, key, ticket)

    def abort_uploads(self, folder: str, is_unwanted: Callable[[str], bool]) -> None:
        bucket, key = self._locate(folder)
        for found, upload_id in bucket.uploads_under(_prefix(key)):
            if is_unwanted(found.rpartition("/")[2]):
                bucket.abort_upload(found, upload_id)

    def _locate(self, path: str) -> tuple["Bucket", str]:
        from headrace._engine.storage.s3_bucket import Bucket

        name, key = split(path)
        if not name:
            raise InvalidJobError(f"{path} names no bucket: write s3://bucket/path")
        with self._lock:
            if name not in self._buckets:
                self._buckets[name] = Bucket(name, self._keys)
            return self._buckets[name], key


def _prefix(key: str) -> str:
    return f"{key}/" if key else ""

"""Writing an object in parts, and completing it, perhaps from another process.

MinIO deletes what it knows of the parts before it publishes the object, and gives up between the
two if the client goes away. A timeout, or a kill of either, then destroys output that a checkpoint
counts on. So a held file has a spare, unless the server is Amazon's. The spare is an ordinary file
elsewhere, which no failure to publish it can destroy. If there is no place for one, the spare is a
second upload.
"""

import errno
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from headrace._engine.core.log import log
from headrace._engine.storage.base import OutputFile, Upload
from headrace._engine.storage.uris import storage_for

if TYPE_CHECKING:
    from headrace._engine.storage.s3_bucket import Bucket

_PART_BYTES = 8 << 20
_PARTS_UNTIL_DOUBLING = 1000  # an upload may have 10,000
_COMPLETES_ATOMICALLY = "AmazonS3"

_Uploads = dict[str, list[str]]
"""The tags of each upload's parts, by its id. A spare upload comes last."""
_SPARE_FILE = "spare file"
"""A ticket is the uploads as JSON, and may have the path of a spare under this name."""


def complete_ticket(bucket: "Bucket", path: str, key: str, ticket: str) -> None:
    uploads = json.loads(ticket)
    spare = uploads.pop(_SPARE_FILE, None)
    try:
        complete(bucket, key, uploads)
    except FileNotFoundError:
        # A commit deletes the spare, so a file that has been moved away is not published again.
        entry = spare and storage_for(spare).stat(spare)
        if not entry or _exists(bucket, key):
            raise
        with storage_for(spare).open(spare) as file:
            storage_for(path).write_durably(path, file, entry.size)
        log.warning("%s: the server had lost its upload, so the spare is used", path)
        with suppress(PermissionError):  # it is unseen, and only takes up room
            bucket.abort_upload(key, next(iter(uploads)))
    if spare:
        storage_for(spare).delete(spare)


def complete(bucket: "Bucket", key: str, uploads: _Uploads) -> None:
    first, *spares = uploads
    try:
        _complete_one(bucket, key, first, uploads[first])
    except FileNotFoundError as failure:
        # It exists if a rival was quicker, or if the client repeated a request that had worked.
        if not spares or _exists(bucket, key) or not _is_unpublished(bucket, key, first, failure):
            raise
        _complete_one(bucket, key, spare := spares.pop(), uploads[spare])
        log.warning("%s: the server had lost its upload, so the spare is used", failure.filename)
    for spare in spares:
        with suppress(PermissionError):  # it is unseen, and only takes up room
            bucket.abort_upload(key, spare)


def _complete_one(bucket: "Bucket", key: str, upload_id: str, tags: list[str]) -> None:
    parts = {"Parts": [{"PartNumber": n, "ETag": tag} for n, tag in enumerate(tags, 1)]}
    try:
        bucket.call("complete_multipart_upload", key, UploadId=upload_id, MultipartUpload=parts)
    except OSError as error:
        if error.errno == errno.EBADMSG:
            raise _MissingPartError(errno.ENOENT, error.strerror, error.filename) from None
        raise


def _exists(bucket: "Bucket", key: str) -> bool:
    with suppress(FileNotFoundError):
        return bool(bucket.call("head_object", key))
    return False


def _is_unpublished(bucket: "Bucket", key: str, upload_id: str, failure: OSError) -> bool:
    """An upload that is gone may have been published, and the file moved away. But then the commit
    has dropped the spare too, if it was allowed to."""
    try:
        bucket.abort_upload(key, upload_id)
    except PermissionError:
        return isinstance(failure, _MissingPartError)
    return True


class _MissingPartError(FileNotFoundError):
    """The upload is still there, so it has never been completed."""


class S3Upload(Upload):
    """A small file that is synced takes one request."""

    def __init__(
        self, path: str, bucket: "Bucket", key: str, is_held: bool, spare_path: str | None = None
    ) -> None:
        self._path = path
        self._bucket = bucket
        self._key = key
        self._is_held = is_held
        self._spare_path = spare_path
        self._spare: OutputFile | None = None
        self._pending = bytearray()
        self._uploads: _Uploads = {}
        self._parts = 0
        self._is_writable = True
        self._is_synced = False

    def write(self, data: bytes) -> None:
        self._end_writing()
        self._pending += data
        while len(self._pending) >= (size := self._part_bytes()):
            self._send(size)
        self._is_writable = True

    def sync(self) -> None:
        if self._is_synced:
            return
        if self._uploads:
            complete(self._bucket, self._key, self._send_rest())
        else:
            self._end_writing()
            self._call("put_object", Body=self._pending, **self._bucket.write_arguments)
        self._is_synced = True

    def prepare(self) -> str:
        ticket: dict[str, Any] = self._send_rest()
        if spare := self._spare:
            spare.sync()
            spare.close()
            self._spare, ticket[_SPARE_FILE] = None, self._spare_path
        return json.dumps(ticket)

    def close(self) -> None:
        uploads, self._uploads = self._uploads, {}
        self._is_writable, self._pending = False, bytearray()
        spare, self._spare = self._spare, None
        if spare and self._spare_path:
            spare.close()
            storage_for(self._spare_path).delete(self._spare_path)
        for upload_id in uploads:
            self._bucket.abort_upload(self._key, upload_id)

    def _send_rest(self) -> _Uploads:
        self._end_writing()
        if self._pending or not self._parts:
            self._send(len(self._pending))
        uploads, self._uploads = self._uploads, {}
        return uploads

    def _end_writing(self) -> None:
        """So that after a failure, nothing more can be added."""
        if not self._is_writable:
            raise OSError(errno.EBADF, "the upload has ended, or has failed", self._path)
        self._is_writable = False

    def _part_bytes(self) -> int:
        return _PART_BYTES << self._parts // _PARTS_UNTIL_DOUBLING

    def _send(self, size: int) -> None:
        if not self._uploads:
            server = self._begin()
            needs_spare = self._is_held and server != _COMPLETES_ATOMICALLY
            if needs_spare and self._spare_path:
                self._spare = storage_for(self._spare_path).create(self._spare_path)
            elif needs_spare:
                self._begin()
        if self._spare:
            self._spare.write(bytes(self._pending[:size]))
        self._parts += 1
        part = {"Body": self._pending[:size], "PartNumber": self._parts}
        for upload_id, tags in self._uploads.items():
            tags.append(self._call("upload_part", UploadId=upload_id, **part)["ETag"])
        del self._pending[:size]

    def _begin(self) -> str:
        """Returns what the server calls itself."""
        begun = self._call("create_multipart_upload", **self._bucket.write_arguments)
        self._uploads[begun["UploadId"]] = []
        return str(begun["ResponseMetadata"]["HTTPHeaders"].get("server"))

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self._bucket.call(operation, self._key, **arguments)

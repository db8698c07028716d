"""A two-phase sink of text files: written under hidden names, and published by renaming."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.errors import InvalidJobError, RestoreError, UnsupportedError
from headrace._engine.core.sinks import Sink, SinkContext, SinkWriter
from headrace._engine.core.unsupported import unsupported_class
from headrace._engine.storage.uris import absolute, storage_for
from headrace.common.serialization import Encoder
from headrace.datastream.connectors._file_sink_options import (
    NO_COMPACTION,
    BucketAssigner,
    OutputFileConfig,
    RollingPolicy,
)
from headrace.datastream.connectors._part_files import (
    STAGED_SUFFIX,
    Committable,
    Layout,
    PartWriter,
)

StreamingFileSink = unsupported_class("StreamingFileSink", "Use sink_to() with a FileSink.")


@dataclass
class FileSink(Sink):
    """A file that is visible is complete, and is never changed or removed."""

    _layout: Layout
    _only_reads_records = True

    @staticmethod
    def for_row_format(
        base_path: str | os.PathLike[str], encoder: Encoder
    ) -> "FileSink.RowFormatBuilder":
        call = "for_row_format"
        if not os.fspath(require_instance(call, base_path, str, os.PathLike)):
            raise ValueError(f"{call}() needs the path of a folder")
        layout = Layout(
            absolute(base_path),
            require_instance(call, encoder, Encoder)._charset,
            BucketAssigner.date_time_bucket_assigner(),
            RollingPolicy.default_rolling_policy(),
            OutputFileConfig.builder().build(),
        )
        return FileSink.RowFormatBuilder(layout)

    @staticmethod
    def for_bulk_format(base_path: str, writer_factory: object) -> NoReturn:
        raise UnsupportedError(
            "for_bulk_format() is not supported. Use for_row_format(), or subclass Sink in "
            "headrace.datastream.connectors.base."
        )

    def get_location(self) -> str:
        return f"the output {self._layout.folder}"

    def check(self) -> None:
        folder = self._layout.folder
        probe = f"{folder}/.probe-{os.urandom(8).hex()}"
        try:
            storage_for(folder).write_durably(probe, io.BytesIO(), 0)
            storage_for(folder).delete(probe)
        except OSError as error:
            raise InvalidJobError(
                f"the output folder {folder} cannot be written: {error.strerror or error}"
            ) from None

    def create_writer(self, context: SinkContext) -> SinkWriter:
        return PartWriter(self._layout, context)

    def commit(self, committable: Committable) -> None:
        staged, target, length, is_whole = committable
        storage = storage_for(target)
        if _is_published(target, length):
            return
        with suppress(FileNotFoundError):  # a rival may have published it meanwhile
            if (entry := storage.stat(staged)) and entry.size < length:
                raise RestoreError(
                    f"{staged} should hold {length:,} bytes of output, but has {entry.size:,}. "
                    f"{_way_on(target)}"
                )
            if not is_whole:
                # A copy, since the writer of a savepoint or an old owner may still have it open.
                with storage.open(staged) as file:
                    staged = f"{staged}.{os.urandom(4).hex()}"
                    storage.write_durably(staged, file, length)
            storage.rename(staged, target)
            return
        if not _is_published(target, length):
            raise RestoreError(
                f"output is missing: neither {target} nor {committable[0]} is there. "
                f"{_way_on(target)}"
            )

    def abort_unfinished(self, context: SinkContext) -> None:
        ours = re.compile(
            rf"\..*-{context.get_run_id()}-(\d+)-(\d+)-.*{re.escape(STAGED_SUFFIX)}.*"
        )
        bucket = self._layout.buckets._folder(0)
        for folder, name in _files(self._layout.folder, bucket.count("/") + 1 if bucket else 0):
            match = ours.fullmatch(name)
            if match and (int(match[1]), int(match[2])) < context.get_attempt():
                storage_for(folder).delete(f"{folder}/{name}")

    class RowFormatBuilder:
        def __init__(self, layout: Layout) -> None:
            self._layout = layout

        def with_bucket_assigner(self, bucket_assigner: BucketAssigner) -> Self:
            require_instance("with_bucket_assigner", bucket_assigner, BucketAssigner)
            self._layout = replace(self._layout, buckets=bucket_assigner)
            return self

        def with_rolling_policy(self, rolling_policy: RollingPolicy) -> Self:
            require_instance("with_rolling_policy", rolling_policy, RollingPolicy)
            self._layout = replace(self._layout, rolling=rolling_policy)
            return self

        def with_output_file_config(self, output_file_config: OutputFileConfig) -> Self:
            require_instance("with_output_file_config", output_file_config, OutputFileConfig)
            self._layout = replace(self._layout, names=output_file_config)
            return self

        def with_bucket_check_interval(self, interval: int) -> Self:
            """No effect: the rolling policy is asked at each batch and checkpoint."""
            require_int("with_bucket_check_interval", interval, 1)
            return self

        def enable_compact(self, strategy: object, compactor: object) -> NoReturn:
            raise UnsupportedError(f"enable_compact() is not supported. {NO_COMPACTION}")

        def disable_compact(self) -> Self:
            return self

        def build(self) -> "FileSink":
            return FileSink(self._layout)


def _is_published(target: str, length: int) -> bool:
    entry = storage_for(target).stat(target)
    return entry is not None and (entry.size >= length or entry.size == 0)


def _way_on(target: str) -> str:
    return (
        "Put the file back. If it was published and has been moved away, or to go on without its "
        f"records, create an empty file named {target}"
    )


def _files(folder: str, depth: int) -> Iterator[tuple[str, str]]:
    for entry in storage_for(folder).list(folder):
        if not entry.is_folder:
            yield folder, entry.name
        elif depth:
            yield from _files(f"{folder}/{entry.name}", depth - 1)

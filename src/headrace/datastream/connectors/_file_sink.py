"""A two-phase sink of files, which are written unseen and published when a checkpoint is done."""

import os
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from headrace._engine.core.arguments import require_instance, require_int, require_path, shorten
from headrace._engine.core.bulk import BulkWriterFactory
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace._engine.core.unsupported import unsupported_class
from headrace._engine.storage.uris import absolute, storage_for
from headrace.common.serialization import Encoder
from headrace.datastream.connectors._buckets import BucketAssigner
from headrace.datastream.connectors._file_sink_options import (
    NO_COMPACTION,
    OnCheckpointRollingPolicy,
    OutputFileConfig,
    RollingPolicy,
)
from headrace.datastream.connectors._part_commits import (
    Committable,
    clear_earlier_attempts,
    publish,
)
from headrace.datastream.connectors._part_files import BulkPartWriter, Layout, LinePartWriter
from headrace.datastream.connectors._part_stream import COMPRESSIONS
from headrace.datastream.connectors._rerun_files import has_part_file

StreamingFileSink = unsupported_class("StreamingFileSink", "Use sink_to() with a FileSink.")


@dataclass
class FileSink(Sink):
    """Writes records to files in a folder. Start with `for_row_format` or `for_bulk_format`.

    A file becomes visible only when it is complete, and is never changed or removed after that.
    """

    _layout: Layout

    def __post_init__(self) -> None:
        self._only_reads_records = isinstance(self._layout.format, str)

    @staticmethod
    def for_row_format(
        base_path: str | os.PathLike[str], encoder: Encoder
    ) -> "FileSink.RowFormatBuilder":
        """Return a builder for a sink that writes a line of text for each record."""
        call = "for_row_format"
        folder = _folder(call, base_path)
        charset = require_instance(call, encoder, Encoder)._charset
        return FileSink.RowFormatBuilder(
            _default_layout(folder, charset, RollingPolicy.default_rolling_policy())
        )

    @staticmethod
    def for_bulk_format(
        base_path: str | os.PathLike[str], writer_factory: BulkWriterFactory
    ) -> "FileSink.BulkFormatBuilder":
        """Return a builder for a sink in a format such as Parquet. Checkpoints end its files."""
        call = "for_bulk_format"
        folder = _folder(call, base_path)
        require_instance(call, writer_factory, BulkWriterFactory)
        return FileSink.BulkFormatBuilder(
            _default_layout(folder, writer_factory, RollingPolicy.on_checkpoint_rolling_policy())
        )

    def get_location(self) -> str:
        return f"the output {self._layout.folder}"

    def check(self) -> None:
        folder = self._layout.folder
        try:
            storage_for(folder).check_writable(folder)
        except OSError as error:
            raise InvalidJobError(
                f"the output folder {folder} cannot be written: {error.strerror or error}"
            ) from None

    def has_output(self, run_id: str) -> bool:
        return has_part_file(self._layout.folder, run_id)

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        if self._publishes_at_once():
            return DeliveryGuarantee.AT_LEAST_ONCE
        return DeliveryGuarantee.EXACTLY_ONCE

    def _publishes_at_once(self) -> bool:
        return self.get_job_guarantee() is DeliveryGuarantee.NONE and not self.is_job_bounded()

    def create_writer(self, context: SinkContext) -> SinkWriter:
        layout = self._layout
        if self._publishes_at_once():
            layout = replace(layout, publishes_at_once=True)
            if layout.rolling._at_checkpoints:  # its files would never end
                layout = replace(layout, rolling=RollingPolicy.default_rolling_policy())
        if isinstance(layout.format, str):
            return LinePartWriter(layout, context, layout.format)
        return BulkPartWriter(layout, context, layout.format)

    def commit(self, committable: Committable | list[Committable]) -> None:
        publish(committable if isinstance(committable, list) else [committable])

    def abort_unfinished(self, context: SinkContext) -> None:
        clear_earlier_attempts(self._layout.folder, self._layout.buckets._depth(), context)

    class BaseBuilder:
        """Collects the settings that file sinks of every format have."""

        def __init__(self, layout: Layout) -> None:
            self._layout = layout

        def with_bucket_assigner(self, bucket_assigner: BucketAssigner) -> Self:
            """Choose the folder of each record. By default there is a folder for each hour."""
            require_instance("with_bucket_assigner", bucket_assigner, BucketAssigner)
            if bucket_assigner._follows_clock and bucket_assigner._format is None:
                raise TypeError(
                    "with_bucket_assigner() needs a BucketAssigner that defines "
                    "get_bucket_id(element, context)"
                )
            self._layout = replace(self._layout, buckets=bucket_assigner)
            return self

        def with_rolling_policy(self, rolling_policy: RollingPolicy) -> Self:
            """Choose when a file ends and the next one begins."""
            require_instance("with_rolling_policy", rolling_policy, RollingPolicy)
            self._layout = replace(self._layout, rolling=rolling_policy)
            return self

        def with_output_file_config(self, output_file_config: OutputFileConfig) -> Self:
            """Choose the prefix and the suffix of the files' names."""
            require_instance("with_output_file_config", output_file_config, OutputFileConfig)
            self._layout = replace(self._layout, names=output_file_config)
            return self

        def with_compression(self, compression: str) -> Self:
            """Compress with `gzip` or `zstd`, which adds `.gz` or `.zst` to each file's name.

            PyFlink does not have this.
            """
            call = "with_compression"
            chosen = COMPRESSIONS.get(require_instance(call, compression, str).lower())
            if chosen is None:
                raise ValueError(f"{call}() needs 'gzip' or 'zstd', not {shorten(compression)}")
            if getattr(self._layout.format, "_compresses_itself", False):
                raise ValueError(
                    f"{call}() would hide this format from its readers. It compresses inside "
                    "the file: choose how where you make its writer"
                )
            chosen.new_compressor()  # a missing extra shows now
            self._layout = replace(self._layout, compression=chosen)
            return self

        def with_bucket_check_interval(self, interval: int) -> Self:
            """Do nothing, because the rolling policy is asked at each batch and checkpoint."""
            require_int("with_bucket_check_interval", interval, 1)
            return self

        def enable_compact(self, strategy: object, compactor: object) -> NoReturn:
            """Raise `UnsupportedError`, because small files are never merged."""
            raise UnsupportedError(f"enable_compact() is not supported. {NO_COMPACTION}")

        def disable_compact(self) -> Self:
            """Do nothing, because compaction is always off."""
            return self

        def build(self) -> "FileSink":
            """Return the sink, to pass to `sink_to`."""
            return FileSink(self._layout)

    class RowFormatBuilder(BaseBuilder):
        """Builds a sink that writes a line for each record."""

    class BulkFormatBuilder(BaseBuilder):
        """Builds a sink whose files are in a format such as Parquet, Avro or CSV."""

        def with_rolling_policy(self, rolling_policy: RollingPolicy) -> Self:
            """Accept `on_checkpoint_rolling_policy()`, the only one that a bulk format allows."""
            if not isinstance(rolling_policy, OnCheckpointRollingPolicy):
                raise ValueError(
                    "with_rolling_policy() needs on_checkpoint_rolling_policy() for a bulk "
                    "format, whose files cannot be cut short"
                )
            return self


def _folder(call: str, base_path: str | os.PathLike[str]) -> str:
    if not require_path(call, base_path):
        raise ValueError(f"{call}() needs the path of a folder")
    return absolute(base_path)


def _default_layout(folder: str, format: str | BulkWriterFactory, rolling: RollingPolicy) -> Layout:
    names = OutputFileConfig("part", "" if isinstance(format, str) else format._suffix)
    return Layout(folder, format, BucketAssigner.date_time_bucket_assigner(), rolling, names)

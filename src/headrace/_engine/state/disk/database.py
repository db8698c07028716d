"""The little of RocksDB that state needs: rows of bytes, ranges of them, and sets of files."""

from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from typing import Any

from headrace._engine.core.extras import import_extra
from headrace._engine.process.threads import on_new_thread
from headrace._engine.state.disk.encoding import PREFIX_BYTES, group_prefix

Row = tuple[bytes, bytes]

_MEGABYTE = 1 << 20
_FILE_BYTES = 64 * _MEGABYTE
_ROWS_TO_DELETE_AS_A_RANGE = 1024
_ROWS_TO_READ_ON_TWO_THREADS = 1024


def import_rocksdb() -> Any:
    return import_extra("rocksdict", "rocksdb", "the RocksDB state backend")


def shared_options(memory: int) -> Any:
    """For all databases of a worker, which share `memory` bytes of write buffers and blocks."""
    rocks = import_rocksdb()
    cache = rocks.Cache(memory // 2)
    blocks = rocks.BlockBasedOptions()
    blocks.set_block_cache(cache)
    blocks.set_block_size(4096)
    blocks.set_bloom_filter(10, False)
    # Indexes and filters grow with the state, so they too are cached, in small partitions.
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_index_type(rocks.BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    blocks.set_pin_top_level_index_and_filter(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)  # every read asks each of these files

    options = rocks.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_prefix_extractor(rocks.SliceTransform.create_fixed_prefix(PREFIX_BYTES))
    options.set_write_buffer_manager(rocks.WriteBufferManager(memory // 2, False))
    options.set_write_buffer_size(buffer := min(memory // 4, _FILE_BYTES))
    # Levels and files are sized to match, or a few small buffers would have all state rewritten.
    options.set_target_file_size_base(max(buffer, 4 * _MEGABYTE))
    options.set_max_bytes_for_level_base(4 * max(buffer, _MEGABYTE))
    options.set_compression_type(rocks.DBCompressionType.lz4())
    options.set_level_compaction_dynamic_level_bytes(True)
    options.set_max_background_jobs(3)
    options.set_max_open_files(400)
    # Without this, deleted rows would stay in files and checkpoints for as long as a job is idle.
    options.add_compact_on_deletion_collector_factory(0, 0, 0.5)
    options.set_max_manifest_file_size(_MEGABYTE // 4)
    options.set_max_log_file_size(_MEGABYTE)
    options.set_keep_log_file_num(1)
    options.set_stats_dump_period_sec(0)
    return options


class Reader:
    """The rows as they were when it was made. Several scans may take turns with one reader."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator

    def get(self, key: bytes) -> bytes:
        """The value of a row that exists."""
        ((_, data),) = self.page(key[:PREFIX_BYTES], key[PREFIX_BYTES:], 1)
        return data

    def page(self, prefix: bytes, start: bytes, limit: int) -> list[Row]:
        """At most `limit` rows from `prefix + start` on, and about a megabyte."""
        iterator, room = self._iterator, _MEGABYTE
        rows: list[Row] = []
        iterator.seek(prefix + start)
        while iterator.valid():
            rows.append((iterator.key(), data := iterator.value()))
            room -= len(data)
            if len(rows) == limit or room < 0:
                break
            iterator.next()
        iterator.status()
        return rows

    def rows(self, prefix: bytes, start: bytes = b"", page: int = 256) -> Iterator[Row]:
        while rows := self.page(prefix, start, page):
            yield from rows
            start = after(rows[-1][0], len(prefix))


def after(key: bytes, prefix_bytes: int = PREFIX_BYTES) -> bytes:
    """The `start` of a scan that goes on behind this row."""
    return key[prefix_bytes:] + b"\0"


class Database:
    """Checkpoints are its only durability, so it keeps no write-ahead log."""

    def __init__(self, folder: Path, options: Any) -> None:
        self._rocks = rocks = import_rocksdb()
        self._folder = folder
        self._options = options
        self._db = rocks.Rdict(str(folder), options)
        writing = rocks.WriteOptions()
        writing.disable_wal = True
        self._db.set_write_options(writing)
        # Bounds on an iterator are not safe in rocksdict, so a scan ends with its prefix.
        self._scanning = rocks.ReadOptions()
        self._scanning.set_prefix_same_as_start(True)
        self.get = self._db.get

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        """The rows' values. RocksDB reads without the GIL, so two threads share a long list."""
        if len(keys) < _ROWS_TO_READ_ON_TWO_THREADS:
            return list(self.get(keys))
        half = len(keys) // 2
        second = on_new_thread(partial(self.get, keys[half:]), "headrace-rocksdb-reader")
        try:
            return [*self.get(keys[:half]), *second.result()]
        finally:
            wait([second])  # the database must not close under it

    def reader(self) -> Reader:
        return Reader(self._db.iter(self._scanning))

    def rows_with(self, part: bytes) -> Iterator[bytes]:
        """The values of all rows whose keys have these bytes behind the prefix."""
        reading = self._rocks.ReadOptions()
        reading.set_total_order_seek(True)
        for key in self._db.keys(read_opt=reading):
            if part in key[PREFIX_BYTES:]:
                yield self.get(key)

    def write(self, rows: Iterable[tuple[bytes, bytes | None]]) -> None:
        """None deletes."""
        batch = self._rocks.WriteBatch(raw_mode=True)
        for key, data in rows:
            if data is None:
                del batch[key]
            else:
                batch[key] = data
        self._db.write(batch)

    def delete_prefix(self, prefix: bytes) -> None:
        """Deleting a range slows reads until the next flush, so few rows go one by one."""
        reader = self.reader()
        rows = reader.page(prefix, b"", _ROWS_TO_DELETE_AS_A_RANGE)
        if rows and reader.page(prefix, after(rows[-1][0]), 1):
            self._db.delete_range(prefix, prefix + b"\xff")
        elif rows:
            self.write((key, None) for key, _ in rows)

    def keep_only(self, groups: range) -> None:
        if groups.start:
            self._db.delete_range(group_prefix(0), group_prefix(groups.start))
        self._db.delete_range(group_prefix(groups.stop), group_prefix(0xFFFF))

    def copy_from(self, other: "Database", groups: range) -> None:
        """Take these key groups, as new files. A checkpoint's own files cannot be ingested."""
        reading = self._rocks.ReadOptions()
        reading.set_total_order_seek(True)
        iterator, end = other._db.iter(reading), group_prefix(groups.stop)
        iterator.seek(group_prefix(groups.start))
        path = str(self._folder.with_suffix(".sst"))
        moving = self._rocks.IngestExternalFileOptions()
        moving.set_move_files(True)
        while iterator.valid() and iterator.key() < end:
            writer, room = self._rocks.SstFileWriter(self._options), 2 * _FILE_BYTES
            writer.open(path)
            while room > 0 and iterator.valid() and (key := iterator.key()) < end:
                writer[key] = data = iterator.value()
                room -= len(data) + len(key)
                iterator.next()
            writer.finish()
            self._db.ingest_external_file([path], moving)
        iterator.status()

    def link_files(self, folder: Path) -> None:
        """Make `folder` a copy that later writes do not reach."""
        self._db.flush()  # a checkpoint would flush too, but holding the interpreter's lock
        self._rocks.Checkpoint(self._db).create_checkpoint(str(folder))

    def close(self) -> None:
        del self.get
        self._db.close()

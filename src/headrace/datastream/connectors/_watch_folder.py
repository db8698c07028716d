"""The supervisor's side of a watched folder: which file of a listing belongs to which split.

A split stands for a run of bytes, wherever they are by now. Each listing is matched in steps:

1. A file that is listed just as before is not opened.
2. A file with a known inode keeps its split if it continues it. That covers growth and renames.
3. A split whose file was not found goes to another file that continues it, if that file can be
   its successor. That covers a copy whose original was truncated, a compressed copy, a longer
   version under the same name, and renames where there are no inodes.
4. Any other file is a new split. If it looks like a copy of a known file, it waits a while to see
   whether it is to be that file's successor.

A split whose file stays away is forgotten.
"""

import os
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.following import Followed, SplitWatcher
from headrace._engine.core.log import log
from headrace._engine.storage.base import Entry, ObjectStorage
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._compression import compression_by_name, opener
from headrace.datastream.connectors._input_files import (
    HEAD_BYTES,
    files_at,
    identity_in,
    listing_errors,
    require_readable,
)
from headrace.datastream.connectors._watch_files import (
    CHANGING,
    COPY,
    QUIET,
    SETTLED,
    FileChangedError,
    Look,
    Sighting,
    begins_with,
    continues,
    first_bytes,
    is_local,
    is_same_inode,
    look_at,
)
from headrace.datastream.connectors._watch_reading import Progress

# Both are in quiet periods.
_LONG_WAIT = 60
"""For the end of a line whose writer is known to pause in the middle of the file."""
_SHORT_WAIT = 0.2
"""For the second half of a rename or a rotation."""

_NUMBER = re.compile(r"#(\d+)$")
_BUFFER_BYTES = 4096
_REMOTE_REQUESTS = 10


@dataclass(eq=False, slots=True)
class WatchedFile:
    split: str
    seen: Sighting
    changed_at: float | None = None
    """None after a restore, until the file has been looked at."""
    listed_size: int = 0
    has_writer: bool | None = None
    had_writer: bool = False
    """Whether it was seen open for writing, and has not been written to since it was closed."""
    missing_since: float | None = None
    is_truncated: bool = False


class FolderWatcher(SplitWatcher):
    """A split's name is `prefix`, the path at which its file was first seen, and a number."""

    def __init__(
        self,
        paths: Sequence[str],
        may_unpack: bool,
        quiet_seconds: float,
        prefix: str = "",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.positions = {}
        self._paths, self._may_unpack, self._prefix = paths, may_unpack, prefix
        self._quiet_seconds, self._clock = quiet_seconds, clock
        self._files: dict[str, WatchedFile] = {}
        self._named_files: set[str] = set()
        """Those of `paths` that are files. They may be away for a while, unlike folders."""
        self._denied: dict[str, float] = {}
        """Since when a path could not be opened for lack of permission."""
        self._splits_made = 0
        self._now = self._last_poll = -float("inf")
        # These belong to one listing.
        self._news: dict[str, Followed] = {}
        self._listed: dict[str, tuple[Entry, int | None]] = {}
        self._missing: dict[WatchedFile, None] = {}
        self._unsure: set[str] = set()
        """Paths that changed while they were looked at."""

    def restore(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        for split in sorted(positions, key=_number_of):
            self._splits_made = max(self._splits_made, _number_of(split))
            followed = Followed.of(positions[split]) or self._from_path(
                split.removeprefix(self._prefix), positions[split], split in finished
            )
            if followed:
                self.positions[split] = followed.position
                if not followed.is_last:
                    self._files[split] = WatchedFile(split, Sighting(*followed.news))
        self._named_files = {file.seen.path for file in self._files.values()} & {*self._paths}

    def _from_path(self, path: str, position: Any, is_finished: bool) -> Followed | None:
        """For a checkpoint that knows files by path alone, as that of a static file set does."""
        if not is_finished:
            if position is None:
                return None  # none of it was read, so the first listing may find it anew
            compression = compression_by_name(path) if self._may_unpack else None
            seen = Sighting(path, *identity_in(position), compression)
            return Followed(tuple(seen), False, tuple(Progress(position[0])))
        with listing_errors(path), suppress(FileChangedError):
            if (entry := storage_for(path).stat(path)) and entry.size and not entry.is_folder:
                seen = look_at(path, entry, None, self._may_unpack).sighting
                progress = Progress(size=seen.size, skipped=(seen.size, seen.compression))
                return Followed(tuple(seen), False, tuple(progress))
        return None

    def size_of(self, split: str) -> int:
        return self._files[split].seen.size if split in self._files else 0

    def poll(self) -> dict[str, Followed]:
        self._last_poll, self._now = self._now, self._clock()
        self._news, self._unsure = {}, set()
        self._missing = dict.fromkeys(self._files.values())
        self._list()
        with listing_errors(", ".join(self._paths)):
            strangers = self._match_inodes(self._look_at_changed())
            if self._missing:
                self._find_truncated()
                self._promote_plain_copies()
                strangers = self._match_successors(strangers)
            self._sort_out_copies([self._add(look) for look in strangers])
        self._forget()
        self._denied = {path: since for path, since in self._denied.items() if path in self._unsure}
        self._listed = {}
        return self._news

    def _list(self) -> None:
        self._listed = {}
        for path in self._paths:
            files = files_at(path, is_watched=True, may_be_away=path in self._named_files)
            if path in files:
                self._named_files.add(path)
            with listing_errors(path):
                folder = os.path.dirname(path) if path in files else path
                root = storage_for(folder).stat(folder) if is_local(folder) else None
            inode = root.inode if root else None
            self._listed |= {name: (entry, inode) for name, entry in files.items()}

    def _look_at_changed(self) -> list[Look]:
        """Step 1. Of several links to one file, only one counts."""
        known = {(f.seen.path, f.seen.size, f.seen.version, f.seen.inode): f for f in self._missing}
        inodes, changed = set(), []
        wanted = []
        for path, (entry, root) in self._listed.items():
            file = known.get((path, entry.size, entry.version, entry.inode))
            if not file or file.missing_since is not None or file.seen.root != root:
                changed.append(path)
                continue
            inodes.add(entry.inode)
            if is_local(path) and self._needs_look(file):
                wanted.append(path)
            elif file.seen.phase == SETTLED:
                del self._missing[file]
            else:
                self._found(file, Look(file.seen, file.has_writer, 0))
        for path in changed:
            entry = self._listed[path][0]
            require_readable(path, entry.size)
            if entry.size and (entry.inode is None or entry.inode not in inodes):
                inodes.add(entry.inode)
                wanted.append(path)
        if all(map(is_local, wanted)):
            return [*filter(None, map(self._look, wanted))]
        with ThreadPoolExecutor(_REMOTE_REQUESTS) as requests:
            return [*filter(None, requests.map(self._look, wanted))]

    def _needs_look(self, file: WatchedFile) -> bool:
        """Whether its phase may be about to change, which also depends on its writer."""
        if file.seen.phase == SETTLED:
            return False
        if file.changed_at is None or file.has_writer:
            return True
        return file.seen.phase != COPY and self._phase_of(file) != file.seen.phase

    def _look(self, path: str) -> Look | None:
        entry, root = self._listed[path]
        with self._unless_changed(path):
            try:
                look = look_at(path, entry, root, self._may_unpack)
            except PermissionError:  # a program that copies a file often sets its mode last
                if self._now - self._denied.setdefault(path, self._now) >= self._quiet_seconds:
                    raise
                raise FileChangedError(path) from None
            if look.sighting.compression:
                opener(look.sighting.compression, path)
            return look
        return None

    @contextmanager
    def _unless_changed(self, path: str) -> Iterator[None]:
        """Ends the block if a file changes under it, and leaves the path for the next listing."""
        try:
            yield
        except FileChangedError:
            self._unsure.add(path)

    def _match_inodes(self, looks: list[Look]) -> list[Look]:
        """Step 2. Returns the others."""
        by_inode = defaultdict(list)
        for file in reversed(self._missing):
            by_inode[file.seen.inode, file.seen.born].append(file)
        strangers = []
        for look in looks:
            new = look.sighting
            with self._unless_changed(new.path):
                alike = by_inode.get((new.inode, new.born), ()) if new.inode else ()
                intact = (each for each in alike if not each.is_truncated)
                if known := next((each for each in intact if continues(new, each.seen)), None):
                    self._found(known, look)
                else:
                    strangers.append(look)
        return strangers

    def _find_truncated(self) -> None:
        """A file whose inode is still there, but not its bytes, has been truncated."""
        paths = {entry.inode: path for path, (entry, _) in self._listed.items() if entry.inode}
        for file in self._missing:
            if (path := paths.get(file.seen.inode or 0)) and path not in self._unsure:
                with self._unless_changed(path):
                    file.is_truncated = file.is_truncated or is_same_inode(file.seen, path)

    def _copies(self) -> list[WatchedFile]:
        return [f for f in self._files.values() if f.seen.phase == COPY and f not in self._missing]

    def _promote_plain_copies(self) -> None:
        """Step 3, for copies that were compared with their original. They may be shorter."""
        for copy in self._copies():
            original, new = self._files.get(copy.seen.original or ""), copy.seen
            if original not in self._missing or self._is_unsure(original):
                continue
            old = original.seen
            if new.compression == old.compression and _may_succeed(original, new):
                if new.size < old.size:
                    log.warning(
                        "%s was truncated, and its copy %s lacks its last %s bytes. Those that had "
                        "not been read are missing from the output",
                        old.path,
                        new.path,
                        f"{old.size - new.size:,}",
                    )
                self._drop(copy)
                self._found(original, Look(new, None, 0))

    def _match_successors(self, strangers: list[Look]) -> list[Look]:
        """Step 3. Returns the others. Whole matches go first, since they are the surest."""
        by_head = defaultdict(list)
        for file in self._missing:
            if not self._is_unsure(file):
                by_head[min(file.seen.size, HEAD_BYTES), file.seen.head].append(file)
        lengths = sorted({length for length, _ in by_head})

        def of_same_size(new: Sighting) -> list[WatchedFile]:
            alike = by_head.get((min(new.size, HEAD_BYTES), new.head), ())
            return [file for file in alike if file.seen.size == new.size]

        def with_same_start(new: Sighting) -> list[WatchedFile]:
            heads = [first_bytes(new, each) for each in {None, new.compression}]
            return [
                f for h in heads for key in _checksums(h, lengths) for f in by_head.get(key, ())
            ]

        def succeeds(look: Look, find: Callable[[Sighting], list[WatchedFile]]) -> bool:
            """Also true if that cannot be told now, so that the file is left for later."""
            new = look.sighting
            with self._unless_changed(new.path):
                files = [f for f in find(new) if f in self._missing and _may_succeed(f, new)]
                files.sort(key=lambda file: (-file.seen.size, file.seen.path != new.path))
                if not (known := next((f for f in files if continues(new, f.seen)), None)):
                    return False
                self._found(known, look)
            return True

        for find in (of_same_size, with_same_start) if lengths else ():
            strangers = [look for look in strangers if not succeeds(look, find)]
            for copy in self._copies():
                if succeeds(Look(copy.seen, None, 0), find) and copy.seen.path not in self._unsure:
                    self._drop(copy)
        return strangers

    def _add(self, look: Look) -> WatchedFile:
        self._splits_made += 1
        file = WatchedFile(f"{self._prefix}{look.sighting.path}#{self._splits_made}", look.sighting)
        self._files[file.split] = file
        self._found(file, look)
        self._news[file.split] = Followed(tuple(file.seen))
        return file

    def _sort_out_copies(self, added: list[WatchedFile]) -> None:
        """Step 4: which of the new files wait, and which of those that waited are read now."""
        if not (candidates := [*self._copies(), *added]):
            return
        new, files = set(added), [f for f in self._files.values() if f.seen.phase != COPY]
        by_path = {file.seen.path: file for file in [*files, *self._missing]}
        by_head = {f.seen.head: f for f in files if f not in new and f not in self._missing}
        for file in candidates:
            seen = file.seen
            alike = [*map(by_path.get, _namesakes(seen.path)), by_head.get(seen.head)]
            try:
                original = next((f for f in alike if f and self._waits_for(file, f)), None)
            except FileChangedError:  # perhaps the original has just been truncated
                if file in new:  # the next listing will find it again
                    del self._files[file.split], self._news[file.split]
                continue
            if original and original.split != seen.original:
                self._tell(file, seen._replace(phase=COPY, original=original.split))
            elif not original and seen.phase == COPY:
                self._tell(file, seen._replace(phase=self._phase_of(file), original=None))

    def _waits_for(self, copy: WatchedFile, original: WatchedFile) -> bool:
        new, old = copy.seen, original.seen
        if original in self._missing:  # the copy may have been listed before it was whole
            raise FileChangedError(old.path)
        periods = 1 if old.path in _namesakes(new.path) else _SHORT_WAIT
        if self._quiet_periods(copy) >= periods:
            return False
        if new.compression and not old.compression:
            head, copied = first_bytes(old, None), first_bytes(new, new.compression)
            return head.startswith(copied) or copied.startswith(head)
        return begins_with(old, new)

    def _found(self, file: WatchedFile, look: Look) -> None:
        old, new = file.seen, look.sighting
        self._missing.pop(file, None)
        file.missing_since, file.is_truncated = None, False
        is_in_place, has_changed = new.path == old.path, new[:4] != old[:4]
        if file.changed_at is None or new.modified != old.modified or has_changed:
            file.changed_at = self._now - self._age_of(look)
        file.had_writer = bool(file.has_writer) or (file.had_writer and not has_changed)
        file.has_writer = look.has_writer
        is_growing, file.listed_size = new.size != file.listed_size, new.size
        if new.compression and is_in_place and is_growing and new.size > old.size:
            return  # to read on means to unpack it again from its start, so wait for a pause
        has_grown = is_in_place and (old.has_grown or new.size > old.size)
        file.seen = new._replace(has_grown=has_grown, original=old.original)
        file.seen = file.seen._replace(phase=COPY if old.phase == COPY else self._phase_of(file))
        if file.seen != old:
            self._tell(file, file.seen)

    def _age_of(self, look: Look) -> float:
        """A change that was not there at the last listing is recent, whatever the clocks say."""
        return min(look.age_seconds, self._now - self._last_poll)

    def _quiet_periods(self, file: WatchedFile) -> float:
        assert file.changed_at is not None
        return (self._now - file.changed_at) / self._quiet_seconds

    def _phase_of(self, file: WatchedFile) -> str:
        seen = file.seen
        if not is_local(seen.path) and isinstance(storage_for(seen.path), ObjectStorage):
            return SETTLED  # an object appears whole
        if (periods := self._quiet_periods(file)) < 1:
            return CHANGING
        if file.has_writer:
            return QUIET
        # A writer with a buffer, like an open file on HDFS, shows a whole number of blocks.
        may_be_buffered = file.has_writer is None and seen.size % _BUFFER_BYTES == 0
        pauses = (seen.has_grown or may_be_buffered) and not file.had_writer
        return QUIET if pauses and periods < _LONG_WAIT else SETTLED

    def _is_unsure(self, file: WatchedFile) -> bool:
        """Whether it may be one of the files that changed while they were looked at."""
        inodes = (self._listed[path][0].inode for path in self._unsure)
        return file.seen.path in self._unsure or (file.seen.inode or 0) in inodes

    def _forget(self) -> None:
        for file in self._missing:
            if file.missing_since is None or self._is_unsure(file):
                file.missing_since = self._now
            elif self._now - file.missing_since >= _SHORT_WAIT * self._quiet_seconds:
                if file.is_truncated:
                    log.warning(
                        "%s was truncated or overwritten, and is read again from its start. What "
                        "had not been read of it by then is missing from the output",
                        file.seen.path,
                    )
                self._drop(file)

    def _tell(self, file: WatchedFile, seen: Sighting) -> None:
        file.seen = seen
        self._news[file.split] = Followed(tuple(seen))

    def _drop(self, file: WatchedFile) -> None:
        del self._files[file.split]
        self._news[file.split] = Followed(tuple(file.seen), is_last=True)


def first_path_of(split: str) -> str:
    return _NUMBER.sub("", split)


def _number_of(split: str) -> int:
    return int(found[1]) if (found := _NUMBER.search(split)) else 0


def _may_succeed(file: WatchedFile, new: Sighting) -> bool:
    """Whether the same bytes in another file are the same data, and not a new delivery of it."""
    old = file.seen
    if file.is_truncated or (new.compression and not old.compression):
        return True
    if old.root != new.root or old.modified is None or old.path in _namesakes(new.path):
        return True
    if new.size > old.size:
        return new.inode is None or new.path == old.path
    return new.modified == old.modified


def _namesakes(path: str) -> Iterator[str]:
    """The paths that rotation may have made this one from.

    `app.log` gives `app.log.1`, `app.log.gz` or `app-2.log`, in its own folder or one below it.
    """
    folder, _, name = path.rpartition("/")
    plain = os.path.splitext(name)[0] if compression_by_name(name) else name
    extension = os.path.splitext(plain)[1]
    for found in re.finditer(r"(?<=.)[-._]", name):
        start = name[: found.start()]
        for each in {start, start + extension} - {name}:
            yield f"{folder}/{each}"
            yield f"{folder.rpartition('/')[0]}/{each}"


def _checksums(head: bytes, lengths: list[int]) -> Iterator[tuple[int, int]]:
    """Each of the rising lengths, with the checksum of that much of `head`."""
    start = checksum = 0
    for length in lengths:
        if length > len(head):
            return
        start, checksum = length, zlib.crc32(head[start:length], checksum)
        yield length, checksum

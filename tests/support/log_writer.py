"""Does to a folder, at random, what loggers, copying programs and log rotation do."""

import gzip
import os
import shutil
from itertools import count


class LogWriter:
    """Every line is unique. `pause` is called between the steps of an action, and after it."""

    def __init__(self, folder, rng, pause):
        self.folder, self.rng, self.pause = folder, rng, pause
        self.written, self.done = [], []
        self.logs, self.archives = [], []
        self._numbers, self._names = count(), count()
        (folder / "sub").mkdir(parents=True)

    def act(self, destroy):
        """`destroy(path, action)` is to call `action`, which loses the file's lines."""
        actions = [self.append] * 4 + [self.create, self.rename, self.delete, self.truncate]
        actions += [self.rotate_by_renaming, self.rotate_by_copying, self.compress]
        action = self.rng.choice(actions) if self.logs else self.create
        self._destroy = destroy
        self.done.append(action.__name__)
        action(self.rng.choice(self.logs) if self.logs else None)
        self.pause()

    def _new_path(self):
        return self.folder / self.rng.choice(["", "sub"]) / f"f{next(self._names)}.log"

    def _archive_of(self, log):
        self.archives.append(log.with_name(f"{log.name}.{next(self._names)}"))
        return self.archives[-1]

    def _write(self, path, data):
        cut = self.rng.choice([len(data), self.rng.randint(0, len(data))])
        with open(path, "ab", buffering=0) as file:
            file.write(data[:cut])
            if cut < len(data):
                self.pause()
                file.write(data[cut:])

    def append(self, log):
        lines = [f"{next(self._numbers)} é水" for _ in range(self.rng.choice([1, 3, 40, 700]))]
        self.written += lines
        self._write(log, "".join(f"{line}\n" for line in lines).encode())

    def create(self, _):
        self.logs.append(path := self._new_path())
        first = path.with_name(self.rng.choice([path.name, ".draft", f"{path.name}.tmp"]))
        self.append(first)
        first.rename(path)

    def rename(self, log):
        self.logs[self.logs.index(log)] = log.rename(self._new_path())

    def rotate_by_renaming(self, log):
        log.rename(archive := self._archive_of(log))
        if self.rng.random() < 0.5:  # the logger has not opened the new file yet
            self.pause()
            self.append(archive)
        self.append(log)

    def rotate_by_copying(self, log):
        if self.rng.random() < 0.5:
            shutil.copy(log, self._archive_of(log))
        else:
            self._write(self._archive_of(log), log.read_bytes())
        self.pause()
        os.truncate(log, 0)
        if self.rng.random() < 0.5:
            self.append(log)

    def compress(self, _):
        if self.archives:
            plain = self.archives.pop(0)
            self._write(f"{plain}.gz", gzip.compress(plain.read_bytes()))
            plain.unlink()

    def delete(self, log):
        paths = self.rng.choice([self.logs, self.archives or self.logs])
        path = paths.pop(self.rng.randrange(len(paths)))
        self._destroy(path, path.unlink)

    def truncate(self, log):
        self._destroy(log, lambda: os.truncate(log, 0))

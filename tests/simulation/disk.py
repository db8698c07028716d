"""A file system in memory. It has no locks, so rivals meet in the ownership log."""

import io
from contextlib import contextmanager

from headrace._engine.storage.base import Entry, OutputFile, Storage
from simulation.world import Violation

OUTPUT = "sim://disk/out"
CHECKPOINTS = "sim://disk/checkpoints"


class _File(OutputFile):
    def __init__(self, disk):
        self.data = b""
        self.durable_length = None
        self._disk = disk

    def write(self, data):
        with self._disk.operation():
            self.data += data

    def sync(self):
        with self._disk.operation():
            self.durable_length = len(self.data)

    def close(self):
        pass


class Disk(Storage):
    """`interfere` is called before and after each operation, and may raise or let others run."""

    def __init__(self, interfere):
        self.files = {}
        self._interfere = interfere
        self._published = {}

    @contextmanager
    def operation(self):
        self._interfere()
        yield
        self._interfere()

    def lose_power(self, rng):
        for path, file in list(self.files.items()):
            if file.durable_length is None and rng.random() < 0.5:
                del self.files[path]
            else:
                file.data = file.data[: rng.randint(file.durable_length or 0, len(file.data))]

    def output(self):
        """The published lines. Raises if a file that was once visible has changed."""
        for path, data in self._published.items():
            if path not in self.files or self.files[path].data != data:
                raise Violation(f"{path} was taken back")
        return sorted(b"".join(self._published.values()).decode().splitlines())

    def open(self, path):
        with self.operation():
            return io.BytesIO(self._find(path).data)

    def create(self, path):
        with self.operation():
            file = self.files[path] = _File(self)
            return file

    def stat(self, path):
        with self.operation():
            name = path.rpartition("/")[2]
            if path in self.files:
                return Entry(name, False, len(self.files[path].data))
            return Entry(name, True, 0) if self._under(path) else None

    def list(self, path):
        with self.operation():
            entries = set()
            for each in self._under(path):
                name, slash, _ = each[len(path) + 1 :].partition("/")
                entries.add(Entry(name, bool(slash), 0 if slash else len(self.files[each].data)))
            return sorted(entries)

    def rename(self, source, target):
        with self.operation():
            file = self.files[target] = self._find(source)
            del self.files[source]
            if target.startswith(OUTPUT):
                self._published.setdefault(target, file.data)

    def publish_if_absent(self, path, data):
        with self.operation():
            file = _File(self)
            file.data, file.durable_length = data, len(data)
            return self.files.setdefault(path, file) is file

    def delete(self, path):
        with self.operation():
            for each in [path, *self._under(path)]:
                self.files.pop(each, None)

    def _find(self, path):
        if path not in self.files:
            raise FileNotFoundError(2, "No such file", path)
        return self.files[path]

    def _under(self, path):
        folder = f"{path}/"
        return [each for each in self.files if each.startswith(folder)]

"""Local files of an Iceberg table that outlast a power cut.

pyiceberg does not sync what it writes. The catalog's commit and the job's checkpoint are durable,
so they could otherwise name data files and manifests that never reached the disk.
"""

import io
from typing import Any

from pyarrow.fs import LocalFileSystem
from pyiceberg.io import PY_IO_IMPL, WAREHOUSE
from pyiceberg.io.pyarrow import PyArrowFileIO

from headrace._engine.storage.local import LocalStorage


def use_synced_files(properties: dict[str, Any]) -> None:
    """Change a catalog's properties, unless its warehouse is remote or it has its own file I/O."""
    warehouse = str(properties.get(WAREHOUSE, ""))
    if warehouse.startswith(("file:", "/", ".")):
        properties.setdefault(PY_IO_IMPL, f"{__name__}.{SyncedFileIO.__name__}")


class SyncedFileIO(PyArrowFileIO):
    def _initialize_local_fs(self) -> Any:
        return _SyncedFileSystem()


class _SyncedFileSystem(LocalFileSystem):  # type: ignore[misc]
    def open_output_stream(self, path: str, *args: Any, **options: Any) -> "_SyncedOnClose":
        return _SyncedOnClose(path)


class _SyncedOnClose(io.BufferedIOBase):
    def __init__(self, path: str) -> None:
        self._file, self._size = LocalStorage().create(path), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._file.write(data)
        self._size += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            try:
                self._file.sync()
            finally:
                self._file.close()

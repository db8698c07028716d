"""What another process takes from the script's, so that the script's functions feel at home."""

import linecache
import multiprocessing
import sys
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.process.pyflink_alias import alias_pyflink, is_aliased
from headrace._engine.transport.relay import LoggingSetup, Send


def _cells() -> dict[str, Any]:
    """The entries of `linecache` that no file stands behind, such as a notebook's cells."""
    return {name: entry for name, entry in linecache.cache.copy().items() if entry[1:2] == (None,)}


@dataclass
class Script:
    """Made in the script's process."""

    argv: list[str] = field(default_factory=lambda: sys.argv)
    logging: LoggingSetup = field(default_factory=LoggingSetup)
    aliases_pyflink: bool = field(default_factory=is_aliased)
    cells: dict[str, Any] = field(default_factory=_cells)
    start_method: str | None = field(
        default_factory=lambda: multiprocessing.get_start_method(allow_none=True)
    )

    def follow(self, send: Send) -> None:
        """In the other process. `send` takes its log records."""
        sys.argv = self.argv
        linecache.cache.update(self.cells)
        if self.start_method:
            multiprocessing.set_start_method(self.start_method, force=True)
        if self.aliases_pyflink:
            alias_pyflink()
        self.logging.mirror(send)

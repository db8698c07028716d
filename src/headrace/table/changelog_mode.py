"""Which kinds of change a stream of rows has."""

from dataclasses import dataclass

__all__ = ["ChangelogMode"]


@dataclass(frozen=True)
class ChangelogMode:
    _changes: str

    @staticmethod
    def insert_only() -> "ChangelogMode":
        """Rows are only added."""
        return ChangelogMode("inserts")

    @staticmethod
    def upsert() -> "ChangelogMode":
        """A row replaces or deletes the one with its key. There is no UPDATE_BEFORE."""
        return ChangelogMode("upserts")

    @staticmethod
    def all() -> "ChangelogMode":
        """An update takes the old row back, and then adds the new one."""
        return ChangelogMode("all")

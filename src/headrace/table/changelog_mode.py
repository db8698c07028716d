"""Which kinds of change a stream of rows has."""

from dataclasses import dataclass

__all__ = ["ChangelogMode"]


@dataclass(frozen=True)
class ChangelogMode:
    """Says which kinds of change a stream of rows has, when it is made from or into a table."""

    _changes: str

    @staticmethod
    def insert_only() -> "ChangelogMode":
        """Return the mode in which rows are only added."""
        return ChangelogMode("inserts")

    @staticmethod
    def upsert() -> "ChangelogMode":
        """Return the mode in which a row replaces or deletes the one with its key.

        Such a stream has no UPDATE_BEFORE rows.
        """
        return ChangelogMode("upserts")

    @staticmethod
    def all() -> "ChangelogMode":
        """Return the mode in which an update takes the old row back, and then adds the new one."""
        return ChangelogMode("all")

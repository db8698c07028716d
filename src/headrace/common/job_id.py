"""What names one execution of a job."""

from dataclasses import dataclass

__all__ = ["JobID"]


@dataclass(frozen=True)
class JobID:
    """Identifies a job. `str` of it is the id that `headrace list` shows."""

    _hex: str

    def __str__(self) -> str:
        return self._hex

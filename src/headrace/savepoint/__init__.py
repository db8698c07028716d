"""Reading checkpoints and savepoints, and writing savepoints, without running a job."""

from headrace._engine.inspection.entries import Entry, OperatorInfo, StateInfo
from headrace._engine.inspection.stand_ins import SavedObject
from headrace.savepoint._reading import Savepoint, list_savepoints
from headrace.savepoint._writing import SavepointWriter

__all__ = [
    "Entry",
    "OperatorInfo",
    "SavedObject",
    "Savepoint",
    "SavepointWriter",
    "StateInfo",
    "list_savepoints",
]

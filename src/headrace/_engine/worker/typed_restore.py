"""Whether an operator's typed state goes straight into typed tables when it is restored."""

from collections.abc import Callable

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import TypedLoader
from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.plan.job_plan import OperatorPlan
from headrace._engine.state.backends import is_on_disk
from headrace._engine.state.tables import Tables
from headrace._engine.worker.tiering import obstacle

_WORTH_COMPILING_BYTES = 1 << 20
"""Less than this becomes objects in less time than it takes to load the compiler."""


def typed_loader_for(
    plan: OperatorPlan, checkpoint: Checkpoint, settings: Settings
) -> Callable[[Tables], TypedLoader] | None:
    """Only the code that wrote the tables is known to use its state as they lay it out."""
    saved, tier = checkpoint.metadata.operators[plan.operator_id], settings[options.NATIVE_TIER]
    if not plan.keyed or tier == "off" or is_on_disk(settings) or obstacle():
        return None
    own_code = {trait for trait in plan.profile.traits if trait.startswith("values:")}
    if own_code.isdisjoint(saved.profile.traits):
        return None
    names = {
        name for each in saved.subtasks for name in (each.file, *dict(each.increments)) if name
    }
    size = sum(checkpoint.metadata.files[name].size for name in names)
    return _new_loader if tier == "always" or size >= _WORTH_COMPILING_BYTES else None


def _new_loader(tables: Tables) -> TypedLoader:
    from headrace._engine.native.saving.loading import TableLoader

    return TableLoader(tables)

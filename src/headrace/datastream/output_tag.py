"""Names for side outputs."""

from headrace._engine.core.process_functions import OutputTag

__all__ = ["OutputTag"]

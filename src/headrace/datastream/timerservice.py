"""The clocks and timers of a process function."""

from headrace._engine.core.process_functions import TimerService

__all__ = ["TimerService"]

from support.controls import journal, manual_clock, start

__all__ = ["journal", "manual_clock", "start"]

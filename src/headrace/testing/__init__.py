"""Testing functions, windows and whole jobs."""

from headrace.testing._crashes import assert_survives_crashes
from headrace.testing._harness import Harness

__all__ = ["Harness", "assert_survives_crashes"]

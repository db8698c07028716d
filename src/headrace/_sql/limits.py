"""How large a statement may be."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from headrace._sql.errors import SqlError

MAX_CHARACTERS = 1_000_000
MAX_BRACKETS = 100
MAX_EXPRESSION_DEPTH = 300
MAX_PLAN_STEPS = 2000
"""Counted with a view or a WITH table once for each use."""

_FRAMES = 6000


@contextmanager
def deep_stack() -> Iterator[None]:
    """Parsing takes about 25 frames for each bracket, so Python's usual limit is too low."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _FRAMES))
    try:
        yield
    except RecursionError:
        raise SqlError("The statement is nested too deeply.") from None
    finally:
        sys.setrecursionlimit(usual)

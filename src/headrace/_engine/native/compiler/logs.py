"""Log calls whose level is off, which compile to nothing.

That the level is off is an assumption, so the operator is compiled again once it is switched on. A
log call that is on is made through Python, like any other call that the compiler does not know.
"""

import logging
from types import MethodType
from typing import Any

from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import NONE, Known, Value

_LOGGERS = logging.Logger, logging.RootLogger
_LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error")}
_LEVELS |= {"critical": logging.CRITICAL, "exception": logging.ERROR}
_OF_LOGGERS = {id(getattr(logging.Logger, name)): level for name, level in _LEVELS.items()}
_OF_MODULE = {id(getattr(logging, name)): level for name, level in _LEVELS.items()}


def _is_on(c: Compiler, logger: logging.Logger, level: int) -> bool:
    return c.assumptions.unchanged(lambda: logger.isEnabledFor(level), (id(logger), level))


def is_off(c: Compiler, callee: Value) -> bool:
    """Whether it is a function that logs at a level which is off."""
    thing: Any = callee.thing if isinstance(callee, Known) else None
    if type(thing) is MethodType and type(thing.__self__) in _LOGGERS:
        level = _OF_LOGGERS.get(id(thing.__func__))
        return level is not None and not _is_on(c, thing.__self__, level)  # type: ignore[arg-type]
    if id(thing) not in _OF_MODULE:
        return False
    # The module's own functions first give the root logger a handler, if it has none.
    is_set_up = c.assumptions.unchanged(lambda: bool(logging.root.handlers), "handlers")
    return is_set_up and not _is_on(c, logging.root, _OF_MODULE[id(thing)])


@method("isEnabledFor", *_LOGGERS)
def _is_enabled_for(c: Compiler, logger: Value, /, level: Value) -> Value:
    return Known(_is_on(c, c.known(logger), c.known(level, int)))


@function(logging.getLogger)
def _get_logger(c: Compiler, /, name: Value = NONE) -> Value:
    return Known(logging.getLogger(c.known(name, str, type(None))))

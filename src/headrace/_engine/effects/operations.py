"""How much one operation on a real object may do, for compiled code that hands it to Python."""

import logging
import random
import sys
from decimal import Context
from enum import Enum, IntEnum, auto
from functools import partial
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from headrace._engine.core.metrics import Metric, MetricGroup
from headrace._engine.core.row import Row
from headrace._engine.effects import known
from headrace._engine.effects.classes import UNSET, is_engine, is_library, member_of, package_of
from headrace._engine.effects.heap import CACHED_FUNCTION
from headrace._engine.effects.known import Behaviour


class Conduct(IntEnum):
    """In the order of how much care each needs."""

    PURE = auto()
    """It shows in nothing but its result, although that may differ each time, as a clock's does."""
    HOLDS = auto()
    """Its result may be one of its operands, or hold them or their items."""
    CHANGES = auto()
    """It may change its subject, and keep its other operands there."""
    OUTWARD = auto()
    """It shows outside the operator, as output does. It neither changes nor keeps its operands."""
    UNKNOWN = auto()
    BARRED = auto()
    """It looks at its caller's frame, or at something that compiled code keeps in its own way."""


_BARRED = {
    "builtins": "breakpoint dir eval exec globals id locals super vars",
    "decimal": "getcontext localcontext setcontext",
    "sys": "_getframe exc_info exception setprofile settrace",
}
_CONDUCTS = {
    Behaviour.INSPECTS: Conduct.PURE,
    Behaviour.COMPUTES: Conduct.PURE,
    Behaviour.CHANGES: Conduct.CHANGES,
    Behaviour.READS: Conduct.OUTWARD,
}
_BARRED_MODULES = "inspect", "pdb", "traceback"
_METRIC_METHODS = {*known.METRIC_METHODS, "add_group", "counter", "distribution", "meter", "update"}


def is_engines_own(thing: Any) -> bool:
    return is_engines_class(type(thing))


def is_engines_class(cls: type) -> bool:
    """Whether it is that of a state, a context or the like, which only compiled code may use."""
    is_shared = issubclass(cls, (Metric, MetricGroup, Row, Enum, type))
    return cls is Context or (is_engine(cls) and not is_shared)


def _is_plain(cls: type) -> bool:
    return known.is_data_class(cls) or package_of(cls) in known.PURE_PACKAGES


def _is_installed(thing: Any) -> bool:
    return "-packages/" in (getattr(sys.modules.get(package_of(thing)), "__file__", None) or "")


def _is_own(generator: Any) -> bool:
    module = generator.gi_frame and sys.modules.get(generator.gi_frame.f_globals.get("__name__"))
    return not (module and (is_library(module) or _is_installed(module)))


def package_behind(callee: Any) -> str | None:
    """The package whose code a call runs. None for a wrapper, which may run any."""
    if issubclass(type(callee), (partial, CACHED_FUNCTION)):
        return None
    return package_of(callee.__func__ if type(callee) is MethodType else callee)


def receiver_and_name(callee: Any) -> tuple[Any, str]:
    """Of a method or a built-in function. This runs none of the code of a callable object."""
    if type(callee) is MethodType and type(callee.__func__) is FunctionType:
        return callee.__self__, callee.__name__
    if issubclass(type(callee), BuiltinFunctionType):
        return callee.__self__, callee.__name__
    return None, ""


def conduct_of_use(subject: Any) -> Conduct:
    """Of reading or setting an attribute or an item, or of applying an operator."""
    cls = type(subject)
    if is_engines_own(subject):
        return Conduct.BARRED
    if cls is GeneratorType:  # going through it runs its code, which might reach state
        return Conduct.BARRED if _is_own(subject) else Conduct.UNKNOWN
    if is_library(cls):
        is_store = member_of(cls, "__setitem__") is not UNSET  # such as a shelf
        is_stream = member_of(cls, "close") is not UNSET
        return Conduct.UNKNOWN if (is_store or is_stream) and not _is_plain(cls) else Conduct.PURE
    return Conduct.UNKNOWN if _is_installed(cls) and not is_engine(cls) else Conduct.PURE


def conduct_of_call(callee: Any) -> Conduct:
    owner, name = receiver_and_name(callee)
    if known.is_listed(callee, _BARRED) or package_of(callee) in _BARRED_MODULES:
        return Conduct.BARRED
    if known.is_clock(callee):
        return Conduct.PURE
    if behaviour := known.behaviour_of(callee):
        return _conduct_for(behaviour)
    if issubclass(type(owner), (Metric, MetricGroup)):
        return Conduct.CHANGES if name in _METRIC_METHODS else Conduct.BARRED
    if is_engines_own(owner) or is_engines_own(callee):
        return Conduct.BARRED
    if issubclass(type(owner), logging.Logger):
        return Conduct.OUTWARD if name in known.LOGGER_METHODS else Conduct.UNKNOWN
    if type(owner) is random.Random and name not in ("shuffle", "choice", "choices", "sample"):
        return Conduct.OUTWARD
    is_method = owner is not None and type(owner) is not ModuleType
    if is_method and _is_plain(owner if issubclass(type(owner), type) else type(owner)):
        return _conduct_for(known.METHODS.get(name))
    return Conduct.UNKNOWN


def _conduct_for(behaviour: Behaviour | None) -> Conduct:
    return _CONDUCTS.get(behaviour, Conduct.HOLDS) if behaviour else Conduct.UNKNOWN

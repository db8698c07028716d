"""Which of the user's classes have instances that are no more than their fields.

Only such an instance can be taken apart into words, and be put together again, without the job
being able to tell.
"""

from abc import ABCMeta
from functools import cache
from types import GetSetDescriptorType, MemberDescriptorType

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import is_generated, is_library, look_up, member_of
from headrace._engine.state.importing import is_made_in_python

# With one of these, a copy that is made field by field would not be what Python has.
_NOT_PLAIN = {"__getattr__", "__getattribute__", "__del__", "__class__", "__deepcopy__"}
_NOT_PLAIN |= {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__"}


def hashes_plainly(cls: type) -> bool:
    return all(is_library(look_up(cls.__mro__, name)[1]) for name in ("__eq__", "__hash__"))


def _has_hooks(cls: type) -> bool:
    return any(
        not is_generated(member) if name in _NOT_PLAIN else type(member) is not GetSetDescriptorType
        for base in cls.__mro__
        if is_made_in_python(base)
        for name, member in vars(base).items()
        if name in _NOT_PLAIN or name == "__dict__"
    )


@cache
def is_named_tuple(cls: type) -> bool:
    """Whether an instance is no more than its items, which `_fields` names."""
    fields, maker = look_up(cls.__mro__, "_fields")
    is_made = maker.__bases__[:1] == (tuple,) and is_generated(vars(maker).get("_make"))
    is_bare = maker is cls or not cls.__dictoffset__
    has_own_copies = not all(is_generated(member_of(cls, n)) for n in ("__new__", "__getnewargs__"))
    is_plain = type(cls) is type and not (_has_hooks(cls) or has_own_copies)
    return is_made and is_bare and is_plain and type(fields) is tuple


@cache
def slots_of(cls: type) -> tuple[str, ...]:
    """A class that travelled by value still lists its slots, but has a dict in their place."""
    having = (
        base
        for base in reversed(cls.__mro__)
        if MemberDescriptorType in map(type, vars(base).values())
    )
    listed = (vars(base).get("__slots__", ()) for base in having)
    names = (name for each in listed for name in ([each] if isinstance(each, str) else each))
    return tuple(name for name in names if name != "__weakref__")


@cache
def is_plain_class(cls: type) -> bool:
    """Whether an instance is no more than its attributes."""
    slots = slots_of(cls)
    if not all(map(is_made_in_python, cls.__mro__[:-1])) or type(cls) not in (type, ABCMeta):
        return False
    if (
        cls is object
        or issubclass(cls, Row)
        or _has_hooks(cls)
        or cls.__new__ is not object.__new__
    ):
        return False
    setter = member_of(cls, "__setattr__")
    sets_plainly = setter is object.__setattr__ or is_generated(setter)  # as a frozen dataclass's
    are_slots = all(type(member_of(cls, name)) is MemberDescriptorType for name in slots)
    return sets_plainly and are_slots and not (cls.__dictoffset__ and slots)

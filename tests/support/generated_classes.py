"""The source of a class of a given kind, with given overrides from `support.data_model`."""

import re
import sys
import warnings
from functools import cache
from textwrap import indent
from types import ModuleType
from typing import NamedTuple

from support.data_model import PRELUDE, TRAITS


class Kind(NamedTuple):
    """`make` is an instance for the integer `i`, and `number` is what its method `n` returns."""

    bases: str = ""
    body: str = "a: int\nb: int"
    decorator: str = ""
    make: str = "K(i % 4, i % 3)"
    number: str = "self.a"
    field: str = "a"
    new: str = "object.__new__(cls)"
    can_be_key: bool = False


def _enum(bases, values, make, number="self._value_", new="object.__new__(cls)"):
    return Kind(bases, f"A, B, C = {values}", "", make, number, "value", new, can_be_key=True)


def _subclass(base, make, number, can_be_key=False):
    return Kind(base, "", "", make, number, "real", f"{base}.__new__(cls, *given)", can_be_key)


_INIT = "def __init__(self, a, b):\n    self.a = a\n    self.b = b"
_SHOWN = "\ndef __repr__(self):\n    return f'K({self.a})'"
_TUPLE = {"new": "tuple.__new__(cls, given)", "can_be_key": True}
_INT = {"new": "int.__new__(cls, *given)"}
_TEXT = '"a", "bb", "ccc"', "K(LETTERS[i % 3])", "len(self._value_)", "str.__new__(cls, *given)"
COMPILED_KINDS = {
    "plain": Kind(body=_INIT + _SHOWN),
    "slots": Kind(body=f'__slots__ = "a", "b"\n{_INIT}{_SHOWN}'),
    "dataclass": Kind(decorator="@dataclasses.dataclass"),
    "frozen dataclass": Kind(decorator="@dataclasses.dataclass(frozen=True)", can_be_key=True),
    "named tuple": Kind('namedtuple("Fields", "a b")', "__slots__ = ()", **_TUPLE),
    "enum": _enum("enum.Enum", "1, 2, 3", "K(i % 3 + 1)"),
    "str enum": _enum("str, enum.Enum", *_TEXT),
    "int enum": _enum("enum.IntEnum", "0, 1, 2", "K(i % 3)", **_INT),
    "flag": _enum("enum.Flag", "1, 2, 4", "K(i % 4 + 1)"),
}
KINDS = COMPILED_KINDS | {
    "ordered dataclass": Kind(decorator="@dataclasses.dataclass(order=True, slots=True)"),
    "totally ordered": Kind(body=_INIT + _SHOWN, decorator="@functools.total_ordering"),
    "abstract base": Kind("abc.ABC", _INIT + _SHOWN),
    "typed named tuple": Kind("typing.NamedTuple", **_TUPLE),
    "StrEnum": _enum("enum.StrEnum", *_TEXT),
    "int mixed in": _enum("int, enum.Enum", "0, 1, 2", "K(i % 3)", **_INT),
    "int flag": _enum("enum.IntFlag", "1, 2, 4", "K(i % 4)", **_INT),
    "int subclass": _subclass("int", "K(i % 4)", "int.__int__(self)", can_be_key=True),
    "str subclass": _subclass("str", "K(LETTERS[i % 4])", "str.__len__(self)", can_be_key=True),
    "tuple subclass": _subclass("tuple", "K((i % 4, 1))", "tuple.__getitem__(self, 0)"),
    "list subclass": _subclass("list", "K([i % 4, 1])", "list.__len__(self)"),
    "dict subclass": _subclass("dict", "K(a=i % 4)", "dict.__len__(self)"),
}
_CONSTANTS = """
def K_make(i):
    return MAKE

K_ONE = K_make(1)
K_TWO = K_make(2)
K_ALL = [K_make(n) for n in range(3)]
try:
    K_TABLE, K_SET = {K_ONE: 1, K_TWO: 2}, {K_ONE}
except TypeError:
    K_TABLE, K_SET = {}, set()
K_ONE.n()
"""
_NAMED = "def __set_name__(self, owner, name):\n    self.name = name"


def named(text, name, kind):
    """An override or a use, for the class of this name."""
    text = text.replace("FIELD", kind.field).replace("NEW", kind.new).replace("MAKE", kind.make)
    return re.sub(r"\bK(?=\b|_)", name, text)


def _class(name, bases, *members):
    body = indent("\n".join(members), "    ")
    return f"class {name}({', '.join(filter(None, bases))}):\n{body}\n"


def source(kind, overrides, inherits=False):
    """`overrides` are pairs of a place and a text. If it `inherits` them, they are in a mixin."""

    def placed(place):
        return [text for each, text in overrides if each == place]

    before, bases, members = (
        [],
        [kind.bases],
        [kind.body, f"def n(self):\n    return {kind.number}"],
    )
    if inherits:
        before.append(_class("K_Mixin", [], "__slots__ = ()", *placed("class")))
        bases.insert(0, "K_Mixin")
    else:
        members += placed("class")
    for place, field in (("descriptor", "extra"), ("field descriptor", "a")):
        if placed(place):
            before.append(_class(f"K_{field}", [], _NAMED, *placed(place)))
            members.append(f"{field} = K_{field}()")
    if placed("metaclass"):
        base = "enum.EnumType" if "enum." in kind.bases else "type"
        before.append(_class("K_Type", [base], *placed("metaclass")))
        bases.append("metaclass=K_Type")
    if any("__init__" in text for text in placed("class")) and "dataclass" in kind.decorator:
        kind = kind._replace(decorator=kind.decorator.replace("frozen=True", "unsafe_hash=True"))
    return "\n".join([*before, kind.decorator, _class("K", bases, *members), _CONSTANTS])


@cache
def _prelude():
    namespace = {}
    exec(PRELUDE, namespace)
    return namespace


def is_accepted(text, kind):
    """Whether Python lets the class be defined, and its instances be made and used."""
    module = sys.modules["trial"] = ModuleType("trial")
    vars(module).update(_prelude(), __name__="trial")
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(named(text, "K", kind), vars(module))
            [module.K_make(i) for i in range(12)]
    except Exception:
        return False
    finally:
        del sys.modules["trial"]
    return True


class Generated(NamedTuple):
    kind: Kind
    text: str
    uses: list[str]
    """The operations that could call one of its overrides."""


_OFTEN = "eq lt ge gt hash bool len iter getitem contains str repr format add radd"
_LIKELY = [f"__{stem}__" for stem in _OFTEN.split()]
_LIKELY += ["property", "descriptor __get__", "field descriptor __get__"]
_CHOICES = [*TRAITS, *_LIKELY * 10]


def random_class(chance, name):
    while True:
        kind = KINDS[chance.choice([*KINDS, *COMPILED_KINDS, *COMPILED_KINDS])]
        traits = [TRAITS[each] for each in chance.choices(_CHOICES, k=chance.randint(1, 3))]
        overrides = [(t.place, chance.choice([t.overrides[0], *t.overrides])) for t in traits]
        if is_accepted(text := source(kind, overrides, inherits=chance.random() < 0.2), kind):
            uses = [chance.choice(each.uses) for each in traits for _ in range(8)]
            # The plainest uses come first, and are the likeliest to compile.
            uses += [use for each in traits for use in each.uses[:3] * 2]
            uses += [chance.choice(TRAITS[each].uses) for each in chance.choices(_CHOICES, k=4)]
            return Generated(kind, named(text, name, kind), [named(u, name, kind) for u in uses])

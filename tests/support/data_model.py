"""The special methods of Python's data model, with overrides and the operations that call them.

All of it is source text. In an override or a use, `K` is the class and `FIELD` one of its fields.
In a use, `x` and `y` are instances and `i` is a small integer. Every class has a method `n`, which
gives a small integer for an instance.
"""

import re
from typing import NamedTuple

PRELUDE = r"""
import abc, bisect, copy, dataclasses, enum, functools, json, math, operator, os, pickle, typing
from collections import Counter, namedtuple

LETTERS = ["a", "bb", "ccc", "dddd"]
SQUARES = {n: n * n for n in range(40)}

def weight(thing):
    if type(thing) is int:
        return thing
    return len(thing) if type(thing) is str else thing.n()

def spread(*given, **named):
    return list(given), named

def unpacked(x):
    first, second = x
    return second, first

def looped(x):
    found = []
    for item in x:
        found.append(item)
    return found

def relayed(x):
    yield from x

def matched(x, cls, constant):
    match x:
        case 1 | "a":
            return "literal"
        case cls(first) if first == constant:
            return "class"
        case [first, *_]:
            return first
        case {"a": value}:
            return value
    return "nothing"

def positional(x, cls):
    match x:
        case cls(first):
            return first
    return "nothing"

def with_item(x, index, value):
    x[index] = value
    return x

def with_more(x, index):
    x[index] += 1
    return x

def without_item(x, index):
    del x[index]
    return x

def with_attribute(x, name, value):
    setattr(x, name, value)
    return x, getattr(x, name)

def with_field(x, value):
    x.a = value
    x.a += 1
    return x.a

def with_extra(x, value):
    x.extra = value
    return x, x.extra

def without_extra(x):
    del x.extra
    return x

def entered(x, i):
    with x as inside:
        return inside, 6 // i
    return "suppressed"

def dropped(cls):
    log = []
    cls(log, 0)
    return len(log)

def finished(use, x):
    try:
        use(x).send(None)
    except StopIteration as end:
        return end.value

async def awaited(x):
    return await x

async def looped_async(x):
    async for item in x:
        return item

async def entered_async(x):
    async with x as inside:
        return inside

def derived(base):
    class Derived(base):
        pass
    return getattr(Derived, "mark", None), Derived.__mro__[1].__name__
"""


class Trait(NamedTuple):
    """`place` says whose member it is: the class's, its metaclass's, or one of its descriptors'."""

    name: str
    place: str
    overrides: list[str]
    uses: list[str]


TRAITS: dict[str, Trait] = {}


def _listed(text):
    return re.split(r" ¦ |\n\s*", text.strip())


def _members(name, overrides, uses, place="class"):
    label = name if place == "class" else f"{place} {name}"
    TRAITS[label] = Trait(label, place, overrides, _listed(uses))


def _method(name, parameters, bodies, uses, place="class", also=""):
    """Bodies are divided by " ¦ ". `also` is a method without which this one cannot be used."""
    head = f"def {name}({', '.join(filter(None, ['self', parameters]))}):\n    "
    _members(name, [f"{head}{body}\n{also}" for body in _listed(bodies)], uses, place)


# Equality, order and hashing

_LOOK_UPS = """
    x in {y} ¦ x in {y: 1, 1: 2} ¦ {x: 1, y: 2}[x] ¦ len({x, y}) ¦ K_TABLE.get(x, -1) ¦ x in K_SET
    SQUARES.get(x) ¦ {"a": 1, "bb": 2}.get(x) ¦ len(Counter([x, y, x])) ¦ {(x, 1): 5}.get((y, 1))
    K_TABLE.get(i) ¦ len(dict.fromkeys([x, y])) ¦ {i: 1, i + 1: 2}.get(x)"""
_EQUALS = """
    x == y ¦ x != y ¦ x == x ¦ x == i ¦ i == x ¦ "a" != x ¦ x == (1, 1) ¦ x == None ¦ x == K_ONE
    x in [y] ¦ x in (y, x) ¦ i in [x, y] ¦ x in K_ALL ¦ [x, y].count(y) ¦ [x, y].index(y)
    [x] == [y] ¦ (x, 1) != (y, 1) ¦ {"k": x} == {"k": y} ¦ (x, 1) < (y, 2) ¦ x in range(3)
    [y for _ in range(i)].count(x) ¦ x in [y for _ in range(i)] ¦ matched(x, K, y)"""
_ORDERS = """
    min(x, y) ¦ max([x, y]) ¦ sorted([x, y]) ¦ sorted([i, 1], key=K_make) ¦ max(i, 2, key=K_make)
    bisect.bisect([x, y], y) ¦ bisect.bisect_left([1, 2], x)"""


def _comparison(name, symbol, mirrored, more):
    answer = f"self.n() % 2 {mirrored} weight(other) % 2"
    bodies = f"""return {answer} ¦ return {answer} if isinstance(other, K) else NotImplemented
        return self.n() - weight(other) ¦ return NotImplemented"""
    forms = "x ? y ¦ x ? i ¦ i ? x ¦ x ? K_ONE ¦ (x, 1) ? (y, 0) ¦ [x] ? [y] ¦ 1 ? x ? y"
    uses = [forms.replace("?", symbol), f"y {mirrored} x ¦ i {mirrored} x", more.strip()]
    keeps_hash = "def __hash__(self):\n    return self.n() % 2" if name == "eq" else ""
    uses = "\n".join([*uses, f"operator.{name}(x, y)"])
    _method(f"__{name}__", "other", bodies, uses, also=keeps_hash)


_comparison("eq", "==", "==", _EQUALS + _LOOK_UPS)
_comparison("ne", "!=", "!=", "x == y ¦ (1, 1) != x ¦ x not in [y]")
_comparison("lt", "<", ">", _ORDERS)
_comparison("gt", ">", "<", _ORDERS)
_comparison("le", "<=", ">=", "x < y")
_comparison("ge", ">=", "<=", "x > y")
# A hash is no result by itself, since without an override it may come from an address.
_HASHES = "hash(x) == 77 ¦ hash((x, 1)) == hash((77, 1))"
_method("__hash__", "", "return self.n() % 2 + 77", _HASHES + _LOOK_UPS)
_members("no __hash__", ["__hash__ = None"], "x in SQUARES ¦ len({x}) ¦ {x: 1}[x] ¦ x in {1, 2}")

# Truth and text

_TRUTHS = """
    bool(x) ¦ not x ¦ 1 if x else 2 ¦ x and i ¦ x or i ¦ any([x, y]) ¦ all((x, y))
    list(filter(None, [x, y])) ¦ [1 for each in (x, y) if each] ¦ sorted([1, 2], reverse=x)"""
_TEXTS = """
    str(x) ¦ repr(x) ¦ ascii(x) ¦ f"{x}" ¦ f"{x!r} {y!s}" ¦ f"{x:>9}" ¦ format(x) ¦ format(x, "d")
    "%s" % (x,) ¦ "%s" % x ¦ "%r" % (x,) ¦ "{} {!r}".format(x, y) ¦ str([x]) ¦ repr({"k": x})
    "-".join(map(str, (x, y))) ¦ "".join([x, y]) ¦ "a" + x ¦ json.dumps(x, default=str)"""
_method("__bool__", "", "return self.n() % 2 == 0 ¦ return self.n()", _TRUTHS)
_method("__str__", "", 'return f"str {self.n()}" ¦ return self.n()', _TEXTS)
_method("__repr__", "", 'return f"repr é {self.n()}"', _TEXTS)
_method("__format__", "spec", 'return f"format {self.n()} {spec}"', _TEXTS)
_method("__bytes__", "", 'return b"own"', 'bytes(x) ¦ b"%s" % (x,)')
_method("__buffer__", "flags", 'return memoryview(b"own")', 'bytes(x) ¦ b"".join([x])')
_method("__fspath__", "", 'return "a/b"', "os.fspath(x) ¦ os.path.basename(x)")

# Containers

_LOOPS = """
    list(x) ¦ tuple(x) ¦ looped(x) ¦ unpacked(x) ¦ [*x, i] ¦ spread(*x) ¦ sum(x) ¦ max(x)
    sorted(x)
    i in x ¦ list(zip(x, y)) ¦ list(enumerate(x)) ¦ list(relayed(x)) ¦ dict([x]) ¦ len(set(x))
    any(x) ¦ "".join(x) ¦ next(iter(x)) ¦ matched(x, int, i) ¦ "%s %s" % x ¦ x._asdict()
    x._replace(a=9) ¦ K._make(x) ¦ [i] + list(reversed(x)) ¦ json.dumps(x) ¦ x + (1,)
    math.fsum(x)"""
_method(
    "__len__",
    "",
    "return self.n() % 2 * 5 ¦ return self.n() - 2",
    f"len(x) ¦ list(x) ¦ list(reversed(x)) ¦ x[-1] ¦ matched(x, int, i) ¦ x._replace(a=9){_TRUTHS}",
)
_method("__length_hint__", "", "return 9", "operator.length_hint(x)")
_method("__iter__", "", "return iter([7, self.n()]) ¦ yield 7; yield self.n() ¦ return [7]", _LOOPS)
_method(
    "__getitem__",
    "index",
    "return [7, self.n()][index]",
    "x[0] ¦ x[i] ¦ x[-1] ¦ x[:1] ¦ x.FIELD ¦ operator.itemgetter(1)(x) ¦ '{0[0]}'.format(x)"
    + _LOOPS,
)
_method("__next__", "", "return self.n() + 7", "next(x) ¦ next(x, 0)")
_method("__reversed__", "", "return iter([7, self.n()])", "list(reversed(x)) ¦ x[::-1]")
_method(
    "__contains__",
    "item",
    "return weight(item) > self.n() ¦ return weight(item) - self.n()",
    "i in x ¦ i not in x ¦ y in x ¦ 'a' in x ¦ operator.contains(x, i) ¦ 0 < i in x",
)
_method("__missing__", "key", "return 77", "x[i] ¦ x.get(i) ¦ '{z}'.format_map(x)")
_method(
    "__setitem__",
    "index, value",
    "self.FIELD = index + value ¦ raise KeyError(index)",
    "with_item(x, 0, i) ¦ with_more(x, 0) ¦ (operator.setitem(x, 0, i), x)",
)
_method("__delitem__", "index", "self.FIELD = 3 ¦ raise KeyError(index)", "without_item(x, 0)")
_method(
    "keys",
    "",
    'return ["k"]',
    "dict(x) ¦ {**x} ¦ spread(**x) ¦ '%(k)s' % x",
    also="def __getitem__(self, key):\n    return [7][len(key) - 1]",
)

# Numbers

_SYMBOLS = "add + sub - mul * truediv / floordiv // mod % pow ** lshift << rshift >> matmul @"
_WORDS = f"{_SYMBOLS} and & or | xor ^".split()
_ANSWERS = """return 100 * self.n() + weight(other)
    return 100 + other if type(other) is int else NotImplemented ¦ return self"""
_MORE = {
    "add": "sum([x, y]) ¦ sum([i], x) ¦ (1,) + x ¦ [1] + x ¦ 'a' + x ¦ add_in_place([1], x)",
    "mul": "[1] * x ¦ 'a' * x ¦ x * (1,) ¦ math.prod([x, y])",
    "mod": "'%s' % x ¦ 'a' % x",
    "pow": "pow(x, i) ¦ pow(i, x)",
    "or": "{'k': 1} | x ¦ or_in_place({'k': 1}, x)",
}
for _stem, _symbol in zip(_WORDS[::2], _WORDS[1::2], strict=True):
    PRELUDE += f"\ndef {_stem}_in_place(x, y):\n    x {_symbol}= y\n    return x\n"
    _call, _more = f"{_stem}_in_place", _MORE.get(_stem, "")
    _left = f"x {_symbol} y ¦ x {_symbol} i ¦ {_call}(x, i) ¦ operator.__{_stem}__(x, y)"
    _right = f"i {_symbol} x ¦ 1.5 {_symbol} x ¦ x {_symbol} y ¦ {_call}(i, x)"
    _method(f"__{_stem}__", "other", _ANSWERS, f"{_left}\n{_more}")
    _method(f"__r{_stem}__", "other", _ANSWERS, f"{_right}\n{_more}")
    _changes = f"{_ANSWERS} ¦ self.FIELD = weight(other); return self"
    _method(f"__i{_stem}__", "other", _changes, f"{_call}(x, i) ¦ ({_call}(x, y), x)")
for _name in ("__divmod__", "__rdivmod__"):
    _method(_name, "other", _ANSWERS, "divmod(x, y) ¦ divmod(x, i) ¦ divmod(i, x)")

_CONVERSIONS = """
    int(x) ¦ float(x) ¦ "%d" % (x,) ¦ "%.1f" % (x,) ¦ math.sqrt(x) ¦ math.floor(x) ¦ math.isnan(x)
    round(x) ¦ x + 0.5 ¦ complex(x) ¦ math.hypot(x, 1)"""
_INDEXES = """
    LETTERS[x] ¦ [i, 5, 6, 7][x] ¦ "abcd"[x] ¦ "abcd"[x:] ¦ LETTERS[:x] ¦ list(range(x)) ¦ hex(x)
    chr(x) ¦ [i] * x ¦ "a" * x ¦ round(1.2345, x) ¦ list(enumerate("a", x)) ¦ math.gcd(x, 6)
    "a".zfill(x) ¦ operator.index(x) ¦ [i, 5, 6, 7].pop(x) ¦ "a b c d".split(" ", x)"""
for _name, _uses in {
    "neg": "-x",
    "pos": "+x",
    "invert": "~x",
    "abs": "abs(x) ¦ list(map(abs, [x, y]))",
    "int": _CONVERSIONS,
    "trunc": "math.trunc(x) ¦ int(x)",
    "floor": "math.floor(x) ¦ x // 1",
    "ceil": "math.ceil(x)",
    "sizeof": "x.__sizeof__()",
}.items():
    _method(f"__{_name}__", "", "return 100 + self.n() ¦ return self.n() > 1", _uses)
_method("__index__", "", "return 3 - self.n() % 4", _CONVERSIONS + _INDEXES)
_method("__float__", "", "return self.n() + 0.25 ¦ return self.n()", _CONVERSIONS)
_method("__complex__", "", "return 1j", "complex(x)")
_method("__round__", "digits=7", "return 100 * digits + self.n()", "round(x) ¦ round(x, i)")

# Attributes

_READS = """
    x.FIELD ¦ x.extra ¦ getattr(x, "extra", -1) ¦ hasattr(x, "extra") ¦ x.n() ¦ positional(x, K)
    operator.attrgetter("FIELD")(x) ¦ "{0.FIELD}".format(x) ¦ x == y ¦ repr(x)
    dataclasses.asdict(x)
    dataclasses.replace(x, b=i) ¦ x._replace(b=i) ¦ x.name"""
_WRITES = """
    with_field(x, i) ¦ with_extra(x, i) ¦ with_attribute(x, "FIELD", i) ¦ without_extra(x)
    K_make(i) ¦ x.FIELD ¦ x.extra ¦ dataclasses.replace(x, b=i)"""
_method("__getattr__", "name", 'return 77 if name == "extra" else getattr(0, "lacking")', _READS)
_method(
    "__getattribute__",
    "name",
    'return 3 if name in ("FIELD", "extra") else object.__getattribute__(self, name)',
    _READS,
)
_method(
    "__setattr__",
    "name, value",
    'object.__setattr__(self, name, value + 1 if name in ("a", "extra") else value)',
    _WRITES,
)
_method("__delattr__", "name", "raise KeyError(name)", "without_extra(x) ¦ delattr(x, 'FIELD')")
_method("__dir__", "", 'return ["own"]', "dir(x)")
_CLASS_TESTS = """
    isinstance(x, K) ¦ isinstance(i, K) ¦ isinstance(x, (str, int)) ¦ positional(x, K)
    type(x) is K
    positional(i, K) ¦ issubclass(int, K) ¦ x.__class__.__name__ ¦ type(x) == K
    type(x) in (K, int)"""
_members("__class__", ["@property\ndef __class__(self):\n    return int"], _CLASS_TESTS)
_members("__match_args__", ['__match_args__ = ("b",)'], "positional(x, K) ¦ matched(x, K, i)")
_GETTER = "@property\ndef extra(self):\n    return self.n() + 70\n"
_members(
    "property",
    [
        f"{_GETTER}@extra.setter\ndef extra(self, value):\n    self.FIELD = value % 2",
        _GETTER,
        "@property\ndef extra(self):\n    return self.lacking",
        "@property\ndef extra(self):\n    self.FIELD = (self.FIELD + 1) % 4\n    return self.FIELD",
    ],
    _READS + _WRITES,
)
_members(
    "cached_property",
    [_GETTER.replace("property", "functools.cached_property")],
    "(x.extra, x) ¦ (x.extra, with_field(x, i), x.extra) ¦ with_extra(x, i)",
)
for _name, _text in {
    "classmethod": "@classmethod\ndef extra(cls, n):\n    return cls.__name__, n",
    "staticmethod": "@staticmethod\ndef extra(n):\n    return n + 70",
    "class attribute": "extra = abs",
}.items():
    _members(_name, [_text], "x.extra(i) ¦ K.extra(i) ¦ type(x).extra(i) ¦ with_extra(x, i)")
for _name in ("count", "index", "upper", "_replace", "_asdict"):
    _method(_name, "*given, **named", "return 77", f"x.{_name}() ¦ x.{_name}(i) ¦ x.{_name}(b=i)")

_STORED = "vars(instance)[self.name]"
_GET = (
    f"return self if instance is None else {_STORED} + 1 ¦ return 3 if instance else 2 ¦ return 3"
)
_SET = f"def __set__(self, instance, value):\n    {_STORED} = value % 3"
_method("__get__", "instance, owner=None", "return 3", f"K.extra{_READS}{_WRITES}", "descriptor")
_method("__set__", "instance, value", f"{_STORED} = value % 3 ¦ pass", _WRITES, "descriptor")
_method("__delete__", "instance", "raise KeyError", _WRITES, "descriptor")
_method("__get__", "instance, owner=None", _GET, _READS + _WRITES, "field descriptor", also=_SET)

# Making, calling, copying and ending

_MAKES = "K_make(i) ¦ K_make(i).n() ¦ dataclasses.replace(x, b=i) ¦ x._replace(b=i) ¦ copy.copy(x)"
_members(
    "__new__",
    [
        "def __new__(cls, *given, **named):\n    return NEW if given[:1] != (3,) else K_ONE",
        "def __new__(cls, *given):\n    made = NEW\n    made._value_ = given[0]\n    return made",
    ],
    _MAKES,
)
_method("__init__", "a=0, b=0", "self.a = 3; self.b = b ¦ assert a != 3", f"{_MAKES} ¦ x.a")
_method("__post_init__", "", 'object.__setattr__(self, "b", 77) ¦ self.b += 70', _MAKES)
_method("__del__", "", "type(self.FIELD) is list and self.FIELD.append(1)", "dropped(K)")
_method("__call__", "n=5", "return self.n() + n", "x() ¦ x(n=i) ¦ list(map(x, [i])) ¦ callable(x)")
_COPIES = (
    "copy.copy(x) ¦ copy.deepcopy([x]) ¦ pickle.loads(pickle.dumps(x)) ¦ dataclasses.asdict(x)"
)
_method("__copy__", "", "return K_make(2)", _COPIES)
_method("__deepcopy__", "memo", "return K_make(2)", _COPIES)
_method("__reduce__", "", "return K_make, (2,)", _COPIES)
_method("__reduce_ex__", "protocol", "return K_make, (2,)", _COPIES)
_method("__getnewargs__", "", "return 2, 2", _COPIES)
_method("__getnewargs_ex__", "", "return (2, 2), {}", _COPIES)
_method("__getstate__", "", 'return None, {"a": 2, "b": 2}', _COPIES)
_method("__setstate__", "state", 'for name in "ab": object.__setattr__(self, name, 2)', _COPIES)
_EXIT = "def __exit__(self, *error):\n    return self.n() > 1"
_method("__enter__", "", "return self.n() + 70", "entered(x, i)", also=_EXIT)
_method("__await__", "", "yield from (); return 77", "finished(awaited, x)")
_NEXT = "async def __anext__(self):\n    return 77"
_method("__aiter__", "", "return self", "finished(looped_async, x)", also=_NEXT)
_members(
    "__aenter__",
    [f"async def __aenter__(self):\n    return 77\nasync {_EXIT.replace('__e', '__ae')}"],
    "finished(entered_async, x)",
)
_method("__init_subclass__", "", "self.mark = 77", "derived(K)")
_method("__mro_entries__", "bases", "return (dict,)", "derived(x)")
_method("__class_getitem__", "item", "return 77", "K[i] ¦ K['A']")
_members(
    "_missing_",
    ["@classmethod\ndef _missing_(cls, value):\n    return K_ONE"],
    "K(i + 20) ¦ K('z') ¦ K_make(i)",
)

# Metaclasses

for _name, _parameters, _body, _uses in [
    (
        "__call__",
        "*given, **named",
        "return 3 if given[0] == 3 else super().__call__(*given)",
        _MAKES,
    ),
    ("__instancecheck__", "thing", "return type(thing) is int", _CLASS_TESTS),
    ("__subclasscheck__", "other", "return other is int", _CLASS_TESTS),
    ("__eq__", "other", "return other is int", f"{_CLASS_TESTS} ¦ K == int ¦ type(i) != K"),
    (
        "__getattr__",
        "name",
        'return 77 if name == "extra" else super().__getattr__(name)',
        "K.extra",
    ),
    (
        "__getattribute__",
        "name",
        'return 77 if name in ("A", "extra") else super().__getattribute__(name)',
        "K.extra ¦ K.A ¦ x.extra ¦ K.n(x)",
    ),
    ("__getitem__", "key", "return 77", "K[i] ¦ K['A']"),
    ("__contains__", "item", "return item == 1", "i in K ¦ x in K"),
    ("__iter__", "", "return iter([K_ONE] if 'K_ONE' in globals() else [])", "list(K) ¦ x in K"),
    ("__len__", "", "return 0", "len(K) ¦ bool(K)"),
    ("__bool__", "", "return False", "bool(K) ¦ 1 if type(x) else 2"),
    ("__repr__", "", 'return "own"', "repr(K) ¦ f'{type(x)}' ¦ str([K])"),
    ("__or__", "other", "return int", "isinstance(i, K | str) ¦ isinstance(x, K | None)"),
]:
    _keeps_hash = "__hash__ = type.__hash__" if _name == "__eq__" else ""
    _method(_name, _parameters, _body, _uses, "metaclass", _keeps_hash)
_members(
    "property", ["@property\ndef extra(self):\n    return 77"], "K.extra ¦ x.extra", "metaclass"
)

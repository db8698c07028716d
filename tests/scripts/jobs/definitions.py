"""A script that defines a bit of everything, and holds its job to what plain Python gives.

`functions PARALLELISM` uses the definitions in functions. `state PARALLELISM PARALLELISM BACKEND`
sends their instances through a shuffle, keeps them in state, and restores that.
"""

import collections
import collections.abc
import contextlib
import copy
import ctypes
import dataclasses
import datetime
import enum
import functools
import pickle
import sys
import typing
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from inspect import Parameter

import attrs
import plugins
import pydantic
from keeping import restored
from plugins import NOT_GIVEN
from rocksdict import Options, Rdict

from headrace.datastream import StreamExecutionEnvironment

T = typing.TypeVar("T")
P = typing.ParamSpec("P")
UserId = typing.NewType("UserId", int)
UNSET = object()


class Status(enum.Enum):
    def __init__(self, code, label):
        self.code, self.label = code, label

    OK = 200, "fine"
    GONE = 410, "gone"
    FINE = 200, "fine"  # noqa: PIE796

    @classmethod
    def _missing_(cls, value):
        return cls.GONE

    def following(self):
        return FOLLOWING[self]


FOLLOWING = {Status.OK: Status.GONE, Status.GONE: Status.OK}


class Unit(bytes, enum.Enum):
    def __new__(cls, number, symbol):
        member = bytes.__new__(cls, [number])
        member._value_, member.symbol = number, symbol
        return member

    METRE = 1, "m"
    SECOND = 2, "s"


class Numbered(enum.Enum):
    def __new__(cls):
        member = object.__new__(cls)
        member._value_ = len(cls.__members__) + 1
        return member


class Colour(Numbered):
    RED = ()
    GREEN = ()


class Access(enum.Flag):
    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()
    RUN = enum.auto()
    EDIT = READ | WRITE


class Bits(enum.IntFlag, boundary=enum.STRICT):
    LOW = 1
    HIGH = 2


class Side(enum.StrEnum):
    BUY = enum.auto()
    SELL = enum.auto()


class Holiday(datetime.date, enum.Enum):
    NEW_YEAR = 2026, 1, 1


class Point(typing.NamedTuple):
    x: int
    y: int = 0

    def is_origin(self):
        return self == ORIGIN


ORIGIN = Point(0)
Pair = collections.namedtuple("Pair", "left right", defaults=[7])


class Corner(Point, enum.Enum):
    TOP = 0, 9


class Slotted:
    __slots__ = ("__secret", "size")

    def __init__(self, size):
        self.size, self.__secret = size, -size

    def __eq__(self, other):
        return (self.size, self.__secret) == (other.size, other.__secret)

    def __repr__(self):
        return f"Slotted({self.size}, {self.__secret})"


class Roomy(Slotted):
    pass


@dataclass(frozen=True, slots=True, order=True)
class Cell:
    row: int
    column: int

    def label(self):
        return LABELS.get(self, "unlabelled")


LABELS = {Cell(1, 1): "first"}


@dataclass(slots=True)
class Basket:
    items: list = field(default_factory=list)
    note: object = field(default=None, kw_only=True)


@dataclass
class Patch:
    size: object = UNSET


@dataclass
class Stop:
    name: str


@dataclass
class Route:
    start: "Cell | None"
    stops: "collections.abc.Sequence[Stop]"
    driver: list["UserId"]


class Outer:
    @dataclass(frozen=True)
    class Inner:
        depth: int

    class Kind(enum.Enum):
        ONLY = 1


@dataclass
class Box(typing.Generic[T]):
    content: T

    def again(self) -> "Box[T]":
        return Box[int](self.content)


class IntBox(Box[int]):
    def twice(self, other: Box[int] | None = None):
        return 2 * super().again().content


@functools.lru_cache(maxsize=32, typed=True)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@functools.cache
def cell_at(n):
    return Cell(n, n)


@functools.singledispatch
def show(value):
    return "anything"


@show.register
def _(value: Cell):
    return "a cell"


@show.register(collections.abc.Sequence)
def _(value):
    return [show(each) for each in value]


class Cents:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return self if instance is None else getattr(instance, self.name) / 100

    def __set__(self, instance, euros):
        setattr(instance, self.name, round(euros * 100))


class Labelled(property):
    def __init__(self, getter):
        super().__init__(getter)
        self.label = getter.__name__.upper()


@functools.total_ordering
class Price:
    net = Cents()
    gross = Cents()

    def __init__(self, net):
        self.net = net

    def __eq__(self, other):
        return self.net == other.net

    def __lt__(self, other):
        return self.net < other.net

    def __repr__(self):
        return f"Price({self.net})"

    @functools.cached_property
    def taxed(self):
        return self.net * 2

    @Labelled
    def half(self):
        return self.net / 2

    @staticmethod
    @functools.cache
    def rate():
        return 19

    @functools.singledispatchmethod
    def plus(self, other):
        return self.net + other.net

    @plus.register
    def _(self, other: int):
        return self.net + other

    def times(self, factor):
        return self.net * factor

    tripled = functools.partialmethod(times, 3)


class Shape(ABC):
    @property
    @abstractmethod
    def area(self): ...


class Square(Shape):
    area = 4


class Circle(Shape):
    area = 3


Shape.register(Cell)


@typing.runtime_checkable
class HasLabel(typing.Protocol):
    def label(self): ...


class Schema(type):
    tables: typing.ClassVar = []

    def __new__(cls, name, bases, body, *, table):
        body["columns"] = body["names"].split()
        cls.tables.append(table)
        return super().__new__(cls, name, bases, body)

    def __setattr__(cls, name, value):
        raise AttributeError("a schema cannot change")

    def __len__(cls):
        return len(cls.columns)


class Orders(metaclass=Schema, table="orders"):
    names = "id amount"


class Singleton(type):
    instances: typing.ClassVar = {}

    def __call__(cls):
        return cls.instances.setdefault(cls, super().__call__())


class Catalogue(metaclass=Singleton):
    pass


CATALOGUE = Catalogue()
HANDLERS = {}


class Handler:
    def __init_subclass__(cls, *, event):
        assert event not in HANDLERS
        HANDLERS[event] = cls

    @staticmethod
    def add(event):
        HANDLERS[event] = None


class Click(Handler, event="click"):
    pass


class Export(plugins.Plugin):
    pass


class Csv(plugins.Format, suffix="csv"):
    pass


class Movie(typing.TypedDict, total=False):
    title: typing.Required[str]
    year: int


class Sequel(Movie):
    part: UserId


class RefusedError(ValueError):
    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


class Tally(collections.Counter):
    def top(self):
        return self.most_common(1)


class Header(ctypes.Structure):
    _fields_ = ("kind", ctypes.c_uint8), ("size", ctypes.c_uint16)


@attrs.define
class Reading:
    level: int = attrs.field(converter=int, validator=attrs.validators.ge(0))
    tags: list = attrs.Factory(list)


@attrs.frozen(cache_hash=True)
class Site:
    name: str


class Customer(pydantic.BaseModel, frozen=True):
    name: str

    @pydantic.field_validator("name")
    @classmethod
    def capitalized(cls, name):
        return name.capitalize()


class Order(pydantic.BaseModel):
    customer: Customer
    side: Side = Side.BUY
    parts: list["Order"] = []
    _seen: int = 0

    @pydantic.computed_field
    @functools.cached_property
    def size(self) -> int:
        return len(self.parts)

    def is_favoured(self):
        return self.customer in FAVOURED


FAVOURED = frozenset({Customer(name="ann")})


class Page(pydantic.BaseModel, typing.Generic[T]):
    items: list[T]


NumberPage = Page[int]


@pydantic.dataclasses.dataclass
class Checked:
    count: int


def logged(function: typing.Callable[P, T]) -> typing.Callable[P, T]:
    @functools.wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs):
        return "logged", function(*arguments, **keywords)

    return wrapper


@logged
@contextlib.contextmanager
def opened(name):
    yield name


def raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__
    return "nothing"


def refuse():
    try:
        raise RefusedError(7, reason="late")
    except RefusedError as error:
        return error.code, str(error)


def after_adding(event):
    Handler.add(event)
    return HANDLERS.pop(event, "absent")


CHECKS = {
    "enum with __init__": lambda: (Status["OK"].label, Status.FINE is Status.OK, [*Status]),
    "enum's hooks": lambda: (Status(5), Status.OK.following(), [*Status.__members__]),
    "enum with __new__": lambda: (Unit(2).symbol, bytes(Unit.METRE), Colour(2), Colour.RED.value),
    "flag": lambda: (Access(3), Access(0), ~Access.EDIT, [*Access.EDIT], Access(5).name),
    "flag's boundary": lambda: (Bits(3), raised(Bits, 8)),
    "mixed-in enums": lambda: (f"{Side.SELL}", Holiday.NEW_YEAR.year, Corner.TOP.y),
    "named tuples": lambda: (Point(0).is_origin(), Pair(1)._replace(left=2), Point._fields),
    "slots": lambda: (copy.copy(Slotted(2)), raised(setattr, Slotted(1), "sise", 3)),
    "slots and a dict": lambda: (vars(Roomy(1)), raised(vars, Basket())),
    "instances in a class's globals": lambda: (Cell(1, 1).label(), Cell(1, 2) < Cell(2, 1)),
    "dataclass fields": lambda: (
        dataclasses.replace(Basket(), note=1),
        [each.default is dataclasses.MISSING for each in dataclasses.fields(Basket)],
    ),
    "sentinels": lambda: (Patch().size is UNSET, plugins.is_given(NOT_GIVEN), Parameter.empty),
    "nested classes": lambda: (Outer.Inner(1), Outer.Inner.__qualname__, Outer.Kind(1)),
    "generic classes": lambda: (IntBox(4).twice(), Box[str]("a"), IntBox.__orig_bases__),
    "caches": lambda: (fibonacci(80), fibonacci.cache_parameters(), cell_at(1) == Cell(1, 1)),
    "dispatch": lambda: (show([Cell(0, 0), 1]), Price(1).plus(2), Price(1).plus(Price(3))),
    "descriptors": lambda: (vars(Price(1.5)), Price(2).taxed, Price(2).half, Price.half.label),
    "methods": lambda: (Price.rate(), Price(2).tripled(), Price(1) >= Price(2)),
    "order of attributes": lambda: [name for name in vars(Price) if name[0] != "_"],
    "abstract classes": lambda: (raised(Shape), isinstance(Cell(0, 0), Shape)),
    "subclasses": lambda: [kind().area for kind in Shape.__subclasses__()],
    "protocols": lambda: (isinstance(Cell(0, 0), HasLabel), isinstance(1, HasLabel)),
    "metaclass": lambda: (len(Orders), Schema.tables, raised(setattr, Orders, "names", "")),
    "singleton": lambda: Catalogue() is CATALOGUE,
    "registry": lambda: (HANDLERS["click"] is Click, after_adding("view")),
    "a library's hooks": lambda: (Export.__name__ in plugins.Plugin.known, Csv.suffix),
    "typed dicts": lambda: (Sequel(title="a", part=UserId(2)), sorted(Sequel.__required_keys__)),
    "exceptions": refuse,
    "subclass of a built-in": lambda: Tally("aab").top(),
    "ctypes": lambda: (bytes(Header(1, 2)), ctypes.sizeof(Header)),
    "extension classes": lambda: (Rdict.__name__, type(Options()) is Options),
    "attrs": lambda: (attrs.evolve(Reading("3"), tags=[1]), raised(Reading, -1), {Site("a")}),
    "pydantic": lambda: (
        Order(customer={"name": "ann"}).is_favoured(),
        Order(customer={"name": "b"}, parts=[{"customer": {"name": "c"}}]).model_dump_json(),
        raised(Order, customer=1),
        Order.model_json_schema(),
    ),
    "generic models": lambda: (NumberPage(items=["1"]), Page[float](items=[1]), Checked("2")),
    "pickle": lambda: [pickle.loads(pickle.dumps(key)) == key for key in KEYS],
    "annotations in strings": lambda: (
        typing.get_type_hints(Route)["start"] == Cell | None,
        typing.get_type_hints(Route),
    ),
    "decorators": lambda: (opened("a")[1].__enter__(), opened.__name__),
}

KEYS = [
    *(Status.OK, Unit.SECOND, Colour.GREEN, Side.BUY, Corner.TOP, Outer.Kind.ONLY, Bits(3)),
    *(Access.NONE, Access.EDIT, Access(5), Point(1, 2), Pair(3), Cell(1, 1), Outer.Inner(2)),
]
VALUES = [
    *KEYS,
    *(Slotted(1), Roomy(2), Basket([1]), IntBox(3), Price(2), Tally("ab"), Holiday.NEW_YEAR),
    *(Reading(1), Site("a"), Order(customer={"name": "a"}), NumberPage(items=[1]), Checked(1)),
]


def use_in_functions(parallelism):
    for name, check in CHECKS.items():
        assert raised(check) == "nothing", name
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    names = env.from_collection([*CHECKS]).rebalance()
    found = dict(names.map(lambda name: (name, repr(CHECKS[name]()))).execute_and_collect())
    for name, check in CHECKS.items():
        assert found[name] == repr(check()), f"{name}: {found[name]}, not {check()!r}"
    print(len(found), "checks agree")


def keep_in_state(before, after, backend):
    found = restored([(key, VALUES) for key in KEYS], int(before), int(after), backend)
    assert found == dict.fromkeys(KEYS, VALUES), found
    for values in found.values():
        assert [*map(type, values)] == [*map(type, VALUES)]
    print(len(found), "keys agree")


if sys.argv[1] == "functions":
    use_in_functions(int(sys.argv[2]))
else:
    keep_in_state(*sys.argv[2:])

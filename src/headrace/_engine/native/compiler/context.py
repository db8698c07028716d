"""The compiler of one kernel, which the other modules of this package take as `c`.

The compiler is an abstract interpreter. It walks a function's syntax tree with `Value`s in place of
objects. What is known it works out at once, and for the rest it writes IR. `Compiler` is built in
layers: `Paths` follows one path, `Layout` turns values into words, and `Flow` joins paths. This
module adds the stack of inlined functions, the basic kinds of value, and pure calls into Python.

- A value may be a `Choice` of several types. `class_of`, `words` and the methods that use them need
  one type, so their callers `split` the value first.
- The engine's objects, such as a state or a context, do not exist in compiled code. A stage puts
  into `engine` the functions that write the code of their methods.
- A call may be abandoned at any point, and then made again by the interpreter. So `ask_python` is
  only for functions without side effects. It gives them copies, and refuses objects that could run
  the user's code or tell a copy from its original. `through_python` is for other operations.
"""

import ast
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from types import FunctionType
from typing import Any, Protocol

from headrace._engine.effects.classes import compares_by_identity
from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, TRUE, Block, Builder, Flag, Word
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.flow import Flow
from headrace._engine.native.compiler.paths import Edge, Handler
from headrace._engine.native.compiler.registry import METHODS
from headrace._engine.native.compiler.values import (
    Consumer,
    Invocable,
    Items,
    Known,
    Lazy,
    Local,
    Mismatch,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import objects, text
from headrace._engine.native.types import BOOL, FLOAT, INT, Kind, Type

JsonSite = tuple[str, int]
Pair = tuple[Word, Word]
_GIVE_COPIES = "get", "__iter__", "items", "values"
"""These methods of a state give a new list of the state's own objects."""


@dataclass(eq=False)
class Frame:
    """One scope. An inner function or a comprehension has the scope around it as its `parent`."""

    function: FunctionType
    node: ast.AST
    names: frozenset[str]
    parent: "Frame | None"
    caller: "Frame | None"
    returns: list[Edge] = field(default_factory=list)
    loops: list[tuple[list[Edge], list[Edge]]] = field(default_factory=list)
    """For each loop, the paths that break and those that continue."""
    on_yield: Consumer | None = None


class Pending:
    """Something that compiled code notes in words, and that Python does when the kernel returns."""

    def write_commit(self, b: Builder) -> None:
        """Write the code for the end of a call, which can no longer be taken back."""

    def flush(self) -> None:
        raise NotImplementedError


class StateMemory(Protocol):
    """The memory of a stage's state, for the mappings in it that are changed in place."""

    arena: int

    def sealed(self, count: Word) -> Word:
        """The address below which a mapping of so many pairs must be copied before it changes."""

    def no_room(self) -> Block: ...

    def kept(self, type_: Type, words: Sequence[Word]) -> list[Word]:
        """Copy into the arena all that the words refer to, and return the new words."""

    def note(self, address: Word, count: int) -> None:
        """Record in the journal that so many words are about to be overwritten."""


class Compiler(Flow):
    def __init__(
        self, builder: Builder, assumptions: Assumptions, arena: int, json: dict[JsonSite, Type]
    ) -> None:
        super().__init__(builder, assumptions, arena)
        self.json_types = json
        self.frame: Frame | None = None
        self.removals = 0
        """How often code has been written that takes a key out of a dict."""
        self.upper_bounds: dict[Word, int] = {}
        """The most that some lengths can be."""
        self.compiled_statements: set[ast.stmt] = set()
        self.names_of_sets: dict[tuple[str, ast.AST], set[str]] = {}
        """For each function that has been compiled, the variables that have held a set."""
        self.timer_changes = 0
        """How often code has been written that registers or deletes a timer."""
        self.engine: dict[int, dict[str, Callable[..., Value | None]]] = {}
        """What the methods of the engine's objects do, such as a state's, by the object's id."""
        self.append_in_state: Callable[..., Value] = lambda items, item, otherwise: otherwise()
        """A stage with state replaces this, so that the lists which it keeps grow in place."""
        self.state_that_holds: Callable[[Type], StateMemory | None] = lambda type_: None
        self.factories: list[Value] = []
        """The factories of defaultdicts, for the types that refer to one by its index here."""
        self.pending: dict[Hashable, Pending] = {}
        self.is_in_call = False
        """Whether this code runs once, in its turn. A key is worked out early, and maybe twice."""
        self.is_handling = False
        """Whether this code runs because of an exception, which a function could ask for."""
        self.may_call_python = True
        """If not, a call that the compiler does not know is a side exit."""

    @contextmanager
    def without_python(self) -> Iterator[None]:
        """Forbid operations through Python, in code that may not run just when Python's would."""
        before, self.may_call_python = self.may_call_python, False
        try:
            yield
        finally:
            self.may_call_python = before

    @contextmanager
    def inside(
        self, frame: Frame | None, handlers: tuple[Handler, ...] | None = None
    ) -> Iterator[None]:
        outer = self.frame, self.handlers
        self.frame, self.handlers = frame, self.handlers if handlers is None else handlers
        try:
            yield
        finally:
            self.frame, self.handlers = outer

    def call(self, function: Value, *arguments: Value) -> Value:
        from headrace._engine.native.compiler.calls import call  # it needs all that needs this

        return call(self, function, list(arguments), {})

    def engine_method(self, owner: Value, name: str) -> Callable[..., Value | None] | None:
        if is_document(owner) and (found := METHODS.get((types.Document, name))):
            return partial(found.write, self, owner)
        write = self.engine.get(id(owner.thing), {}).get(name) if isinstance(owner, Known) else None
        if not write or name not in _GIVE_COPIES:
            return write

        @wraps(write)
        def with_shared_items(*given: Value, **named: Value) -> Value | None:
            if not (given or named):  # with a key, it is the `get` of a map state
                self.note_shared(is_listed=True)
                if name in ("items", "values"):
                    self.note_shared(is_listed=False)
            return write(*given, **named)

        return with_shared_items

    def class_of(self, value: Value) -> type:
        """The Python class of a value, which must not be a choice of several types."""
        if isinstance(value := self.narrowed(value), Known):
            return type(value.thing)
        match self.view(value):
            case Scalar(types.Document(), _):
                raise types.WholeDocumentNeeded
            case Scalar(types.OPAQUE, _):
                raise NotCompilable("uses an object from Python in a way that is not compiled")
            case Scalar(type_, _):
                cls: type = type_.cls  # type: ignore[attr-defined]
                return cls
            case Items(kind, _):
                return kind.cls
            case Lazy(cls, _) | Local(cls, _):
                return cls
            case Invocable():
                return FunctionType
        raise NotCompilable("has a value of several types where it needs one")

    def nominal_class(self, value: Value) -> type:
        """Like `class_of`, but a projected JSON document counts as a dict and is not refused."""
        return dict if is_document(self.narrowed(value)) else self.class_of(value)

    def name_of(self, value: Value) -> str:
        return "None" if (cls := self.class_of(value)) is type(None) else cls.__name__

    def words(self, value: Value, *classes: type) -> tuple[Word, ...]:
        """The words of an atom, which must be of one of these classes."""
        if self.class_of(value) not in classes:
            raise Mismatch(f"gets {self.name_of(value)} where it needs {classes[0].__name__}")
        value = self.narrowed(value)
        return self.constant_words(value.thing) if isinstance(value, Known) else value.words  # type: ignore[attr-defined]

    def whole(self, value: Value) -> Word:
        return self.words(value, int, bool)[0]

    def real(self, value: Value) -> str:
        [word] = self.words(value, float, int, bool)
        if self.class_of(value) is float:
            return self.b.real(word)
        return self.b.value(f"sitofp i64 {word} to double")

    def string(self, value: Value, cls: type = str) -> Pair:
        start, size = self.words(value, cls)
        return start, size

    def characters(self, start: Word, size: Word) -> Word:
        """Count the characters of a UTF-8 text."""
        self.overhead.scan_text(start, size)
        return self.b.call(text.count_characters, start, size)

    def known(self, value: Value, *classes: type) -> Any:
        value = self.narrowed(value)
        if not isinstance(value, Known) or (classes and type(value.thing) not in classes):
            raise NotCompilable("has an argument that must be a constant to be compiled")
        return value.thing

    def an_int(self, word: Word) -> Value:
        return Known(word) if isinstance(word, int) else Scalar(INT, (word,))

    def a_float(self, real: str) -> Value:
        return Scalar(FLOAT, (self.b.bits(real),))

    def a_bool(self, flag: Flag) -> Value:
        return Known(flag == TRUE) if flag in (TRUE, FALSE) else Scalar(BOOL, (self.b.widen(flag),))

    def a_string(self, start: Word, size: Word, cls: type = str) -> Value:
        return Scalar(types.ATOMS[cls], (start, size))

    def a_list(self, items: Iterable[Value]) -> Value:
        return self.new_object(Items(types.LIST, tuple(items)))

    def a_struct(self, kind: Kind, items: Iterable[Value]) -> Value:
        contents = Items(kind, tuple(items))
        return contents if issubclass(kind.cls, tuple) else self.new_object(contents)

    def temporary(self, value: Value) -> object:
        """Put the value in a nameless variable, so that joins and loops carry it along."""
        self.env.places[place := object()] = value
        return place

    def on_stack(self, words: Sequence[Word]) -> Word:
        address = self.b.stack(len(words))
        self.b.store_all(address, words)
        return address

    def ask_python(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Value],
        result: Type,
        moved: int = 0,
    ) -> Value:
        """Have Python call a function that has no side effect, on copies of the arguments.

        The function may only move the first `moved` arguments about, but may look into the others.
        If it raises, or if its result does not fit the type `result`, the call takes a side exit.
        """
        b, given = self.b, Items(types.TUPLE, tuple(arguments))
        type_ = self.type_of(given)
        _require_passive(self.type_of(Items(types.TUPLE, given.items[moved:])))
        if result is types.STR and set in types.classes_in(type_):
            raise NotCompilable("shows a set, whose order only the interpreter knows")
        self.kept.append(function)
        sources: list[int] = []
        self.overhead.make_objects(type_, words := self.flatten(given, type_, sources))
        at, out = self.on_stack(words), b.stack(result.width)
        outcome = b.call(
            objects.call_python,
            id(function),
            descriptor(type_),
            at,
            descriptor(result),
            out,
            self.arena,
        )
        b.unless(b.test("ne", outcome, objects.NO_ROOM), self.no_room)
        self.expect(b.test("eq", outcome, objects.FITS), "raises, or has an unusual result")
        return self.load(result, out)

    def compare_in_python(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Value],
        result: Type,
        moved: int = 0,
    ) -> Value:
        """Like `ask_python`, for a function that compares its arguments.

        A NaN takes a side exit, since a container finds it equal to itself but not to a copy.
        """

        def without_nan(*things: Any) -> Any:
            if _has_nan(things[moved:]):
                raise ValueError
            return function(*things)

        compared = self.type_of(Items(types.TUPLE, tuple(arguments[moved:])))
        has_floats = FLOAT in types.types_in(compared)
        return self.ask_python(without_nan if has_floats else function, arguments, result, moved)


def is_document(value: Value) -> bool:
    return isinstance(value, Scalar) and isinstance(value.type_, types.Document)


def _has_nan(thing: Any) -> bool:
    if type(thing) in types.ATOMS:
        return bool(thing != thing)
    if isinstance(thing, (dict, set)):
        thing = types.listed_pairs(thing)
    parts = types.parts_of(list(thing) if type(thing) is deque else thing)
    return bool(parts and any(map(_has_nan, parts[1])))


def _require_passive(type_: Type) -> None:
    """A builtin must neither run the user's code, nor be able to tell a copy from its original."""
    for each in types.types_in(type_):
        if isinstance(each, (types.Struct, types.Only)) and types.has_code(each):
            raise NotCompilable(
                f"gives a {each.cls.__name__}, which has special methods, to a builtin"
            )
        if isinstance(each, types.Struct) and compares_by_identity(each.cls):
            raise NotCompilable(
                f"gives a {each.cls.__name__}, which equals only itself, to a builtin"
            )

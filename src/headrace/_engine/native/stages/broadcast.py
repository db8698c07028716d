"""The stage for a process function that reads broadcast state.

The interpreter makes the calls for the broadcast input, and keeps the state. Compiled code only
reads it, from a copy in native memory that is made anew after the interpreter has had a turn. A
large map is copied only if the function goes through it. Otherwise Python looks its keys up.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice, product
from typing import Any

from headrace._engine.core.elements import Batch
from headrace._engine.effects.analysis import analyse
from headrace._engine.effects.nodes import Holder
from headrace._engine.native import types
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import aliasing, attributes, comparison, dicts, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    Known,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.descriptors import descriptor, packed
from headrace._engine.native.library.objects import ABSENT
from headrace._engine.native.stages.functions import FunctionStage
from headrace._engine.native.stages.kernel import NOW, WATERMARK, Kernel, Record
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.types import INT, NEVER, Type
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import Link

BROADCAST_INPUT = 1
_PREFIX = "broadcast "
_MAX_SEARCHED = 32
_SAMPLED_PAIRS = 1000
_START, _COUNT = range(2)


class _Copy:
    """One broadcast state as compiled code reads it."""

    def __init__(self, entries: dict[Any, Any]) -> None:
        self.entries, self.words = entries, Words([0, 0])
        self.pair: Type = NEVER
        self.is_read = self.is_listed = False
        self._memory: object = None

    def sampled_type(self) -> Type:
        pairs = islice(self.entries.items(), _SAMPLED_PAIRS)
        return types.join_all(dict.fromkeys(map(types.type_of, pairs)))

    def renew(self) -> bool:
        """Copy the state as it is now, and say whether it fits its type."""
        count = len(self.entries)
        is_copied, start = self.is_read and (self.is_listed or count <= _MAX_SEARCHED), 0
        if count and self.is_read and self.pair is NEVER:
            return False
        if count and is_copied:
            if not (memory := packed(self.pair, list(self.entries.items()))):
                return False
            self._memory, start = memory, memory[0].address
        self.words.values[:2] = start, count
        return True

    def methods(self, c: Compiler) -> dict[str, Callable[..., Value | None]]:
        def get(key: Value) -> Value:
            return dicts.present_or(c, self._find(c, key), lambda: NONE)

        def contains(key: Value) -> Value:
            return comparison.negated(c, comparison.identical(c, self._find(c, key), NOTHING))

        def listed(view: str) -> Value:
            self.is_listed = True
            return lists.copied(c, c.call(attributes.load(c, self._mapping(c), view)))

        return {
            **dict.fromkeys(("get", "__getitem__"), get),
            **dict.fromkeys(("contains", "__contains__"), contains),
            **{view: partial(listed, view) for view in ("items", "keys", "values")},
            "__iter__": partial(listed, "keys"),
            "is_empty": lambda: c.a_bool(c.b.test("eq", c.b.load(self.words.address, _COUNT), 0)),
        }

    def _mapping(self, c: Compiler) -> Value:
        """The copy as a dict, which is frozen like all that is read from it."""
        self.is_read = True
        c.copies_items |= not types.is_unchanging(self.pair)
        words = *c.b.load_all(self.words.address, 2, _START), 0
        whole = c.new_object(Scalar(types.pairs_of(self.pair, dict), words))
        c.freeze([whole.number])
        return whole

    def _find(self, c: Compiler, key: Value) -> Value:
        b, entries = c.b, self.entries
        value = self.pair.items[1] if isinstance(self.pair, types.Struct) else NEVER

        def in_python() -> Value:
            type_ = types.join(types.MISSING, value)
            with c.overhead.copying_constant(c.arena, type_):
                return c.ask_python(lambda each: entries.get(each, ABSENT), [key], type_)

        is_small = b.test("sle", b.load(self.words.address, _COUNT), _MAX_SEARCHED)
        found = c.choose(is_small, lambda: dicts.find(c, self._mapping(c), key), in_python)
        return dicts.read_only(c, found)


class BroadcastStage(FunctionStage):
    def __init__(
        self,
        setting: Setting,
        link: Link,
        known: dict[str, Type],
        emit: Callable[[Iterable[Output]], Work],
    ) -> None:
        super().__init__(setting, link, known, emit)
        operator: Any = self.operator
        own = analyse([operator.functions[0].process_broadcast_element]).functions
        if any("apply_to_keyed_state" in each.__code__.co_names for each in own):
            raise NotCompilable("applies a function to the state of every key")
        self._readers = operator.contexts[0]._states
        self._copies = {name: _Copy(each._entries) for name, each in self._readers.items()}
        self._is_outdated, self._is_changing = True, False
        self.uses_frame = True

    def write(self) -> None:
        self._learn_pairs()
        for name, copy in self._copies.items():
            copy.pair = self.types.get(_PREFIX + name, NEVER)
        super().write()
        self._refuse_shared_objects()

    def _learn_pairs(self) -> None:
        for name, copy in self._copies.items():
            pair = types.join(self.types.get(_PREFIX + name, NEVER), copy.sampled_type())
            if set in types.classes_in(pair):
                raise NotCompilable("has a set in broadcast state")
            descriptor(pair)
            self.types[_PREFIX + name] = pair

    def _refuse_shared_objects(self) -> None:
        """Keyed state would hold a copy of what it takes from broadcast state."""
        changes = self.assumptions.own.changes
        parts: dict[bool, list[Any]] = {True: [], False: []}
        for name, type_ in self.types.items():
            parts[name.startswith(_PREFIX)] += (each for each, _ in aliasing.mutables_in(type_))
        may_share = any(aliasing.are_alike(*pair) for pair in product(*parts.values()))
        if may_share and (changes[Holder.VALUE_STATE] or changes[Holder.COLLECTION_STATE]):
            raise NotCompilable("may keep one object in two states, and changes it in place")

    def _describe_context(
        self, k: Kernel, context: Any, record: Record, domain: Any = None
    ) -> None:
        super()._describe_context(k, context, record, domain)
        c = k.c

        def get_broadcast_state(state_descriptor: Value) -> Value:
            if (name := getattr(c.known(state_descriptor), "name", None)) not in self._readers:
                c.give_up("asks for a broadcast state that there is not")
            return Known(self._readers[name])

        c.engine[id(context)] |= {
            "get_broadcast_state": get_broadcast_state,
            "current_processing_time": lambda: Scalar(INT, (k.frame_word(NOW),)),
            "current_watermark": lambda: Scalar(INT, (k.frame_word(WATERMARK),)),
        }
        for name, reader in self._readers.items():
            c.engine[id(reader)] = self._copies[name].methods(c)

    # Running

    def interpret(self, batch: Batch, number: int = 0) -> Work:
        """No kernel runs before the batch has ended, so the copies wait until then."""
        self._is_changing = True
        try:
            yield from super().interpret(batch, number)
        finally:
            self._is_changing = False
        if number == BROADCAST_INPUT:  # these calls are no side exits
            self.interpreted -= len(batch)

    def in_interpreter(self, call: Work) -> Work:
        def outdating() -> Work:
            yield from call
            yield from self.drain()  # since rows may point into the copies
            self._is_outdated = True

        return super().in_interpreter(outdating())

    def check(self) -> bool:
        if self._is_outdated and not (self._is_changing or self.deoptimised):
            self._is_outdated = False
            if not all(each.renew() for each in self._copies.values()):
                self.deoptimise("has a value of a new type in broadcast state")
        return super().check()

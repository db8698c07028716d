"""Generates the functions that keep several aggregates in one accumulator."""

from collections.abc import Iterator, Sequence
from typing import Any

from headrace._sql.codegen import Module, columns_of, tuple_of
from headrace._sql.errors import SqlError
from headrace._sql.expressions import TRUE, Expr, shifted
from headrace._sql.functions.aggregates import AggregateCall, Fold
from headrace._sql.operators.aggregation import Accumulators

_MOST_SHARERS = 62


def expressions_of(calls: Sequence[AggregateCall]) -> list[Expr]:
    """All that may call the user's functions."""
    return [each for call in calls for each in (*call.inputs, call.fold.result)]


def accumulators(
    calls: Sequence[AggregateCall], width: int, retracts: bool = False, uses_state: bool = False
) -> Accumulators:
    """With `uses_state`, bags are map states. Otherwise they are dicts inside the accumulator."""
    return _Writer(calls, width, retracts, uses_state).functions()


def require_retraction(calls: Sequence[AggregateCall]) -> None:
    for call in calls:
        if (call.retracting_fold or call.fold).retract is None:
            raise SqlError(
                f"{call.name} cannot take rows back, but its input updates them. Give it a "
                "retract method."
            )


class _Writer:
    def __init__(
        self, calls: Sequence[AggregateCall], width: int, retracts: bool, uses_state: bool
    ) -> None:
        self._calls, self._columns = calls, columns_of("row", width)
        self._retracts, self._uses_state = retracts, uses_state
        self._folds = [(retracts and call.retracting_fold) or call.fold for call in calls]
        self._first_slots: list[int] = []
        self._bags: list[str | None] = []
        self._slot_count = self._bag_count = 0
        self._shared: dict[tuple[Expr, ...], list[int]] = {}
        """DISTINCT calls with the same arguments share a bag, which has a bit for each call."""
        for index, (call, fold) in enumerate(zip(calls, self._folds, strict=True)):
            self._first_slots.append(self._slot_count)
            self._slot_count += len(fold.initial)
            if call.distinct and call.skips_nulls and uses_state and not retracts:
                sharers = self._shared.setdefault(call.args, [])
                if len(sharers) < _MOST_SHARERS:
                    self._bags.append(self._bags[sharers[0]] if sharers else self._new_bag())
                    sharers.append(index)
                    continue
            self._bags.append(self._new_bag() if call.distinct or "{bag_add}" in fold.add else None)
        self._slots = [f"a{index}" for index in range(self._slot_count)]

    def _new_bag(self) -> str:
        if self._uses_state:
            self._bag_count += 1
            return f"bags[{self._bag_count - 1}]"
        self._slot_count += 1
        return f"a{self._slot_count - 1}"

    def functions(self) -> Accumulators:
        retracts = self._retracts and all(fold.retract for fold in self._folds)
        merges = all(fold.merge for fold in self._folds) and not any(self._bags)
        return Accumulators(
            self._create(),
            self._update("add"),
            self._result(),
            self._update("retract") if retracts else None,
            self._merge() if merges else None,
            self._bag_count,
        )

    def _create(self) -> Any:
        module, values = Module(), []
        for fold, bag in zip(self._folds, self._bags, strict=True):
            values += [each.format(f=module.constant(fold.helper)) for each in fold.initial]
            values += ["{}"] if bag and not self._uses_state else []
        return module.function("create", "", f"return {tuple_of(values)}")

    def _result(self) -> Any:
        module = Module()
        results = map(shifted, (fold.result for fold in self._folds), self._first_slots)
        row = module.row(results, columns_of("accumulator", self._slot_count))
        return module.function("result", "accumulator", f"return {row}")

    def _merge(self) -> Any:
        module, slots = Module(), tuple_of(self._slots)
        lines = [
            line.format(**self._names(module, fold, first))
            for fold, first in zip(self._folds, self._first_slots, strict=True)
            for line in fold.merge or ()
        ]
        unpacking = f"{slots} = accumulator", f"{slots.upper()} = other"
        return module.function("merge", "accumulator, other", *unpacking, *lines, f"return {slots}")

    def _names(self, module: Module, fold: Fold, first: int) -> dict[str, str]:
        names = {slot: f"a{first + index}" for index, slot in enumerate("abc")}
        others = {slot.upper(): name.upper() for slot, name in names.items()}
        return {**names, **others, "f": module.constant(fold.helper)}

    def _update(self, action: str) -> Any:
        module, slots = Module(), tuple_of(self._slots)
        lines = [
            line for index in range(len(self._calls)) for line in self._lines(module, index, action)
        ]
        for args, (first, *_) in self._shared.items():
            key, bag = f"key{first}", self._bags[first]
            lines[:0] = [
                f"{key} = {self._key(module, args)}",
                f"old{first} = new{first} = 0 if {key} is None else {bag}.get({key}) or 0",
            ]
            lines += f"if new{first} != old{first}:", f"    {bag}.put({key}, new{first})"
        return module.function(
            action, "accumulator, row, bags", f"{slots} = accumulator", *lines, f"return {slots}"
        )

    def _lines(self, module: Module, index: int, action: str) -> Iterator[str]:
        call, fold, bag = self._calls[index], self._folds[index], self._bags[index] or ""
        indent = ""
        if call.condition != TRUE:
            yield f"if {module.condition(call.condition, self._columns)}:"
            indent += "    "
        values = [module.variable("v") for _ in call.args]
        for variable, arg in zip(values, call.args, strict=True):
            yield f"{indent}{variable} = {module.value(arg, self._columns)}"
        nullable = [v for v, arg in zip(values, call.args, strict=True) if arg.type.nullable]
        if nullable and call.skips_nulls:
            yield f"{indent}if {' and '.join(f'{each} is not None' for each in nullable)}:"
            indent += "    "
        if index in (sharers := self._shared.get(call.args, [])):
            bit = 1 << sharers.index(index)
            yield f"{indent}if not old{sharers[0]} & {bit}:"
            indent += "    "
            yield f"{indent}new{sharers[0]} |= {bit}"
        elif call.distinct:
            yield f"{indent}key = {self._key(module, call.args)}"
            yield from (indent + each for each in self._counting(bag, "key", action))
            yield f"{indent}if count == {int(action == 'retract')}:"
            indent += "    "
        names = self._names(module, fold, self._first_slots[index])
        for line in getattr(fold, action):
            if line in ("{bag_add}", "{bag_remove}"):
                yield from (indent + each for each in self._counting(bag, values[0], action))
            else:
                yield indent + line.format(*values, **names, bag=bag, count="count")

    def _key(self, module: Module, args: Sequence[Expr]) -> str:
        keys = [module.key(arg, self._columns) for arg in args]
        return keys[0] if len(keys) == 1 else tuple_of(keys)

    def _counting(self, bag: str, key: str, action: str) -> list[str]:
        """Lines that change the key's count in the bag, and leave its old count in `count`."""

        def put(count: str) -> str:
            return f"{bag}.put({key}, {count})" if self._uses_state else f"{bag}[{key}] = {count}"

        remove = f"{bag}.remove({key})" if self._uses_state else f"{bag}.pop({key}, None)"
        if action == "retract":
            change = ["if count > 1:", f"    {put('count - 1')}", "else:", f"    {remove}"]
        else:
            change = [put("count + 1")] if self._retracts else ["if count == 0:", f"    {put('1')}"]
        return [f"count = {bag}.get({key}) or 0", *change]

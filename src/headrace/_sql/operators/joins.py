"""Joins of two streams. Both are keyed by the columns that the condition says are equal."""

from collections.abc import Iterator
from typing import Any

from headrace._sql.operators.aggregation import awaits
from headrace._sql.operators.base import DELETE, INSERT, Generated, Row, SqlFunction, States
from headrace.datastream.functions import KeyedCoProcessFunction, ProcessJoinFunction


class Side:
    """What a join does with the rows of one input.

    `matches` and `pair` take a row of this side and then one of the other. `alone` makes the result
    for a row without its partners. It is shown while the row has none, or for a semi join has some.
    """

    rows: Any

    def __init__(
        self,
        matches: Generated,
        pair: Generated,
        alone: Generated,
        shows_unmatched: bool,
        shows_matched: bool,
    ) -> None:
        self.matches, self.pair, self.alone = matches, pair, alone
        self.shows_unmatched, self.shows_matched = shows_unmatched, shows_matched
        self.is_shown_alone = shows_unmatched or shows_matched

    def shows(self, is_matched: bool) -> bool:
        return self.shows_matched if is_matched else self.shows_unmatched


class _Join(SqlFunction, KeyedCoProcessFunction):
    def __init__(self, left: Side, right: Side, gives_pairs: bool) -> None:
        self.left, self.right, self.gives_pairs = left, right, gives_pairs

    def declare_state(self, states: States) -> None:
        self.left.rows, self.right.rows = states.list("left"), states.list("right")


class AppendingJoin(_Join):
    """An inner join of streams that only add rows."""

    def process_element1(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._add(self.left, self.right, value)

    def process_element2(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._add(self.right, self.left, value)

    def _add(self, own: Side, other: Side, row: Row) -> Iterator[Row]:
        own.rows.add(row)
        for partner in other.rows.get():
            if own.matches(row, partner):
                yield own.pair(row, partner)


class ChangingJoin(_Join):
    """Any other regular join. A side maps each row to itself, its copies and its partners' number.

    A record is a row's form as a key, the row, and its kind.
    """

    def __init__(self, left: Side, right: Side, gives_pairs: bool) -> None:
        super().__init__(left, right, gives_pairs)
        self.keeps_kinds = not (left.is_shown_alone or right.is_shown_alone)

    def declare_state(self, states: States) -> None:
        self.left.rows, self.right.rows = states.map("left"), states.map("right")

    def process_element1(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._change(self.left, self.right, value[0], value[1], value[2])

    def process_element2(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._change(self.right, self.left, value[0], value[1], value[2])

    def _change(self, own: Side, other: Side, key: Any, row: Row, kind: int) -> Iterator[Row]:
        step, entry = -1 if kind & 1 else 1, own.rows.get(key)
        if entry is None and step < 0:  # its state has expired
            return
        if not self.keeps_kinds:
            kind = INSERT if step > 0 else DELETE
        partners = 0
        for partner_key, (partner, copies, count) in list(other.rows.items()):
            if not own.matches(row, partner):
                continue
            partners += copies
            flips = other.is_shown_alone and (count > 0) != (count + step > 0)
            if other.is_shown_alone:
                other.rows.put(partner_key, (partner, copies, count + step))
            for _ in range(copies):
                if flips and other.shows(count > 0):
                    yield (*other.alone(partner), DELETE)
                if self.gives_pairs:
                    yield (*own.pair(row, partner), kind)
                if flips and other.shows(count + step > 0):
                    yield (*other.alone(partner), INSERT)
        if own.shows(partners > 0):
            yield (*own.alone(row), kind)
        copies = step if entry is None else entry[1] + step
        if copies > 0:
            own.rows.put(key, (row, copies, partners))
        else:
            own.rows.remove(key)


class FinalJoin(_Join):
    """Joins once: when the rows' window ends, or in batch mode when the input does."""

    def __init__(
        self, left: Side, right: Side, gives_pairs: bool, left_end: Generated, right_end: Generated
    ) -> None:
        super().__init__(left, right, gives_pairs)
        self.left_end, self.right_end = left_end, right_end

    def process_element1(self, value: Any, ctx: Any) -> None:
        if awaits(self.left_end(value), ctx):
            self.left.rows.add(value)

    def process_element2(self, value: Any, ctx: Any) -> None:
        if awaits(self.right_end(value), ctx):
            self.right.rows.add(value)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        left, right = self.left, self.right
        rows, partners = list(left.rows.get()), list(right.rows.get())
        left.rows.clear()
        right.rows.clear()
        were_matched = [False] * len(partners)
        for row in rows:
            is_matched = False
            for index, partner in enumerate(partners):
                if left.matches(row, partner):
                    is_matched = were_matched[index] = True
                    if not self.gives_pairs:
                        break
                    yield left.pair(row, partner)
            if left.shows(is_matched):
                yield left.alone(row)
        for index, partner in enumerate(partners):
            if right.shows(were_matched[index]):
                yield right.alone(partner)


class Pairs(SqlFunction, ProcessJoinFunction[Row, Row, Row]):
    """For the engine's interval join, which is an inner join."""

    def __init__(self, left: Side) -> None:
        self.left = left

    def process_element(self, left: Row, right: Row, ctx: Any) -> Iterator[Row]:
        if self.left.matches(left, right):
            yield self.left.pair(left, right)


class OuterIntervalJoin(_Join):
    """A side maps the last time at which a row can find a partner to those rows.

    Each row is kept with whether it has found one. If not, it is emitted alone at that time.
    """

    def __init__(self, left: Side, right: Side, lower_ms: int, upper_ms: int) -> None:
        super().__init__(left, right, True)
        self.lower_ms, self.upper_ms = lower_ms, upper_ms

    def declare_state(self, states: States) -> None:
        self.left.rows, self.right.rows = states.map("left"), states.map("right")

    def process_element1(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._add(self.left, self.right, value, ctx.timestamp() + self.upper_ms, ctx)

    def process_element2(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self._add(self.right, self.left, value, ctx.timestamp() - self.lower_ms, ctx)

    def _add(self, own: Side, other: Side, row: Row, last: int, ctx: Any) -> Iterator[Row]:
        is_matched = False
        for time, entries in list(other.rows.items()):
            found = [own.matches(row, partner) for partner, _ in entries]
            if any(found):
                is_matched = True
                pairs = list(zip(entries, found, strict=True))
                other.rows.put(time, [(entry[0], entry[1] or bool(hit)) for entry, hit in pairs])
                yield from [own.pair(row, entry[0]) for entry, hit in pairs if hit]
        if last > ctx.timer_service().current_watermark():
            own.rows.put(last, [*(own.rows.get(last) or []), (row, is_matched)])
            ctx.timer_service().register_event_time_timer(last)
        elif own.shows(is_matched):
            yield own.alone(row)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        for side in self.left, self.right:
            for row, is_matched in side.rows.get(timestamp) or []:
                if side.shows(is_matched):
                    yield side.alone(row)
            side.rows.remove(timestamp)

"""The events that a key's partial matches have taken. Each is kept once, however many share it.

A partial match points to a *node*, which names its newest event, the step that took that, and the
node before it. So matches with a common beginning share those nodes too. Nodes and events are
numbered in order of arrival. Those that no partial match reaches any more are removed in a sweep,
whenever their number has doubled since the last one.
"""

from typing import Any

from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.state import MapStateDescriptor
from headrace._engine.core.stored_names import MATCH_EVENTS, MATCH_NODES
from headrace._engine.steps.in_order import ANY

NO_NODE = -1


class SharedEvents:
    def __init__(self, context: RuntimeContext, names: tuple[str, ...]) -> None:
        self._names = names
        self._events: Any = context.get_map_state(MapStateDescriptor(MATCH_EVENTS, ANY, ANY))
        self._nodes: Any = context.get_map_state(MapStateDescriptor(MATCH_NODES, ANY, ANY))

    def add_event(self, number: int, event: Any) -> None:
        self._events.put(number, (event,))

    def add_node(self, node: int, previous: int, step: int, event_number: int) -> None:
        self._nodes.put(node, (previous, step, event_number))

    def numbers(self, node: int, step: int) -> list[int]:
        """The numbers of the events that one step has taken, newest first."""
        found = []
        while node != NO_NODE:
            node, taken_by, number = self._nodes.get(node)
            if taken_by < step:
                break
            if taken_by == step:
                found.append(number)
        return found

    def last_number(self, node: int) -> int:
        number: int = self._nodes.get(node)[2]
        return number

    def events_named(self, node: int, name: str) -> list[Any]:
        """The events that one step has taken, oldest first."""
        numbers = self.numbers(node, self._step_named(name))
        return [self._events.get(number)[0] for number in reversed(numbers)]

    def _step_named(self, name: str) -> int:
        for step, known in enumerate(self._names):
            if known == name:
                return step
        raise ValueError(f"the pattern has no step {name!r} that takes events, only {self._names}")

    def match(self, node: int) -> dict[str, list[Any]]:
        """The events by the name of their step. A step that has taken none is left out."""
        taken = []
        while node != NO_NODE:
            node, step, number = self._nodes.get(node)
            taken.append((step, self._events.get(number)[0]))
        match = {}
        for wanted, name in enumerate(self._names):
            events = [event for step, event in reversed(taken) if step == wanted]
            if events:
                match[name] = events
        return match

    def clear(self) -> None:
        self._nodes.clear()
        self._events.clear()

    def sweep(self, ends: list[int]) -> int:
        """Keep only what these nodes reach, and return how many nodes that is."""
        nodes, events = set(), set()
        for node in ends:
            while node != NO_NODE and node not in nodes:
                nodes.add(node)
                node, _, number = self._nodes.get(node)
                events.add(number)
        for node in [each for each in self._nodes.keys() if each not in nodes]:  # noqa: SIM118
            self._nodes.remove(node)
        for number in [each for each in self._events.keys() if each not in events]:  # noqa: SIM118
            self._events.remove(number)
        return len(nodes)


class TakenSoFar:
    """What a condition sees of a partial match."""

    def __init__(self, shared: SharedEvents, node: int, timestamp: int) -> None:
        self._shared = shared
        self._node = node
        self._timestamp = timestamp

    def get_events_for_pattern(self, name: str) -> list[Any]:
        return self._shared.events_named(self._node, name)

    def timestamp(self) -> int:
        return self._timestamp

"""List state against the interpreter."""

import pytest

from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from support.native_events import ANY
from support.scripted import Stateful
from support.tiers import after_sampling


class Totals(KeyedProcessFunction):
    """Changes its total in place, and then calls `keep`."""

    def __init__(self, keep):
        self.keep = keep

    def open(self, context):
        self.total = context.get_state(ValueStateDescriptor("total", ANY))
        self.list = context.get_list_state(ListStateDescriptor("list", ANY))
        self.map = context.get_map_state(MapStateDescriptor("map", ANY, ANY))

    def process_element(self, n, ctx):
        total = self.total.value() or {"sum": 0}
        total["sum"] += n
        if n > 70 and n % 10 == 0:
            total = self.keep(self, total) or total
        self.total.update(total)
        yield self.list.get(), list(self.map.values())


def totals(keep):
    return after_sampling(list(range(100)), lambda s: s.key_by(lambda n: 0).process(Totals(keep)))


@pytest.mark.parametrize(
    "keep",
    [lambda self, total: self.list.add(total), lambda self, total: self.map.put(1, total)],
    ids=["list", "map"],
)
def test_a_later_change_reaches_an_object_that_two_states_hold(keep):
    totals(keep)


@pytest.mark.parametrize(
    "keep",
    [
        lambda self, total: self.list.add(dict(total)),
        lambda self, total: self.list.add(total) or {"sum": 0},
    ],
    ids=["copied", "replaced"],
)
def test_an_object_that_one_state_holds_stays_native(keep):
    [stage] = totals(keep).stages
    assert not stage.interpreted


def test_an_update_with_a_zero_clears():
    def replace(held, n, ctx):
        try:
            held.update(n % 9 and [n])
        except TypeError:
            yield "refused"
        yield held.get()

    function = Stateful(ListStateDescriptor("list", ANY), replace)
    run = after_sampling(list(range(100)), lambda s: s.key_by(lambda n: 0).process(function))
    assert run.native_calls


def test_the_reason_for_a_new_type_reads_as_a_sentence():
    def add(held, n, ctx):
        held.add(complex(n).real if n == 70 else n)  # only the interpreter sees the float
        yield len(held.get())

    function = Stateful(ListStateDescriptor("list", ANY), add)
    run = after_sampling(list(range(80)), lambda s: s.key_by(lambda n: 0).process(function))
    assert f"it {run.stages[0].deoptimised}" == "it keeps a key or a value of a new type"

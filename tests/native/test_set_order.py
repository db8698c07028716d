"""A set in state shows the same order on both tiers."""

import random

import pytest

from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor
from support.native_events import ANY
from support.tiers import after_sampling, uncompiled


class Members(KeyedProcessFunction):
    def open(self, runtime_context):
        self.members = runtime_context.get_state(ValueStateDescriptor("members", ANY))

    def toggled(self, number):
        members = self.members.value() or set()
        if number in members:
            members.remove(number)
        else:
            members.add(number)
        self.members.update(members)
        return members

    def process_element(self, number, ctx):
        yield sorted(self.toggled(number))


class InALoop(Members):
    def process_element(self, number, ctx):
        members = self.toggled(number)
        yield [each for each in members] if number % 10 == 0 else []  # noqa: C416


class AfterASideExit(Members):
    def process_element(self, number, ctx):
        members = self.toggled(number)
        if number % 10 == 0:
            uncompiled(number)
            yield list(members)


class InAHandler(Members):
    def process_element(self, number, ctx):
        members = self.toggled(number)
        try:
            yield int("7", number % 10 + 7)
        except ValueError:
            yield list(members)


@pytest.mark.parametrize("function", [Members, InALoop, AfterASideExit, InAHandler])
def test_only_an_operator_that_hides_the_order_is_compiled(function):
    numbers = random.Random(0).choices(range(0, 4000, 64), k=400)
    run = after_sampling(numbers, lambda stream: stream.key_by(lambda n: 0).process(function()))
    assert run.error is None
    assert any(each.has_state for each in run.stages) == (function is Members), run.verdicts

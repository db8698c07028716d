"""Declared types in running jobs: results are converted, and a misfit is named."""

import pytest

from headrace.common import Row, Time, Types, WatermarkStrategy
from headrace.datastream import (
    CoMapFunction,
    KeyedProcessFunction,
    OutputTag,
    ProcessWindowFunction,
    window,
)
from headrace.datastream.connectors.base import Source
from headrace.errors import BadRecordError, JobExecutionError
from support.jobs import collect, new_env
from support.scripted import first_field, timed

LEVEL = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
TENS = window.TumblingEventTimeWindows.of(Time.milliseconds(10))
ASIDE = OutputTag("aside", LEVEL)


class Emitting(KeyedProcessFunction, CoMapFunction):
    """Emits its result from a timer, or for the first of two inputs."""

    def __init__(self, result):
        self.result = result

    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(5)

    def on_timer(self, timestamp, ctx):
        yield self.result

    def map1(self, value):
        return self.result

    def map2(self, value):
        return None


class EmittingWindow(ProcessWindowFunction):
    def __init__(self, result):
        self.result = result

    def process(self, key, context, elements):
        yield self.result


class Single(Source):
    def __init__(self, record):
        self.record = record

    def read(self, split, position):
        yield [self.record], "end"


def from_source(stream, result):
    env = stream.get_execution_environment()
    return env.from_source(Single(result), WatermarkStrategy.no_watermarks(), "culprit", LEVEL)


def side_output(stream, result):
    main = stream.key_by(first_field).process(Emitting((ASIDE, result)), Types.STRING())
    return main.name("culprit").get_side_output(ASIDE)


def named(build):
    return lambda stream, result: build(stream, result).name("culprit")


OPERATORS = {
    "source": from_source,
    "map": named(lambda s, result: s.map(lambda _: result, LEVEL)),
    "flat_map": named(lambda s, result: s.flat_map(lambda _: [result], LEVEL)),
    "co-map": named(lambda s, result: s.connect(s).map(Emitting(result), LEVEL)),
    "timer": named(lambda s, result: s.key_by(first_field).process(Emitting(result), LEVEL)),
    "side output": side_output,
    "window": named(
        lambda s, result: s.key_by(first_field).window(TENS).process(EmittingWindow(result), LEVEL)
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_the_next_function_of_a_chain_gets_the_declared_type(name):
    results = OPERATORS[name](timed(new_env(), [("k", 1)]), ("weir", 3))
    assert collect(results.map(lambda row: (type(row), row.site, row.level))) == [(Row, "weir", 3)]


@pytest.mark.parametrize("name", OPERATORS)
def test_a_misfit_names_the_operator_the_field_and_the_value(name):
    results = OPERATORS[name](timed(new_env(), [("k", 1)]), ("weir", "high"))
    with pytest.raises(JobExecutionError, match=r"operator 'culprit'.* field 'level' .* 'high'"):
        collect(results)


def test_a_reduction_keeps_the_type_of_its_input():
    levels = new_env().from_collection([("weir", 2**31 - 1), ("weir", 1)], LEVEL)
    with pytest.raises(JobExecutionError, match=r"operator 'total'.* field 'level' .* 2147483648"):
        collect(levels.key_by(first_field).sum("level").name("total"))


def test_a_misfit_in_a_collection_fails_where_it_is_added():
    with pytest.raises(BadRecordError, match=r"from_collection\(\).* field 'level' .* 'high'"):
        new_env().from_collection([("weir", 3), ("mill", "high")], LEVEL)


def test_project_keeps_the_chosen_fields_and_their_types():
    kinds = [Types.STRING(), Types.INT(), Types.DOUBLE()]
    projected = new_env().from_collection([("a", 1, 0.5)], Types.TUPLE(kinds)).project(2, 0)
    assert projected.get_type() == Types.TUPLE([kinds[2], kinds[0]])
    assert collect(projected) == [(0.5, "a")]

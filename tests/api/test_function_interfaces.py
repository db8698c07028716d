"""Adapters, descriptors, retry strategies and metrics."""

import pickle

import cloudpickle
import pytest

from headrace._engine.core.functions import as_function
from headrace._engine.core.metrics import Metrics
from headrace.common.time import Duration, Time
from headrace.common.typeinfo import Types
from headrace.datastream import functions, state
from headrace.datastream.async_retry_predicates import empty_result_predicate
from headrace.datastream.output_tag import OutputTag
from headrace.datastream.state import StateTtlConfig


class Double(functions.MapFunction):
    def map(self, value):
        return value * 2


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (functions.MapFunction, "map"),
        (functions.FlatMapFunction, "flat_map"),
        (functions.FilterFunction, "filter"),
        (functions.ReduceFunction, "reduce"),
        (functions.KeySelector, "get_key"),
        (functions.Partitioner, "partition"),
        (functions.JoinFunction, "join"),
        (functions.FlatJoinFunction, "join"),
        (functions.CoGroupFunction, "co_group"),
    ],
)
def test_a_callable_becomes_the_method_itself(kind, method):
    def function(*arguments):
        return arguments

    adapter = as_function("call", function, kind)
    assert getattr(adapter, method) is function
    copied = pickle.loads(cloudpickle.dumps(adapter))
    assert isinstance(copied, kind)
    assert getattr(copied, method)(1) == (1,)


def test_instances_pass_through_and_plain_classes_are_callables():
    double = Double()
    assert as_function("map", double, functions.MapFunction) is double
    assert as_function("map", str, functions.MapFunction).map(1) == "1"


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (Double, functions.MapFunction, r"write Double\(\)"),
        (Double, functions.FilterFunction, "a FilterFunction or a callable"),
        (Double(), functions.FilterFunction, "a FilterFunction or a callable"),
        (None, functions.MapFunction, "not None"),
        (len, functions.ProcessFunction, "a ProcessFunction, not"),
        (len, functions.AggregateFunction, "an AggregateFunction, not"),
    ],
)
def test_a_wrong_function_names_the_call(function, kind, message):
    with pytest.raises(TypeError, match=rf"^the_call\(\).*{message}"):
        as_function("the_call", function, kind)


def test_generic_interfaces_take_pyflinks_parameters():
    class Count(functions.ProcessWindowFunction[tuple, int, str, object]):
        def process(self, key, context: functions.ProcessWindowFunction.Context[object], elements):
            yield len(elements)

    assert list(Count().process("k", None, [1, 2])) == [2]
    assert issubclass(
        functions.KeyedBroadcastProcessFunction[str, int, int, int], functions.Function
    )
    assert state.ListState[int] is state.ListState


def test_output_tags_are_equal_by_id():
    assert len({OutputTag("a"), OutputTag("a", Types.INT()), OutputTag("b")}) == 2
    assert OutputTag("a", [Types.INT()]).type_info == Types.ROW([Types.INT()])
    with pytest.raises(ValueError, match="OutputTag"):
        OutputTag("")
    with pytest.raises(TypeError, match="OutputTag"):
        OutputTag("a", int)


def test_descriptors():
    descriptor = state.MapStateDescriptor("m", Types.STRING(), Types.INT())
    assert descriptor.type_info == Types.MAP(Types.STRING(), Types.INT())
    assert (descriptor.get_name(), descriptor.ttl_config) == ("m", None)
    assert state.ReducingStateDescriptor("r", max, Types.INT()).get_reduce_function().reduce is max
    with pytest.raises(TypeError, match="ListStateDescriptor"):
        state.ListStateDescriptor("l", int)
    with pytest.raises(TypeError, match="enable_time_to_live"):
        descriptor.enable_time_to_live(StateTtlConfig.new_builder(Time.seconds(1)))


def test_ttl_defaults_survive_pickling():
    config = pickle.loads(pickle.dumps(StateTtlConfig.new_builder(Duration.of_seconds(2)).build()))
    assert config.get_ttl().to_milliseconds() == 2000
    assert config.get_update_type() is StateTtlConfig.UpdateType.OnCreateAndWrite
    assert config.get_state_visibility() is StateTtlConfig.StateVisibility.NeverReturnExpired
    assert (
        config.get_cleanup_strategies().get_incremental_cleanup_strategy().get_cleanup_size() == 5
    )


def test_ttl_choices():
    builder = StateTtlConfig.new_builder(Time.seconds(1)).disable_cleanup_in_background()
    builder.cleanup_full_snapshot().set_update_type(StateTtlConfig.UpdateType.Disabled)
    config = builder.build()
    assert not config.is_enabled()
    assert config.get_cleanup_strategies().in_full_snapshot()
    assert config.get_cleanup_strategies().get_incremental_cleanup_strategy() is None
    with pytest.raises(ValueError, match="new_builder"):
        StateTtlConfig.new_builder(Time.seconds(0))


def test_backoff_depends_only_on_the_attempt():
    strategy = functions.AsyncRetryStrategy.exponential_backoff(3, 10, 50, 2, None, None)
    assert [strategy.get_backoff_time_millis(n) for n in (3, 1, 4, 2, 2)] == [40, 10, 50, 20, 20]
    assert [strategy.can_retry(n) for n in (3, 4)] == [True, False]


def test_fixed_delay_retries():
    strategy = functions.AsyncRetryStrategy.fixed_delay(1, 5, empty_result_predicate, None)
    assert strategy.get_retry_predicate().result_predicate()([])
    assert strategy.get_backoff_time_millis(1) == 5
    assert not functions.AsyncRetryStrategy.no_restart().can_retry(0)
    with pytest.raises(ValueError, match="fixed_delay"):
        functions.AsyncRetryStrategy.fixed_delay(0, 5, None, None)


def test_metrics_are_read_by_dotted_name():
    metrics = Metrics()
    metrics.add_group("a", "b").counter("n").inc(3)
    metrics.add_group("a").add_group("b").counter("n").dec()
    metrics.meter("events").mark_event()
    metrics.gauge("level", lambda: 7)
    for size in (1, 5):
        metrics.distribution("size").update(size)
    assert {name: read() for name, read in metrics.readers()} == {
        "a.b.n": 2,
        "events": 1,
        "level": 7,
        "size": {"count": 2, "sum": 6, "min": 1, "max": 5, "mean": 3},
    }
    with pytest.raises(ValueError, match="counter"):
        metrics.counter("events")

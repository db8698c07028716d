"""Names that PyFlink's modules only import for themselves, but that jobs import from there too.

`from pyflink.datastream.window import Time` is the best known.
"""

from importlib import import_module

_HOMES = "common", "common.constants", "datastream", "datastream.state"

_STRAYS = {
    "common.watermark_strategy": "Duration",
    "datastream.async_retry_strategies": "AsyncRetryPredicate AsyncRetryStrategy",
    "datastream.connectors.file_system": "Duration Encoder SinkFunction",
    "datastream.data_stream": """
        AggregateFunction AggregatingStateDescriptor BroadcastProcessFunction CoFlatMapFunction
        CoMapFunction CoProcessFunction ExecutionConfig FilterFunction FlatMapFunction KeySelector
        KeyedBroadcastProcessFunction KeyedCoProcessFunction KeyedProcessFunction
        ListStateDescriptor MapFunction MapStateDescriptor MergingWindowAssigner OutputTag
        Partitioner ProcessFunction ProcessWindowFunction ReduceFunction ReducingState
        ReducingStateDescriptor Row RuntimeContext SinkFunction SlotSharingGroup StateDescriptor
        Trigger TypeInformation Types WatermarkStrategy WindowAssigner WindowFunction
    """,
    "datastream.functions": """
        AggregatingState AggregatingStateDescriptor BroadcastState ListState ListStateDescriptor
        MapState MapStateDescriptor ReadOnlyBroadcastState ReducingState ReducingStateDescriptor
        TimeDomain ValueState ValueStateDescriptor
    """,
    "datastream.output_tag": "TypeInformation Types",
    "datastream.state": "Duration Time TypeInformation Types",
    "datastream.stream_execution_environment": """
        CheckpointConfig CheckpointingMode ExecutionConfig RuntimeExecutionMode SlotSharingGroup
        SourceFunction Types
    """,
    "datastream.window": """
        MAX_LONG_VALUE MIN_LONG_VALUE OutputTag ReduceFunction ReducingState ReducingStateDescriptor
        RuntimeContext State StateDescriptor Time TypeSerializer Types ValueStateDescriptor
    """,
}


def allow_stray_imports() -> None:
    homes = [vars(import_module(f"headrace.{home}")) for home in _HOMES]
    for module, names in _STRAYS.items():
        namespace = vars(import_module(f"headrace.{module}"))
        for name in names.split():
            namespace[name] = next(home[name] for home in homes if name in home)

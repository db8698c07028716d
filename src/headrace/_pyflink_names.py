"""The rest of the names that PyFlink's modules have, so that every import of one works.

They are its type variables, the classes that serve its bridge to Java, and what one of its modules
imports from another. Each is looked up when it is first asked for.
"""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from headrace._engine.core.unsupported import unsupported_class

_NAMES = {
    "common.constants": "DEFAULT_OUTPUT_TAG",
    "common.io": "JavaObjectWrapper",
    "common.serialization": "JavaObjectWrapper",
    "common.serializer": "T VoidNamespaceSerializer void",
    "common.utils": "JavaObjectWrapper",
    "datastream.async_data_stream": "AsyncFunctionDescriptor",
    "datastream.async_retry_strategies": "OUT",
    "datastream.connectors.base": """
        JavaFunctionWrapper StreamTransformer SupportsPreprocessing
    """,
    "datastream.connectors.cassandra": "Duration",
    "datastream.connectors.dynamic_kafka": """
        DeserializationSchema KafkaOffsetsInitializer Source
    """,
    "datastream.connectors.elasticsearch": "DeliveryGuarantee Sink",
    "datastream.connectors.file_system": """
        BulkWriterFactory JavaObjectWrapper RowDataBulkWriterFactory Sink Source StreamTransformer
        SupportsPreprocessing
    """,
    "datastream.connectors.jdbc": "SinkFunction",
    "datastream.connectors.kafka": """
        DeserializationSchema Row SerializationSchema Sink SinkFunction Source SourceFunction
        StreamTransformer SupportsPreprocessing TypeInformation Types
    """,
    "datastream.connectors.kinesis": """
        AssignerWithPeriodicWatermarksWrapper DeserializationSchema SerializationSchema Sink
        SourceFunction
    """,
    "datastream.connectors.pulsar": """
        ConfigOption ConfigOptions DeliveryGuarantee DeserializationSchema Duration
        SerializationSchema Sink Source
    """,
    "datastream.connectors.rabbitmq": """
        DeserializationSchema SerializationSchema SinkFunction SourceFunction
    """,
    "datastream.data_stream": """
        AllWindowFunction AsyncFunctionDescriptor CachedDataStream CountSlidingWindowAssigner
        CountTumblingWindowAssigner CountWindowSerializer Function FunctionWrapper
        GlobalWindowSerializer InternalIterableAllWindowFunction
        InternalIterableProcessAllWindowFunction InternalIterableProcessWindowFunction
        InternalIterableWindowFunction InternalSingleValueAllWindowFunction
        InternalSingleValueProcessAllWindowFunction InternalSingleValueProcessWindowFunction
        InternalSingleValueWindowFunction InternalWindowFunction NullByteKeySelector
        PassThroughAllWindowFunction PassThroughWindowFunction ProcessAllWindowFunction RowTypeInfo
        Sink TimeWindowSerializer TimestampAssigner WINDOW_STATE_NAME WindowOperationDescriptor
        convert_to_python_obj
    """,
    "datastream.formats.avro": """
        DeserializationSchema ResultTypeQueryable SerializationSchema
    """,
    "datastream.formats.csv": """
        DeserializationSchema SerializationSchema StreamFormat
    """,
    "datastream.formats.json": "SerializationSchema",
    "datastream.formats.orc": """
        BulkWriterFactory Configuration RowDataBulkWriterFactory create_hadoop_configuration
        create_java_properties
    """,
    "datastream.formats.parquet": "create_hadoop_configuration",
    "datastream.functions": """
        AsyncFunctionDescriptor FunctionWrapper IN IN1 IN2 InternalIterableAllWindowFunction
        InternalIterableProcessAllWindowFunction InternalIterableProcessWindowFunction
        InternalIterableWindowFunction InternalProcessAllWindowContext InternalProcessWindowContext
        InternalSingleValueAllWindowFunction InternalSingleValueProcessAllWindowFunction
        InternalSingleValueProcessWindowFunction InternalSingleValueWindowFunction
        InternalWindowFunction JavaFunctionWrapper KEY MetricGroup OUT PassThroughAllWindowFunction
        PassThroughWindowFunction ReduceFunctionWrapper W W2
    """,
    "datastream.output_tag": "RowTypeInfo",
    "datastream.state": "IN K OUT T V",
    "datastream.stream_execution_environment": "InputFormat ResultTypeQueryable",
    "datastream.utils": """
        BasicArrayTypeInfo Configuration ExternalTypeInfo ListTypeInfo MapTypeInfo
        ObjectArrayTypeInfo PrimitiveArrayTypeInfo ResultTypeQueryable Row RowKind RowTypeInfo
        TupleTypeInfo TypeInformation Types convert_to_python_obj create_hadoop_configuration
        create_java_properties pickled_bytes_to_python_obj
    """,
    "datastream.window": """
        IN InternalWindowFunction KEY MetricGroup Min OUT T W W2 WindowOperationDescriptor
        long_to_int_with_bit_mixing mod_inverse
    """,
}

_TYPE_VARIABLES = "IN IN1 IN2 K KEY OUT T V W W2"
_CONSTANTS = {"DEFAULT_OUTPUT_TAG": "", "WINDOW_STATE_NAME": "window-contents", "void": b""}
_INTERNAL = """
    AsyncFunctionDescriptor CachedDataStream FunctionWrapper InternalIterableAllWindowFunction
    InternalIterableProcessAllWindowFunction InternalIterableProcessWindowFunction
    InternalIterableWindowFunction InternalProcessAllWindowContext InternalProcessWindowContext
    InternalSingleValueAllWindowFunction InternalSingleValueProcessAllWindowFunction
    InternalSingleValueProcessWindowFunction InternalSingleValueWindowFunction
    InternalWindowFunction JavaFunctionWrapper JavaObjectWrapper Min PassThroughAllWindowFunction
    PassThroughWindowFunction ReduceFunctionWrapper ResultTypeQueryable StreamTransformer
    SupportsPreprocessing VoidNamespaceSerializer WindowOperationDescriptor convert_to_python_obj
    create_hadoop_configuration create_java_properties long_to_int_with_bit_mixing mod_inverse
    pickled_bytes_to_python_obj
"""
_HOMES = """
    common common.typeinfo common.io common.serialization common.watermark_strategy metrics
    datastream datastream.functions datastream.window datastream.connectors
    datastream.connectors.file_system datastream.connectors.kafka
"""


@cache
def _find(name: str) -> Any:
    if name in _TYPE_VARIABLES.split():
        make: Any = TypeVar
        return make(name)
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in _INTERNAL.split():
        return unsupported_class(name, "It serves PyFlink's own runtime, so no job needs it.")
    homes = (vars(import_module(f"headrace.{home}")) for home in _HOMES.split())
    return next(home[name] for home in homes if name in home)


def _complete(module: ModuleType) -> None:
    names = _NAMES.get(module.__name__.removeprefix("headrace."), "").split()
    its_own = vars(module).get("__getattr__")

    def attribute(name: str) -> Any:
        if name in names:
            return _find(name)
        if its_own:
            return its_own(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    if names:
        vars(module)["__getattr__"] = attribute


class _Package(ModuleType):
    """Python sets each module on its package once it has loaded, which may be much later."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, ModuleType):
            _complete(value)


def add_pyflink_names(*packages: str) -> None:
    """Complete the modules of these packages: those that have loaded, and those that will."""
    for package in map(import_module, packages):
        package.__class__ = _Package
        for name, value in [*vars(package).items()]:
            if isinstance(value, ModuleType):
                setattr(package, name, value)

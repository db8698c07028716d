"""What headrace lacks still imports, and says what to use in its place."""

from importlib import import_module

import pytest

from headrace.datastream import checkpoint_storage, functions, state_backend
from headrace.errors import UnsupportedError


@pytest.mark.parametrize(
    "connector",
    [
        "cassandra",
        "dynamic_kafka",
        "elasticsearch",
        "kinesis",
        "pulsar",
        "rabbitmq",
    ],
)
def test_a_missing_connector_points_to_the_interfaces(connector):
    module = import_module(f"headrace.datastream.connectors.{connector}")
    assert module.__all__
    for name in module.__all__:
        with pytest.raises(UnsupportedError, match=rf"{name}\..*connectors\.base"):
            getattr(module, name).builder()


@pytest.mark.parametrize(
    ("stand_in", "advice"),
    [
        (functions.SourceFunction, "Subclass SourceFunction"),
        (functions.SinkFunction, "Subclass SinkFunction"),
        (state_backend.CustomStateBackend, "HashMapStateBackend"),
        (checkpoint_storage.CustomCheckpointStorage, "FileSystemCheckpointStorage"),
    ],
)
def test_a_missing_class_fails_when_constructed(stand_in, advice):
    with pytest.raises(UnsupportedError, match=advice):
        stand_in()

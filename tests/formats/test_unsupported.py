from importlib import import_module

import pytest

from headrace.errors import UnsupportedError
from headrace.table import DataTypes


@pytest.mark.parametrize(
    ("module", "name", "advice"),
    [
        ("table", "CompiledPlan", "what the Table API offers"),
        ("table.catalog", "HiveCatalog", "what the Table API offers"),
        ("table.descriptors", "Kafka", "what the Table API offers"),
        ("table.types", "UserDefinedType", "what the Table API offers"),
        ("datastream.formats.orc", "OrcBulkWriters", "connectors.base"),
    ],
)
def test_names_import_and_fail_when_used(module, name, advice):
    stand_in = getattr(import_module(f"headrace.{module}"), name)
    with pytest.raises(UnsupportedError, match=f"{name}.*{advice}"):
        stand_in()
    with pytest.raises(UnsupportedError, match=advice):
        stand_in.builder()


def test_data_types_that_no_format_needs():
    with pytest.raises(UnsupportedError, match=r"DataTypes\.INTERVAL"):
        DataTypes.INTERVAL()

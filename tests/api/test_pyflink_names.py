"""Every name that PyFlink's three packages can give imports from the same module here.

`tools/compare_with_pyflink.py --names` wrote pyflink_names.txt from apache-flink 2.3.0.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Generic

import pytest

from headrace.common import Types
from headrace.datastream import MapFunction, functions
from headrace.datastream.connectors import kafka
from headrace.datastream.state import MapStateDescriptor
from headrace.errors import UnsupportedError
from support.tiers import on_both_tiers

LISTING = Path(__file__).with_name("pyflink_names.txt").read_text()


def test_every_name_imports():
    wanted = [each.split() for each in re.split(r"\n(?=\S)", LISTING)]
    missing = [
        f"{module}.{name}"
        for module, *names in wanted
        for ours in [import_module(module.replace("pyflink", "headrace", 1))]
        for name in names
        if not hasattr(ours, name)
    ]

    assert missing == []
    assert sum(map(len, wanted)) > 500


def test_the_type_variables_make_a_class_generic():
    class Mine(Generic[functions.KEY, functions.IN]):
        pass

    assert Mine[str, int].__args__ == (str, int)


def test_a_name_from_another_module_is_the_real_thing_and_a_wrong_one_is_missing():
    assert kafka.Types is Types
    assert not hasattr(kafka, "KEY")


def test_a_part_of_pyflinks_runtime_says_so_when_it_is_used():
    with pytest.raises(UnsupportedError, match=r"FunctionWrapper\. It serves PyFlink's own"):
        functions.FunctionWrapper(abs)


class Previous(MapFunction):
    def open(self, context):
        self.seen = context.get_map_state(MapStateDescriptor("seen", Types.STRING(), Types.INT()))

    def map(self, number):
        before = self.seen.get_internal_state().get("last")
        self.seen.put("last", number)
        return before or 0


def test_the_internal_state_of_a_map_reads_like_the_map():
    run = on_both_tiers(lambda env: env.from_collection([4, 5]).key_by(bool).map(Previous()))

    assert [record for record, _ in run.records] == ["0", "4"]

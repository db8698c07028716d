"""Calls on the environment and on streams that no other test makes."""

import sys

import pytest

from headrace.common import Configuration
from headrace.datastream import (
    CheckpointingMode,
    MapFunction,
    SlotSharingGroup,
    TimeCharacteristic,
)
from headrace.errors import InvalidJobError
from support.jobs import collect, new_env


def test_settings_read_back():
    env = new_env().set_max_parallelism(16).set_buffer_timeout(5).disable_operator_chaining()
    env.enable_checkpointing(50, CheckpointingMode.AT_LEAST_ONCE)
    env.configure(Configuration().set_string("parallelism.default", "3"))
    assert (env.get_parallelism(), env.get_max_parallelism()) == (3, 16)
    assert (env.get_buffer_timeout(), env.is_chaining_enabled()) == (5, False)
    assert env.get_checkpoint_interval() == 50
    assert env.get_checkpointing_mode() is CheckpointingMode.AT_LEAST_ONCE


def test_calls_for_a_jvm_change_nothing(diagnostics):
    env = new_env()
    env.add_jars("file:///connector.jar")
    env.add_classpaths("file:///classes")
    env.set_python_executable("no-such-python")
    env.set_python_requirements("no-such-requirements.txt")
    env.register_slot_sharing_group(SlotSharingGroup.builder("heavy").build())
    stream = env.from_collection([1]).map(str).slot_sharing_group("heavy").set_buffer_timeout(0)
    assert collect(stream.set_uid_hash("0" * 32)) == ["1"]
    assert diagnostics.text == ""


def test_an_added_python_file_can_be_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "added_units.py").write_text("SCALE = 1000\n")
    env = new_env(parallelism=2)
    env.add_python_file(tmp_path / "added_units.py")
    assert collect(env.from_collection([2]).map(lambda n: n * __import__("added_units").SCALE)) == [
        2000
    ]


def test_uids_can_be_made_compulsory():
    env = new_env({"pipeline.auto-generate-uids": "false"})
    env.from_collection([1]).uid("in").map(abs).key_by(str).sum().name("total").print()
    with pytest.raises(InvalidJobError, match=r"'total' has no uid\(\)"):
        env.execute()


class KeyGroups(MapFunction):
    def map(self, value):
        return self.get_runtime_context().get_max_number_of_parallel_subtasks()


def test_an_operators_maximum_parallelism_overrides_the_jobs():
    keyed = new_env().set_max_parallelism(16).from_collection([1]).key_by(str)
    both = keyed.map(KeyGroups()).union(keyed.map(KeyGroups()).set_max_parallelism(4))
    assert sorted(collect(both)) == [4, 16]


def test_event_time_is_the_default_characteristic():
    assert new_env().get_stream_time_characteristic() is TimeCharacteristic.EventTime

"""What a script defines reaches its workers whole."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
thorough = pytest.mark.thorough


@pytest.mark.parametrize("parallelism", [1, pytest.param(2, marks=thorough)])
def test_definitions_work_in_functions_as_in_plain_python(shell, parallelism):
    script = shell.python(HERE / "jobs/definitions.py", "functions", parallelism).ends()

    assert script.out == "37 checks agree\n"


@thorough
@pytest.mark.parametrize("run", ["1 2 hashmap", "2 1 rocksdb"])
def test_their_instances_are_records_keys_and_state_through_a_rescale(shell, run):
    script = shell.python(HERE / "jobs/definitions.py", "state", *run.split()).ends()

    assert script.out == "14 keys agree\n"


@thorough
@pytest.mark.parametrize(("backend", "keys"), [("hashmap", 16), ("rocksdb", 8)])
def test_what_the_first_release_saved_of_slots_nested_classes_and_flags_opens(shell, backend, keys):
    """No function of that job names the classes of its state, so the checkpoint has to."""
    checkpoint = HERE / "format_3" / backend
    script = shell.python(HERE / "jobs/released.py", "read", backend, 2, checkpoint).ends()

    assert script.out == f"{keys} keys agree\n"


ALIASES = """
from dataclasses import dataclass
from typing import TypeAlias
from headrace.datastream import StreamExecutionEnvironment

{alias}

@dataclass
class Node:
    children: Tree[int]

def described(n: Tree[int]):
    return repr(Node.__annotations__), repr(getattr(Tree, "__value__", None))

env = StreamExecutionEnvironment.get_execution_environment()
assert [*env.from_collection([1]).map(described).execute_and_collect()] == [described(1)]
"""


@thorough
def test_a_generic_type_alias_that_names_itself(shell):
    statement = "type Tree[T] = T | list[Tree[T]]"
    assignment = "import typing; T = typing.TypeVar('T'); Tree: TypeAlias = T | list['Tree[T]']"
    script = ALIASES.format(alias=statement if sys.version_info >= (3, 12) else assignment)

    shell.python("-c", script).ends()

"""Streams and functions are generic for type checkers, and the same as ever when a job runs."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import Generic, TypeVar

import pytest

from headrace.common import Types
from headrace.datastream import (
    KeyedStream,
    MapFunction,
    OutputTag,
    StreamExecutionEnvironment,
    WindowFunction,
)
from headrace.datastream.state import ValueStateDescriptor

ROOT = Path(__file__).parents[2]
EXAMPLES = Path(__file__).parent / "typing_examples"
T = TypeVar("T")


def run(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def mypy_errors(files):
    for line in run("-m", "mypy", "--output", "json", *files).stdout.split("\n"):
        if line and (error := json.loads(line))["severity"] == "error":
            yield error["file"], error["line"], error["message"]


def pyright_errors(files):
    # With --outputjson, pyright does not ask the package index for a newer version of itself.
    report = run("-m", "pyright", "--outputjson", "--pythonpath", sys.executable, *files)
    for error in json.loads(report.stdout)["generalDiagnostics"]:
        yield error["file"], error["range"]["start"]["line"] + 1, error["message"]


@pytest.mark.thorough
@pytest.mark.timeout(600)
@pytest.mark.parametrize("errors_in", [mypy_errors, pyright_errors])
def test_a_checker_finds_each_mistake_and_nothing_else(errors_in):
    files = sorted(EXAMPLES.glob("*.py"))
    expected = {
        (file.name, number): mark[1]
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if (mark := re.search(r"  # wrong: (\w+)$", line))
    }
    found = {}
    for file, number, message in errors_in(files):
        place = Path(file).name, number
        found[place] = found.get(place, "") + message

    assert len(expected) > 15
    assert {place: found[place] for place in found.keys() - expected.keys()} == {}
    assert [place for place, word in expected.items() if word not in found.get(place, "")] == []


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["typed.py", "untyped.py"])
def test_the_jobs_that_checkers_accept_give_the_results_that_they_assert(name):
    result = run(EXAMPLES / name)
    assert result.returncode == 0, result.stderr


def test_type_arguments_leave_no_trace_in_a_class():
    class Plain(MapFunction):
        pass

    class Typed(MapFunction[int, str]):
        pass

    assert Typed.__mro__[1:] == Plain.__mro__[1:]
    assert vars(Typed).keys() == vars(Plain).keys()


def test_type_arguments_leave_no_trace_in_a_pickle():
    assert pickle.dumps(OutputTag[int]("late")) == pickle.dumps(OutputTag("late"))
    typed, plain = ValueStateDescriptor[int], ValueStateDescriptor
    assert pickle.dumps(typed("n", Types.INT())) == pickle.dumps(plain("n", Types.INT()))


def test_trailing_type_arguments_may_be_left_out():
    assert KeyedStream[int] is KeyedStream
    assert WindowFunction[int, str] is WindowFunction


def test_a_users_function_may_be_generic_itself():
    class GenericFirst(Generic[T], MapFunction):
        def map(self, value):
            return value + 1

    class GenericLast(MapFunction[T, T], Generic[T]):
        def map(self, value):
            return value * 2

    class Implied(MapFunction[T, str]):
        def map(self, value):
            return str(value)

    env = StreamExecutionEnvironment.get_execution_environment()
    stream = env.from_collection([1, 2]).map(GenericFirst[int]()).map(GenericLast[int]())
    assert sorted(stream.map(Implied[int]()).execute_and_collect()) == ["4", "6"]

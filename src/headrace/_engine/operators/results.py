"""The lines of a fused loop that check what a function gave."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CoroutineType
from typing import Any

from headrace._engine.core.results import (
    NOT_YET_RUN,
    checked_results,
    may_return_a_call,
    may_return_a_record,
    refuse_not_yet_run,
)
from headrace._engine.operators.loop import Loop


@contextmanager
def each_result(loop: Loop, function: Callable[..., Any], results: str) -> Iterator[str]:
    """Write the loop over what a function has returned or yields. Gives each record's variable."""
    item = loop.variable("value")
    with loop.block(f"if {results} is not None"):
        if may_return_a_record(function):
            check = loop.bind(partial(checked_results, function), "check")
            loop.line(f"if type({results}) is not list:", f"    {results} = {check}({results})")
        with loop.expansion(f"for {item} in {results}"):
            yield item


def refuse_coroutine(loop: Loop, function: Callable[..., Any], result: str) -> None:
    """A plain function may return a call of an async one, as in `lambda r: fetch(r.url)`."""
    if may_return_a_call(function):
        refuse = loop.bind(partial(refuse_not_yet_run, function), "refuse")
        loop.line(f"if type({result}) is {loop.bind(CoroutineType)}:", f"    {refuse}({result})")


def refuse_false_truth(loop: Loop, function: Callable[..., Any], keep: str) -> None:
    """For a filter's result that counts as true."""
    if may_return_a_call(function):
        refuse = loop.bind(partial(refuse_not_yet_run, function), "refuse")
        test = f"{keep} is not True and type({keep}) in {loop.bind(NOT_YET_RUN)}"
        loop.line(f"if {test}:", f"    {refuse}({keep})")

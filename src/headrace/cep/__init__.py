"""Patterns: sequences of events within a key, with the API of Flink's CEP library."""

from headrace._engine.steps.patterns.conditions import IterativeCondition, SimpleCondition
from headrace._engine.steps.patterns.results import (
    PatternFlatSelectFunction,
    PatternFlatTimeoutFunction,
    PatternProcessFunction,
    PatternSelectFunction,
    PatternTimeoutFunction,
    TimedOutPartialMatchHandler,
)
from headrace._engine.steps.patterns.skipping import AfterMatchSkipStrategy
from headrace.cep._pattern import Pattern
from headrace.cep._pattern_stream import CEP, PatternStream

__all__ = [
    "CEP",
    "AfterMatchSkipStrategy",
    "IterativeCondition",
    "Pattern",
    "PatternFlatSelectFunction",
    "PatternFlatTimeoutFunction",
    "PatternProcessFunction",
    "PatternSelectFunction",
    "PatternStream",
    "PatternTimeoutFunction",
    "SimpleCondition",
    "TimedOutPartialMatchHandler",
]

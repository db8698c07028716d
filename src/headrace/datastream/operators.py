"""Operators of your own, for `transform`."""

from headrace._engine.core.stream_operators import (
    OneInputStreamOperator,
    StreamOperator,
    StreamRecord,
    TwoInputStreamOperator,
)

__all__ = [
    "OneInputStreamOperator",
    "StreamOperator",
    "StreamRecord",
    "TwoInputStreamOperator",
]

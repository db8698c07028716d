"""Functions that wait for the outside world, many calls at a time."""

import inspect
from typing import Any, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.async_functions import AsyncFunction, AsyncRetryStrategy, NoRetryStrategy
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.functions import as_function
from headrace._engine.core.generics import R, T
from headrace._engine.core.typeinfo import TypeInformation
from headrace.datastream._streams.stream import DataStream

__all__ = ["AsyncDataStream"]


class AsyncDataStream:
    """Applies an `AsyncFunction` to a stream, so that slow calls to other systems overlap.

    Each subtask has at most `capacity` calls under way. A call may take up to `timeout`, including
    its retries.

    Examples:
        >>> class Double(AsyncFunction):
        ...     async def async_invoke(self, n):
        ...         return [n * 2]
        >>> numbers = env.from_collection([1, 2, 3])
        >>> doubled = AsyncDataStream.ordered_wait(numbers, Double(), Time.minutes(1))
        >>> list(doubled.execute_and_collect())
        [2, 4, 6]
    """

    @overload
    @staticmethod
    def ordered_wait(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, R],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    @staticmethod
    def ordered_wait(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, Any],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    @staticmethod
    def ordered_wait(
        data_stream: DataStream,
        async_function: AsyncFunction[Any, Any],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Call the function for each record, and emit the results in the order of the input."""
        arguments = data_stream, async_function, timeout, NoRetryStrategy[Any](), capacity
        return _wait("ordered_wait", *arguments, output_type, ordered=True)

    @overload
    @staticmethod
    def ordered_wait_with_retry(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, R],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy,
        capacity: int = 100,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    @staticmethod
    def ordered_wait_with_retry(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, Any],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    @staticmethod
    def ordered_wait_with_retry(
        data_stream: DataStream,
        async_function: AsyncFunction[Any, Any],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy[Any],
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Do as `ordered_wait` does, and repeat the calls that the strategy says to retry."""
        arguments = data_stream, async_function, timeout, async_retry_strategy, capacity
        return _wait("ordered_wait_with_retry", *arguments, output_type, ordered=True)

    @overload
    @staticmethod
    def unordered_wait(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, R],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    @staticmethod
    def unordered_wait(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, Any],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    @staticmethod
    def unordered_wait(
        data_stream: DataStream,
        async_function: AsyncFunction[Any, Any],
        timeout: Time | Duration,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Call the function for each record, and emit each result as soon as it is ready.

        Results may overtake each other, but they never cross a watermark.
        """
        arguments = data_stream, async_function, timeout, NoRetryStrategy[Any](), capacity
        return _wait("unordered_wait", *arguments, output_type, ordered=False)

    @overload
    @staticmethod
    def unordered_wait_with_retry(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, R],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy,
        capacity: int = 100,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    @staticmethod
    def unordered_wait_with_retry(
        data_stream: DataStream[T],
        async_function: AsyncFunction[T, Any],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy,
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    @staticmethod
    def unordered_wait_with_retry(
        data_stream: DataStream,
        async_function: AsyncFunction[Any, Any],
        timeout: Time | Duration,
        async_retry_strategy: AsyncRetryStrategy[Any],
        capacity: int = 100,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Do as `unordered_wait` does, and repeat the calls that the strategy says to retry."""
        arguments = data_stream, async_function, timeout, async_retry_strategy, capacity
        return _wait("unordered_wait_with_retry", *arguments, output_type, ordered=False)


def _wait(
    call: str,
    stream: DataStream,
    function: AsyncFunction[Any, Any],
    timeout: Time | Duration,
    retries: AsyncRetryStrategy[Any],
    capacity: int,
    output_type: TypeInformation | None,
    ordered: bool,
) -> DataStream:
    from headrace._engine.operators.async_wait import AsyncOperator  # asyncio is slow to import

    require_instance(call, stream, DataStream)
    require_instance(call, retries, AsyncRetryStrategy)
    if not inspect.iscoroutinefunction(as_function(call, function, AsyncFunction).async_invoke):
        raise TypeError(f"{call}() needs {type(function).__name__}.async_invoke to be `async def`")
    timeout_ms = to_millis(call, timeout)
    if timeout_ms <= 0 and not isinstance(retries, NoRetryStrategy):
        raise ValueError(f"{call}() needs a positive timeout, which bounds the retries")
    operator = AsyncOperator(function, timeout_ms, require_int(call, capacity, 1), retries, ordered)
    results = stream._then(call, "Async Wait", operator, output_type)
    results._operator(call).keyed = False  # calls overlap, so no key is ever the current one
    return results

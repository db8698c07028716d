"""The functions that see a window's contents when it fires."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from headrace._engine.core.functions import Function, KeyedStateStore
from headrace._engine.core.generics import IN, KEY, OUT, WINDOW, Emitted, Generic, W_co


class WindowFunction(Function, Generic[IN, OUT, KEY, WINDOW]):
    """Turns the records of one key's window into any number of results.

    Its type arguments are those of the input, the output, the key and the window.
    """

    @abstractmethod
    def apply(self, key: KEY, window: WINDOW, inputs: Iterable[IN]) -> Emitted[OUT]:
        """Yield the results for a window that has fired with the records `inputs`."""


class AllWindowFunction(Function, Generic[IN, OUT, WINDOW]):
    """Turns the records of a `window_all` window into any number of results.

    Its type arguments are those of the input, the output and the window.
    """

    @abstractmethod
    def apply(self, window: WINDOW, inputs: Iterable[IN]) -> Emitted[OUT]:
        """Yield the results for a window that has fired with the records `inputs`."""


class _WindowContext(ABC, Generic[W_co]):
    @abstractmethod
    def window(self) -> W_co:
        """Return the window that has fired."""

    @abstractmethod
    def window_state(self) -> KeyedStateStore:
        """Return the state that lasts between firings of this window. Release it in `clear`."""

    @abstractmethod
    def global_state(self) -> KeyedStateStore:
        """Return the state that all windows of this key share."""


class ProcessWindowFunction(Function, Generic[IN, OUT, KEY, WINDOW]):
    """Turns the records of one key's window into results, with state and the clocks at hand.

    Its type arguments are those of the input, the output, the key and the window.

    Examples:
        >>> class Join(ProcessWindowFunction):
        ...     def process(self, key, context, elements):
        ...         yield key, " ".join(elements)
        >>> words = env.from_collection(["ant", "bee", "ape"]).key_by(lambda word: word[0])
        >>> list(words.count_window(2).process(Join()).execute_and_collect())
        [('a', 'ant ape')]
    """

    class Context(_WindowContext[W_co]):
        """Describes the window that has fired. It is valid only during the call."""

        @abstractmethod
        def current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

        @abstractmethod
        def current_watermark(self) -> int:
            """Return the latest watermark, which says how far event time has come."""

    @abstractmethod
    def process(
        self, key: KEY, context: ProcessWindowFunction.Context[WINDOW], elements: Iterable[IN]
    ) -> Emitted[OUT]:
        """Yield the results for a window that has fired with the records `elements`."""

    def clear(self, context: ProcessWindowFunction.Context[WINDOW]) -> None:
        """Release the window's state. It is called once the window can no longer fire."""


class ProcessAllWindowFunction(Function, Generic[IN, OUT, WINDOW]):
    """Turns the records of a `window_all` window into results, with state at hand.

    Its type arguments are those of the input, the output and the window.
    """

    class Context(_WindowContext[W_co]):
        """Describes the window that has fired. It is valid only during the call."""

    @abstractmethod
    def process(
        self, context: ProcessAllWindowFunction.Context[WINDOW], elements: Iterable[IN]
    ) -> Emitted[OUT]:
        """Yield the results for a window that has fired with the records `elements`."""

    def clear(self, context: ProcessAllWindowFunction.Context[WINDOW]) -> None:
        """Release the window's state. It is called once the window can no longer fire."""

"""The functions that see a window's contents when it fires."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from headrace._engine.core.functions import Function, KeyedStateStore
from headrace._engine.core.generics import IN, KEY, OUT, WINDOW, Emitted, Generic, W_co


class WindowFunction(Function, Generic[IN, OUT, KEY, WINDOW]):
    """Turns one key's window into results."""

    @abstractmethod
    def apply(self, key: KEY, window: WINDOW, inputs: Iterable[IN]) -> Emitted[OUT]:
        """Yield the results for this firing."""


class AllWindowFunction(Function, Generic[IN, OUT, WINDOW]):
    """Turns a window over the whole stream into results."""

    @abstractmethod
    def apply(self, window: WINDOW, inputs: Iterable[IN]) -> Emitted[OUT]:
        """Yield the results for this firing."""


class _WindowContext(ABC, Generic[W_co]):
    @abstractmethod
    def window(self) -> W_co:
        """The window that fired."""

    @abstractmethod
    def window_state(self) -> KeyedStateStore:
        """State that lasts between firings of this window. Release it in `clear`."""

    @abstractmethod
    def global_state(self) -> KeyedStateStore:
        """State that all windows of this key share."""


class ProcessWindowFunction(Function, Generic[IN, OUT, KEY, WINDOW]):
    """A window function that also has state and the clocks."""

    class Context(_WindowContext[W_co]):
        """Describes the current firing, during the call only."""

        @abstractmethod
        def current_processing_time(self) -> int:
            """The wall clock, in milliseconds."""

        @abstractmethod
        def current_watermark(self) -> int:
            """How far event time has come."""

    @abstractmethod
    def process(
        self, key: KEY, context: ProcessWindowFunction.Context[WINDOW], elements: Iterable[IN]
    ) -> Emitted[OUT]:
        """Yield the results for this firing."""

    def clear(self, context: ProcessWindowFunction.Context[WINDOW]) -> None:
        """Release the window's state. Runs when the window is over for good."""


class ProcessAllWindowFunction(Function, Generic[IN, OUT, WINDOW]):
    """A function for windows over the whole stream that also has state."""

    class Context(_WindowContext[W_co]):
        """Describes the current firing, during the call only."""

    @abstractmethod
    def process(
        self, context: ProcessAllWindowFunction.Context[WINDOW], elements: Iterable[IN]
    ) -> Emitted[OUT]:
        """Yield the results for this firing."""

    def clear(self, context: ProcessAllWindowFunction.Context[WINDOW]) -> None:
        """Release the window's state. Runs when the window is over for good."""

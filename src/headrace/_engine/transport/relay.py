"""What a child process prints and logs goes to the script's process, which alone writes it."""

import io
import logging
import logging.handlers
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from headrace._engine.core.log import log
from headrace._engine.protocol.failures import describe_failure
from headrace._engine.protocol.messages import Failure

Send = Callable[[Any], None]

_PLAIN = str, int, float, bool, bytes, type(None)
_print_lock = threading.Lock()


@dataclass
class Printed:
    """Whole lines for one of the script's streams, where no other worker's can cut into them."""

    stream: str
    text: bytes

    def deliver(self) -> Failure | None:
        stream = getattr(sys, self.stream)
        try:
            with _print_lock:
                stream.write(self.text.decode("utf-8", "surrogatepass"))
                stream.flush()
        except (OSError, ValueError) as error:
            if self.stream == "stdout":
                return Failure(f"standard output cannot be written: {error}", can_restart=False)
        return None


class LinesToParent(io.RawIOBase):
    def __init__(self, stream: str, send: Send) -> None:
        self._stream = stream
        self._send = send
        self._unfinished = bytearray()
        self._pid = os.getpid()

    @classmethod
    def replace(cls, stream: str, send: Send) -> Self:
        """Take the place of `sys.stdout` or `sys.stderr`."""
        lines = cls(stream, send)
        buffer: Any = lines
        setattr(sys, stream, io.TextIOWrapper(buffer, "utf-8", "surrogatepass", write_through=True))
        return lines

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1 if self._stream == "stdout" else 2

    def write(self, data: Any) -> int:
        if (
            os.getpid() != self._pid
        ):  # a function has forked, and only the worker has the connection
            with open(self.fileno(), "wb", closefd=False) as stream:
                return stream.write(data)
        lines, newline, rest = bytes(data).rpartition(b"\n")
        if newline:
            self._send(Printed(self._stream, bytes(self._unfinished) + lines + newline))
            self._unfinished.clear()
        self._unfinished += rest
        return len(data)

    def finish(self) -> None:
        if self._unfinished:
            self._send(Printed(self._stream, bytes(self._unfinished)))


@dataclass
class Logged:
    """A record for one logger's handlers, but for the kinds that the child has there too.

    A module that adds a handler when it is imported does so in both processes.
    """

    logger: str
    fields: dict[str, Any]
    handled_by: set[str]

    def deliver(self) -> Failure | None:
        try:
            self._handle()
        except Exception as error:  # from a filter or a handler of the script's
            return describe_failure(error, "logging")
        return None

    def _handle(self) -> None:
        record = logging.makeLogRecord(self.fields)
        if logging.getLogger(record.name).filter(record):
            for handler in logging.getLogger(self.logger).handlers:
                is_done = type(handler).__qualname__ in self.handled_by
                if not is_done and record.levelno >= handler.level:
                    handler.handle(record)


class _LogsToParent(logging.handlers.QueueHandler):
    def __init__(self, logger: logging.Logger, send: Send) -> None:
        logging.Handler.__init__(self)
        self._logger = logger
        self._send = send
        self._pid = os.getpid()

    def enqueue(self, record: logging.LogRecord) -> None:
        if (
            os.getpid() != self._pid
        ):  # a function has forked, and only the worker has the connection
            sys.stderr.write(f"{record.getMessage()}\n")
            return
        fields = {name: _plain(value) for name, value in vars(record).items()}
        ours = {type(handler).__qualname__ for handler in self._logger.handlers}
        self._send(Logged(self._logger.name, fields, ours))


def _plain(value: Any) -> Any:
    """`extra` can hold anything, and the parent must be able to unpickle it."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value if type(value) in _PLAIN else str(value)


class _LoggerSetup(NamedTuple):
    level: int
    propagate: bool
    disabled: bool
    has_handlers: bool


class LoggingSetup:
    """The loggers of the process that makes this. Their handlers stay behind."""

    def __init__(self) -> None:
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        self._disabled_up_to = logging.root.manager.disable
        self._loggers = {
            each.name: _LoggerSetup(each.level, each.propagate, each.disabled, bool(each.handlers))
            for each in loggers
            if isinstance(each, logging.Logger)
        }

    def mirror(self, send: Send) -> None:
        log.handlers.clear()
        logging.disable(self._disabled_up_to)
        for name, setup in self._loggers.items():
            logger = logging.getLogger(name)
            logger.setLevel(setup.level)
            logger.propagate, logger.disabled = setup.propagate, setup.disabled
            if setup.has_handlers:
                logger.addHandler(_LogsToParent(logger, send))

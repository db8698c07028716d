"""Lets a job's functions use `multiprocessing` and `concurrent.futures` as any other code does.

Those send a function or a class by its name in the script, but a worker has only copies of them.
So a copy is sent as a ticket, and a helper process that does not start as a fork gets the job's
pickles with its first message. It does not run the script, which would start the job again.
"""

import sys
import traceback
from functools import cache
from multiprocessing import context, process, reduction, spawn
from types import FunctionType
from typing import Any

from headrace._engine.process.pyflink_alias import alias_pyflink, is_aliased
from headrace._engine.state.definitions import CACHED_FUNCTION, Call
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.shipments import Shipment, Ticket, copy_for, delivered, ticket_for

_RECEIVED: dict[bytes, Shipment] = {}
"""In a helper process, what the worker had loaded when it started the helper."""
_LOADED: dict[bytes, Any] = {}
"""What has been made of those so far, which keeps their copies alive."""


@cache
def support_multiprocessing() -> None:
    """This changes nothing for code that is not a job's."""
    reduction.ForkingPickler.reducer_override = _reduce  # type: ignore[method-assign]
    usual_preparation = spawn.get_preparation_data

    def preparation(name: str) -> dict[str, Any]:
        data = usual_preparation(name)
        if _is_in_a_job():
            data.pop("init_main_from_path", None)
            data.pop("init_main_from_name", None)
        return data

    spawn.get_preparation_data = preparation


def _is_in_a_job() -> bool:
    modules = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return any(str(each).startswith("headrace._engine.") and each != __name__ for each in modules)


def _reduce(pickler: object, value: Any) -> Any:
    if isinstance(value, (type, FunctionType, CACHED_FUNCTION)):
        if ticket := ticket_for(value):
            return _redeem, (ticket, f"{value.__module__}:{getattr(value, '__qualname__', '')}")
    elif isinstance(value, process.BaseProcess) and context.get_spawning_popen():
        shipments = [*_RECEIVED.values(), *delivered()]
        if shipments or _is_in_a_job():
            # The first argument is loaded before the second, whose class may need a ticket.
            arguments = Call(_receive, shipments, is_aliased()), Call(object.__new__, type(value))
            return _second, arguments, value.__getstate__()
    return NotImplemented


def _second(first: object, second: object) -> object:
    return second


def _receive(shipments: list[Shipment], aliases_pyflink: bool) -> None:
    support_multiprocessing()
    if aliases_pyflink:
        alias_pyflink()
    _RECEIVED.update({each.key: each for each in shipments})


def _redeem(ticket: Ticket, name: str) -> Any:
    if shipment := _RECEIVED.get(ticket.shipment):
        _load(shipment)
    found = copy_for(ticket)
    # A pool that the script made before its job began has the originals instead.
    return Serializer().class_named(name) if found is None else found


def _load(shipment: Shipment) -> Any:
    if shipment.key not in _LOADED:
        table = shipment.table
        loaded = _load(table).unpack(shipment) if table else Serializer.from_table(shipment)
        _LOADED[shipment.key] = loaded
    return _LOADED[shipment.key]


def end_helpers() -> None:
    """As the end of a script would: stop pools and daemons, and wait for other processes."""
    if pools := sys.modules.get("concurrent.futures.process"):
        pools._python_exit()
    if utilities := sys.modules.get("multiprocessing.util"):
        utilities._exit_function()

"""The arguments of `headrace state`."""

import argparse
from collections.abc import Callable
from functools import partial

from headrace.cli._scripts import _path, _setting

_REPORTS = {
    "list": "list the checkpoints and savepoints in a folder",
    "show": "list the operators, or the states of one, with their sizes",
    "key": "show one key's state, windows and timers",
    "export": "write the state to a .jsonl or .parquet file",
    "verify": "check every file against its checksum",
}
_OPERATOR = "the operator's uid, id or name"


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    state = add_parser("state", help="look into a checkpoint, a savepoint or a running job")
    reports = state.add_subparsers(required=True, metavar="REPORT", dest="report")
    add_report = partial(reports.add_parser, allow_abbrev=False)
    parsers = {name: add_report(name, help=text) for name, text in _REPORTS.items()}
    for parser in parsers.values():
        parser.set_defaults(action=_report)
        parser.add_argument(
            "source", type=_path, help="a folder, or a running job's name or the start of its id"
        )
        parser.add_argument("--json", action="store_true", help="print the report as JSON")
        parser.add_argument(
            "-D",
            dest="settings",
            action="append",
            default=[],
            type=_setting,
            metavar="KEY=VALUE",
            help="a configuration key of the storage",
        )
    parsers["show"].add_argument("operator", nargs="?", help=_OPERATOR)
    parsers["key"].add_argument("operator", help=_OPERATOR)
    parsers["key"].add_argument("key", help="the key, which is text unless --literal is given")
    parsers["key"].add_argument(
        "--literal", action="store_true", help="read the key as Python: 42, or ('weir', 7)"
    )
    parsers["export"].add_argument("file", type=_path, help="a new file")
    parsers["export"].add_argument("--operator", help=f"only this one: {_OPERATOR}")
    parsers["export"].add_argument("--state", help="only the state with this name")


def _report(asked: argparse.Namespace) -> int:
    from headrace.cli._state_reports import report

    return report(asked)

"""The `headrace` command."""

import argparse
from collections.abc import Sequence
from functools import partial

from headrace import __version__
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace.cli import _check, _dashboard, _jobs, _scripts, _sql, _state

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="headrace", description="Run and control stream jobs.")
    parser.add_argument("--version", action="version", version=f"headrace {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # An abbreviation that works today would break with the next option.
    add_parser = partial(commands.add_parser, allow_abbrev=False)
    _scripts.add_commands(add_parser)
    _check.add_commands(add_parser)
    _jobs.add_commands(add_parser)
    _dashboard.add_commands(add_parser)
    _state.add_commands(add_parser)
    _sql.add_commands(add_parser)
    asked = parser.parse_args(arguments)
    try:
        return asked.action(asked) or 0
    except HeadraceError as error:
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 130

"""`headrace sql`, which runs a file of statements or is a prompt for them."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError, InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.core.settings import COMMAND_LINE

if TYPE_CHECKING:
    from headrace.table import TableEnvironment


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("sql", help="run a file of SQL, or type statements at a prompt")
    parser.add_argument("file", nargs="?", type=Path, help="by default, standard input")
    parser.add_argument(
        "-i", "--init", type=Path, metavar="FILE", help="first run this file, to create tables"
    )
    parser.add_argument(
        "-D",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        dest="settings",
        help="set an option",
    )
    parser.add_argument("--batch", action="store_true", help="give only the final rows of a query")
    parser.add_argument("--fresh", action="store_true", help="do not resume from a checkpoint")
    parser.add_argument("--explain", action="store_true", help="show each plan, and run no job")
    parser.set_defaults(action=_run)


def _run(asked: argparse.Namespace) -> int:
    from headrace.table import EnvironmentSettings, TableEnvironment

    for setting in asked.settings:
        key, has_value, value = setting.partition("=")
        if not has_value:
            raise InvalidJobError(f"-D needs KEY=VALUE, not {setting!r}")
        COMMAND_LINE[key] = value
    if asked.batch:
        COMMAND_LINE[options.RUNTIME_MODE.key] = "batch"
    if asked.fresh:
        COMMAND_LINE[options.START_FRESH.key] = "true"
    runner = _Runner(
        TableEnvironment.create(EnvironmentSettings.new_instance().build()), asked.explain
    )
    for path in filter(None, [asked.init, asked.file]):
        runner.run(_read(path), path)
    if asked.file is None and sys.stdin.isatty():
        _prompt(runner)
    elif asked.file is None:
        runner.run(sys.stdin.read().removeprefix("\ufeff"))
    return 0


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InvalidJobError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidJobError(f"{path} is not UTF-8. Save it as UTF-8") from None


class _Runner:
    """Runs statements one after another, and waits for the job of each."""

    def __init__(self, environment: "TableEnvironment", only_explains: bool) -> None:
        self._session, self._only_explains = environment._session, only_explains

    def run(self, text: str, path: Path | None = None) -> None:
        from headrace._sql.syntax import tree
        from headrace._sql.syntax.statements import parse_script
        from headrace.table import TableResult

        jobs = 0
        for statement in parse_script(text):
            if isinstance(statement, tree.Query | tree.Insert | tree.StatementSet):
                jobs += 1
                statement = tree.Explain(statement) if self._only_explains else statement
            elif (
                isinstance(statement, tree.Create) and statement.kind == "TABLE" and statement.query
            ):
                jobs += 1
                if self._only_explains:
                    raise InvalidJobError("--explain cannot show CREATE TABLE ... AS")
            self._name_next_job(path, jobs)
            result = self._session.execute(statement)
            shown = TableResult(self._session, result)
            if result.job is not None and not isinstance(statement, tree.Query):
                shown.wait()
            elif result.has_content:
                shown.print()

    def _name_next_job(self, path: Path | None, number: int) -> None:
        """The name finds the job's checkpoints, so only the jobs of a file can resume."""
        settings = self._session.env._settings
        settings.revert(options.JOB_NAME)
        if not settings[options.JOB_NAME]:
            name = f"{path.stem}-{number}" if path else f"sql-{os.urandom(4).hex()}"
            settings[options.JOB_NAME] = name


def _prompt(runner: _Runner) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import FileHistory, History, InMemoryHistory

    from headrace._sql.syntax.statements import is_complete

    history: History = InMemoryHistory()
    with suppress(OSError):
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "headrace")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "sql-history").touch(0o600)  # statements may hold passwords
        history = FileHistory(folder / "sql-history")
    session: PromptSession[str] = PromptSession(history=history)
    print("End a statement with a semicolon. Ctrl-C stops a job, and Ctrl-D or QUIT; leaves.")
    text = ""
    while True:
        try:
            text += session.prompt("   > " if text else "sql> ") + "\n"
            if text.strip(" ;\n").upper() in ("QUIT", "EXIT"):
                return
            if is_complete(text) or not text.strip():
                statements, text = text, ""
                runner.run(statements)
        except EOFError:
            return
        except (KeyboardInterrupt, SystemExit):  # a job that was interrupted raises the second
            text = ""
        except HeadraceError as error:
            log.error("%s", error)

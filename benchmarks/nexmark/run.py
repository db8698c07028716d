"""Nexmark on headrace and on Flink, from the same SQL, files, parallelism and checkpoints.

A rate is the events of a long run over its time, less that of a tiny run. headrace starts a new
process for each run, so its time has compiling in it. Flink runs all in one JVM, which is warm.
Both engines' answers on a short input are checked against DuckDB's, headrace's in native code.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from answers import right_answer
from events import TABLES, generated
from queries import SQL
from sql_jobs import REPLY
from timing import read_ahead, typical

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "docs" / "nexmark.png"
"""Only a run with all the defaults draws it unasked."""
TINY, CHECKED, WARMING, EVENTS = 1_000, 20_000, 200_000, 10_000_000
CHECKED_PER_SECOND = 200
"""So slowly that the events fill ten windows."""
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"
JVM = "-Xms8g -Xmx8g -XX:+UseParallelGC"


def note(text):
    print(text, file=sys.stderr, flush=True)


def settings_of(asked):
    return {
        "parallelism.default": str(asked.parallelism),
        "execution.checkpointing.interval": asked.checkpoint_interval,
        "execution.checkpointing.incremental": str(asked.backend == "rocksdb").lower(),
        "state.backend.type": asked.backend,
    }


@contextmanager
def engine(python, package, settings, variables=()):
    """A function that has the engine's process do one thing with a query."""
    command = [*map(str, python), str(HERE / "sql_jobs.py"), package, json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | dict(variables), text=True, **pipes) as process:

        def ask(action, query, folder):
            read_ahead(folder, (each for each in TABLES if re.search(rf"\b{each}\b", SQL[query])))
            print(json.dumps([action, query, str(folder)]), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith(REPLY):
                    return json.loads(line.removeprefix(REPLY))
            sys.exit(f"{query} failed on {package}")

        yield ask
        process.stdin.close()
        process.wait()


def on_headrace(asked, action, query, folder):
    settings = settings_of(asked)
    if action == "answer":
        settings["execution.native-tier"] = "always"
    with engine([sys.executable], "headrace", settings) as ask:
        return ask(action, query, folder)


@contextmanager
def flink(asked):
    with tempfile.TemporaryDirectory() as litter:
        variables = {
            "PATH": f"{asked.flink.absolute() / 'bin'}:{os.environ['PATH']}",
            "TMPDIR": litter,
            "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={litter}",
            "JVM_ARGS": JVM,
        }
        settings = settings_of(asked) | {"taskmanager.memory.managed.size": "1 gb"}
        with engine([*LOOPBACK_ONLY, "python"], "pyflink", settings, variables) as ask:
            yield ask


def rate_of(name, ask, query, asked):
    events = partial(generated, asked.scratch, files=asked.parallelism)
    if not asked.no_check:
        checked = events(CHECKED, per_second=CHECKED_PER_SECOND)
        found, right = ask("answer", query, checked), right_answer(query, checked)
        if found != right or not right[0]:
            sys.exit(f"{query} on {name}: rows and digest are {found}, and DuckDB's {right}")
    if name == "Flink":
        ask("seconds", query, events(min(WARMING, asked.events)))
    start_up, whole = (
        typical(partial(ask, "seconds", query, events(count)), asked.repeats)
        for count in (TINY, asked.events)
    )
    note(f"{query} on {name} took {whole:.2f} s less {start_up:.2f} s")
    if whole <= start_up:
        note("That is too short to time, so nothing is taken off. Ask for more --events.")
        start_up = 0
    return (asked.events - TINY) / (whole - start_up)


def draw(rates, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 1 + 0.32 * len(rates)), layout="constrained")
    for side, (name, colour) in enumerate([("headrace", "#1f6f8b"), ("Flink", "#b8b8b8")]):
        places = [n + 0.4 * side - 0.2 for n in range(len(rates))]
        millions = [both[side] / 1e6 for both in rates.values()]
        bars = axes.barh(places, millions, 0.4, label=name, color=colour)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(range(len(rates)), rates)
    axes.set_xlabel("Millions of events a second")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=[*SQL], metavar="QUERY")
    parser.add_argument("--flink", type=Path, help="a venv with apache-flink; else headrace alone")
    parser.add_argument("--events", type=int, default=EVENTS)
    parser.add_argument("--parallelism", type=int, default=1)
    parser.add_argument("--backend", choices=["hashmap", "rocksdb"], default="hashmap")
    parser.add_argument("--checkpoint-interval", default="1 s")
    parser.add_argument("--repeats", type=int, default=3, help="of a run that is short")
    parser.add_argument("--no-check", action="store_true", help="do not check the answers")
    parser.add_argument("--scratch", default=Path(tempfile.gettempdir(), "headrace-nexmark"))
    parser.add_argument("--chart", type=Path, help="where to draw the rates")
    asked = parser.parse_args()
    if unknown := set(asked.queries) - SQL.keys():
        parser.error(f"no query is called {unknown.pop()}: there are {', '.join(SQL)}")
    if vars(asked) == vars(parser.parse_args([])) | {"flink": asked.flink}:
        asked.chart = CHART
    return asked


def main():
    asked = arguments()
    note(f"The events are kept in {asked.scratch}")
    ours = {q: rate_of("headrace", partial(on_headrace, asked), q, asked) for q in asked.queries}
    if not asked.flink:
        return
    with flink(asked) as ask:
        rates = {q: (ours[q], rate_of("Flink", ask, q, asked)) for q in asked.queries}
    print("| Query | headrace, events/s | Flink, events/s | Ratio |\n|---|--:|--:|--:|")
    for query, (own, other) in rates.items():
        print(f"| {query} | {round(own, -3):,.0f} | {round(other, -3):,.0f} | {own / other:.2f} |")
    if asked.chart:
        draw(rates, asked.chart)
    mean = statistics.geometric_mean(own / other for own, other in rates.values())
    print(f"\nGeometric mean of headrace's rate over Flink's: {mean:.2f}")


if __name__ == "__main__":
    main()

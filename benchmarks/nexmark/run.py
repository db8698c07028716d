"""Nexmark on headrace and on Flink SQL, with the same files, parallelism and checkpoints.

A rate is the events of a long run over its time, less that of a tiny run. headrace starts a new
process for each run, so its time has compiling in it. Flink runs all in one JVM, which is warm.
headrace's answers on the long input are checked against DuckDB's, and Flink's on a short one.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from answers import ONE_FOR_EACH_BID, SQL, right_answer
from events import TABLES, generated
from timing import read_ahead, typical

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "docs" / "nexmark.png"
"""Only a run with all the defaults draws it unasked."""
TINY, SHORT, EVENTS = 1_000, 120_000, 10_000_000
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"


def note(text):
    print(text, file=sys.stderr, flush=True)


def check(engine, query, found, right):
    if found != right or not right[0]:
        sys.exit(f"{query} on {engine}: rows and digest are {found}, and DuckDB's {right}")


def headrace_output(*arguments):
    command = sys.executable, HERE / "on_headrace.py", *arguments
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, check=True).stdout


def headrace_seconds(query, folder, parallelism):
    read_ahead(folder, TABLES)
    began = time.perf_counter()
    headrace_output(query, folder, parallelism)
    return time.perf_counter() - began


def on_headrace(asked, tiny, long):
    """Each query, with the seconds of its tiny run and its long one."""
    for query in asked.queries:
        with ThreadPoolExecutor() as pool:
            right = pool.submit(right_answer, query, long)
            found = json.loads(headrace_output(query, long, asked.parallelism, "--check"))
        check("headrace", query, found, right.result())
        runs = (partial(headrace_seconds, query, each, asked.parallelism) for each in (tiny, long))
        yield query, *map(typical, runs)


def on_flink(asked, tiny, long):
    short = generated(asked.scratch, SHORT, asked.parallelism)
    right = {
        query: right_answer(query, tiny if query in ONE_FOR_EACH_BID else short)
        for query in asked.queries
    }
    script = HERE / "on_flink.py", asked.parallelism, short, tiny, long, *asked.queries
    with tempfile.TemporaryDirectory() as litter:
        variables = {
            "PATH": f"{asked.flink.absolute() / 'bin'}:{os.environ['PATH']}",
            "TMPDIR": litter,
            "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={litter}",
        }
        command = [*LOOPBACK_ONLY, "python", *map(str, script)]
        with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as flink:
            for line in flink.stdout:
                if line.startswith(b'["q'):
                    query, found, *seconds = json.loads(line)
                    check("Flink", query, found, right[query])
                    yield query, *seconds
    if flink.returncode:
        sys.exit("Flink failed")


def rates_of(engine, runs, events):
    rates = {}
    for query, start_up, whole in runs:
        note(f"{query} on {engine} is right, and took {whole:.2f} s less {start_up:.2f} s")
        if whole <= start_up:
            sys.exit("That is too short to time: ask for more --events")
        rates[query] = (events - TINY) / (whole - start_up)
    return rates


def draw(rates, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    for side, (name, colour) in enumerate([("headrace", "#1f6f8b"), ("Flink SQL", "#b8b8b8")]):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=[*SQL], metavar="QUERY")
    parser.add_argument("--flink", type=Path, help="a venv with apache-flink; else headrace alone")
    parser.add_argument("--events", type=int, default=EVENTS)
    parser.add_argument("--parallelism", type=int, default=1)
    parser.add_argument("--scratch", default=Path(tempfile.gettempdir(), "headrace-nexmark"))
    parser.add_argument("--chart", type=Path, help="where to draw the rates")
    asked = parser.parse_args()
    if unknown := set(asked.queries) - SQL.keys():
        parser.error(f"no query is called {unknown.pop()}: there are {', '.join(SQL)}")
    is_whole = asked.queries == [*SQL] and (asked.events, asked.parallelism) == (EVENTS, 1)
    note(f"The events are kept in {asked.scratch}")
    inputs = [generated(asked.scratch, count, asked.parallelism) for count in (TINY, asked.events)]
    ours = rates_of("headrace", on_headrace(asked, *inputs), asked.events)
    if not asked.flink:
        return
    theirs = rates_of("Flink", on_flink(asked, *inputs), asked.events)
    rates = {query: (ours[query], theirs[query]) for query in asked.queries}
    print("| Query | headrace, events/s | Flink SQL, events/s | Ratio |\n|---|--:|--:|--:|")
    for query, (own, other) in rates.items():
        print(f"| {query} | {round(own, -3):,.0f} | {round(other, -3):,.0f} | {own / other:.2f} |")
    if chart := asked.chart or (CHART if is_whole else None):
        draw(rates, chart)
    mean = statistics.geometric_mean(own / other for own, other in rates.values())
    print(f"\nGeometric mean of headrace's rate over Flink's: {mean:.2f}")


if __name__ == "__main__":
    main()

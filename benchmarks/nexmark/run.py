"""Nexmark on headrace and on Flink SQL, with the same files, parallelism and checkpoints.

A rate is the events of a long run over the time of its whole process, less that of a tiny run.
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
from pathlib import Path

from answers import SQL, right_answer
from events import generated

HERE = Path(__file__).parent
TINY, SHORT = 1_000, 300_000
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"


class Engine:
    def __init__(self, name, python, parallelism):
        self.name, self.parallelism = name, parallelism
        self.command = *python, HERE / f"on_{name.lower()}.py"

    def run(self, query, folder, *options):
        """Its seconds, and its last line."""
        with tempfile.TemporaryDirectory() as litter:
            variables = {"TMPDIR": litter, "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={litter}"}
            began = time.perf_counter()
            done = subprocess.run(
                [*map(str, (*self.command, query, folder, self.parallelism, *options))],
                env=os.environ | variables,
                capture_output=True,
                text=True,
            )
            seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(f"{query} failed on {self.name}:\n{done.stderr[-4000:]}")
        return seconds, done.stdout.strip().rpartition("\n")[2]

    def check(self, query, folder):
        ours, right = json.loads(self.run(query, folder, "--check")[1]), right_answer(query, folder)
        if ours != right or not right[0]:
            sys.exit(f"{query} on {self.name}: rows and digest are {ours}, and DuckDB's {right}")

    def seconds(self, query, folder, repeat):
        return statistics.median(self.run(query, folder)[0] for _ in range(repeat))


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
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--parallelism", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=1, help="runs of each; the median counts")
    parser.add_argument("--unchecked", action="store_true", help="for profiling")
    parser.add_argument("--scratch", default=Path(tempfile.gettempdir(), "headrace-nexmark"))
    parser.add_argument("--chart", type=Path, help="draw the rates in this file")
    asked = parser.parse_args()
    tiny, short, long = (
        generated(asked.scratch, count, asked.parallelism) for count in (TINY, SHORT, asked.events)
    )
    checked = {Engine("headrace", [sys.executable], asked.parallelism): long}
    if asked.flink:
        path = f"PATH={asked.flink.absolute() / 'bin'}:{os.environ['PATH']}"
        checked[Engine("Flink", [*LOOPBACK_ONLY, "env", path, "python"], asked.parallelism)] = short

    rates = {}
    for query in asked.queries:
        line, rates[query] = f"{query:4}", []
        for engine, folder in checked.items():
            if not asked.unchecked:
                engine.check(query, folder)
            start_up, whole = (engine.seconds(query, each, asked.repeat) for each in (tiny, long))
            rates[query].append(rate := (asked.events - TINY) / (whole - start_up))
            line += f"  {engine.name} {rate:11,.0f} events/s (start-up {start_up:5.2f} s)"
        print(line + (f"  {rates[query][0] / rate:6.2f}x" if asked.flink else ""), flush=True)
    if asked.flink:
        if asked.chart:
            draw(rates, asked.chart)
        mean = statistics.geometric_mean(ours / theirs for ours, theirs in rates.values())
        print(f"Geometric mean of headrace's rate over Flink's: {mean:.2f}")


if __name__ == "__main__":
    main()

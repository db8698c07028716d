"""Runs job.py, kills it halfway with SIGKILL, runs it again, and checks what it committed.

It also checks that the job ran on the native tier, as machine code.
"""

import csv
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from os.path import relpath
from pathlib import Path

from data import CREDIT, fetch_months

HERE = Path(__file__).resolve().parent
WORK = HERE.parents[1] / "build" / "flights"
INPUT, OUTPUT, CHECKPOINTS = WORK / "input", WORK / "output", WORK / "checkpoints"
LOG = WORK / "log"

# Flights a second. A slower pace is for a disk on which one checkpoint outlasts half of the job.
# Such a replay is a trickle, which headrace would not compile unless it is told to.
PACES = {80_000: [], 20_000: ["--tier=always"], 5_000: ["--tier=always"]}
COMPILED = "headrace: compiling took"
NATIVE = "flights is parsed natively", "daily delays is native"


def plain_python():
    """The lines that the job should write, worked out without headrace."""
    delays = defaultdict(list)
    for path in INPUT.iterdir():
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                day = f"{row['year']}-{row['month']:0>2}-{row['day']:0>2}"
                delays[row["origin"], day].append(row["dep_delay"])
    return [
        f"{airport},{day},{len(cells)},{cells.count('NA')},"
        f"{sum(int(cell) for cell in cells if cell != 'NA')}"
        for (airport, day), cells in delays.items()
    ]


def committed():
    """The text of each published file. Those still being written start with a dot."""
    return {path.name: path.read_text() for path in OUTPUT.glob("part-*")}


def lines_of(files):
    return "".join(files.values()).splitlines()


def kill_halfway(command, total, log):
    """Start afresh, and kill the job once half of its results are out. Say if that was in time."""
    for folder in OUTPUT, CHECKPOINTS:
        shutil.rmtree(folder, ignore_errors=True)
    with subprocess.Popen(command, stderr=log) as job:
        try:
            while job.poll() is None and len(lines_of(committed())) < total / 2:
                time.sleep(0.01)
        finally:
            job.kill()
    if job.returncode not in (0, -signal.SIGKILL):
        sys.exit(f"{LOG.read_text()}FAILED: the job ended with status {job.returncode}")
    return len(lines_of(committed())) < total * 3 / 4


def differences(expected, before_kill, after):
    wanted, written = Counter(expected), Counter(lines_of(after))
    return [
        *(f"missing: {line}" for line in wanted - written),
        *(f"wrong or doubled: {line}" for line in written - wanted),
        *(f"taken back: {name}" for name, _ in before_kill.items() - after.items()),
    ]


def show_worst_days(lines):
    days = []
    for line in lines:
        airport, day, *numbers = line.split(",")
        flights, cancelled, minutes = map(int, numbers)
        days.append((minutes / max(flights - cancelled, 1), airport, day, flights, cancelled))
    print("\nairport  day         flights  cancelled  mean delay")
    for mean, airport, day, flights, cancelled in sorted(days, reverse=True)[:5]:
        print(f"{airport:8} {day}  {flights:7}  {cancelled:9}  {mean:6.0f} min")


def main():
    sys.stdout.reconfigure(line_buffering=True)
    fetch_months(INPUT)
    print(CREDIT)
    expected = plain_python()
    flights = sum(int(line.split(",")[2]) for line in expected)
    print(f"\n1. Plain Python: {flights:,} flights give {len(expected):,} results.")

    for pace, more in PACES.items():
        arguments = [*map(relpath, (HERE / "job.py", INPUT, OUTPUT, CHECKPOINTS))]
        arguments += [f"--pace={pace}", "--verbose", *more]
        command = [sys.executable, *arguments]
        print(f"\n2. python {shlex.join(arguments)}")
        with LOG.open("w") as log:
            if kill_halfway(command, len(expected), log):
                break
        print("   The job got too far before it could be killed.")
    else:
        sys.exit("FAILED: at no pace could the job be killed halfway")
    before_kill = committed()
    print(f"   Killed with SIGKILL, with {len(lines_of(before_kill)):,} results committed.")

    print("\n3. The same command again")
    with LOG.open("a") as log:
        status = subprocess.run(command, stderr=log).returncode
    lines = LOG.read_text().splitlines()
    for line in lines:
        if not line.startswith(COMPILED):
            print(f"   {line}")
    if status:
        sys.exit(f"FAILED: the job ended with status {status}")
    if lacking := [each for each in NATIVE if not any(each in line for line in lines)]:
        sys.exit(f"FAILED: {relpath(LOG)} does not say that {lacking[0]}")
    after = committed()
    if problems := differences(expected, before_kill, after):
        sys.exit("\n".join([f"FAILED: {len(problems):,} differences, such as", *problems[:10]]))
    show_worst_days(lines_of(after))
    print(f"\nAll {len(expected):,} results in {relpath(OUTPUT)} equal plain Python's:")
    print("none lost, none doubled, none taken back.")
    print(f"Parsing and the windows ran on the native tier, as {relpath(LOG)} shows.")


if __name__ == "__main__":
    main()

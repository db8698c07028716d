"""Whole jobs from many trades, each run as a process with the native tier off and then on.

    python benchmarks/trades/run.py [JOB ...] [--records N] [--cpu] [--cold] [--repeat N]

A time is that of the whole process, so it includes start-up and compiling. Both runs must write
the same records. A job's machine code is cached on disk as usual, unless --cold is given.
"""

import argparse
import compileall
import importlib
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import headrace

FOLDER = Path(__file__).parent / "jobs"
JOBS = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "common")


def input_file(job, records):
    path = Path(tempfile.gettempdir(), "headrace-trades", f"{job}-{records}")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(".draft")
        with open(draft, "w") as file:
            lines = importlib.import_module(job).sample(records, random.Random(0))
            file.writelines(f"{line}\n" for line in lines)
        draft.rename(path)
    return path


def written(folder):
    """The sorted records of each of a job's sinks."""
    sinks = {}
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.startswith((".", "_")):
            content = path.read_bytes()
            if content.startswith(b"PAR1"):
                import pyarrow.parquet

                records = map(repr, pyarrow.parquet.read_table(path).to_pylist())
            else:
                records = content.splitlines()
            sinks.setdefault(path.relative_to(folder).parts[0], []).extend(records)
    return {sink: sorted(records) for sink, records in sinks.items() if records}


def cpu_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(job, tier, source, asked):
    clock = cpu_time if asked.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        output.mkdir()
        variables = os.environ | ({"XDG_CACHE_HOME": f"{scratch}/cache"} if asked.cold else {})
        command = [sys.executable, FOLDER / f"{job}.py", source, output, tier]
        with open(output / "printed", "w") as printed:
            began = clock()
            subprocess.run(command, stdout=printed, env=variables, check=True)
            return clock() - began, written(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument(
        "--repeat", type=int, default=1, help="take the best of so many native runs"
    )
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    parser.add_argument("--cold", action="store_true", help="start with no cached machine code")
    asked = parser.parse_args()
    sys.path.insert(0, str(FOLDER))
    compileall.compile_dir(Path(headrace.__file__).parent, quiet=1)  # as installing it does
    print(f"{'seconds':22}{'off':>8}{'on':>8}{'ratio':>8}")
    ratios, wrong = [], []
    for job in asked.jobs:
        source = input_file(job, asked.records)
        off, answer = measure(job, "off", source, asked)
        runs = [measure(job, "auto", source, asked) for _ in range(asked.repeat)]
        if not answer or any(output != answer for _, output in runs):
            wrong.append(job)
        on = min(seconds for seconds, _ in runs)
        ratios.append(off / on)
        print(
            f"{job:22}{off:8.2f}{on:8.2f}{off / on:8.1f}", *["WRONG"] * (job in wrong), flush=True
        )
    print(f"{'geometric mean':38}{statistics.geometric_mean(ratios):8.1f}")
    if wrong:
        sys.exit(f"the output is empty, or differs between the tiers: {', '.join(wrong)}")


if __name__ == "__main__":
    main()

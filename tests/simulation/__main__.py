"""`SEED` replays one seed, telling what happens. `FIRST COUNT` checks many, on every core."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulation.scenario import check


def outcome(seed):
    try:
        return check(seed)
    except AssertionError as error:
        print(error, flush=True)
        return Counter(["FAILED"])


def main():
    parser = argparse.ArgumentParser(prog="python -m simulation", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?")
    asked = parser.parse_args()
    if asked.count is None:
        check(asked.first, verbose=True)
        return 0
    seeds = range(asked.first, asked.first + asked.count)
    with ProcessPoolExecutor() as pool:
        totals = sum(pool.map(outcome, seeds, chunksize=20), Counter())
    print(f"{asked.count - totals['FAILED']} of {asked.count} seeds passed: {dict(totals)}")
    return bool(totals["FAILED"])


if __name__ == "__main__":
    sys.exit(main())

"""`SEED` replays one seed, telling what happens. `FIRST COUNT` checks many, on every core."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from simulation.scenario import check


def outcome(seed, is_native):
    try:
        return check(seed, is_native=is_native)
    except AssertionError as error:
        print(error, flush=True)
        return Counter(["FAILED"])


def main():
    parser = argparse.ArgumentParser(prog="python -m simulation", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?")
    parser.add_argument(
        "--native", action="store_true", help="use the native tier too, and change tier at restarts"
    )
    asked = parser.parse_args()
    if asked.count is None:
        check(asked.first, verbose=True, is_native=asked.native, shares_code=False)
        return 0
    seeds = range(asked.first, asked.first + asked.count)
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(outcome, is_native=asked.native), seeds, chunksize=20)
        totals = sum(outcomes, Counter())
    print(f"{asked.count - totals['FAILED']} of {asked.count} seeds passed: {dict(totals)}")
    return bool(totals["FAILED"])


if __name__ == "__main__":
    sys.exit(main())

"""What the yardstick loses while a client reads the dashboard and the metrics every second.

A run with and one without go side by side, so that
the machine's changes of pace meet both, and the median of the pairs' ratios counts. Other arguments
go to the yardstick's run.py.

With --history, nobody reads anything. Both runs have a dashboard, and only one keeps its history.
"""

import argparse
import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

ANSWERED = []
TOKEN = secrets.token_hex(16)
YARDSTICK = Path(__file__).resolve().parent / "yardstick"


def watch(port: int) -> None:
    while True:
        try:
            for path in ("/_dashboard/view", "/metrics"):
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", f"{path}?token={TOKEN}")
                    if (response := connection.getresponse()).status == 200 and response.read():
                        ANSWERED.append(path)
            time.sleep(1)
        except (OSError, HTTPException):  # between two jobs
            time.sleep(0.1)


def measure(command: list, settings: dict) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        configuration, results = Path(scratch, "config.yaml"), Path(scratch, "rates.json")
        configuration.write_text(json.dumps(settings | {"rest.history.dir": scratch}))
        subprocess.run(
            [*command, "--json", results],
            env=os.environ | {"HEADRACE_CONF": str(configuration)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return json.loads(results.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--history", action="store_true")
    arguments, options = parser.parse_known_args()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if arguments.history:
        rivals = [{"rest.port": 0, "rest.history.interval": 0}, {"rest.port": 0}]
    else:
        rivals = [{}, {"rest.port": port, "rest.token": TOKEN}]
        threading.Thread(target=watch, args=[port], daemon=True).start()
    rates = defaultdict(lambda: ([], []))
    command = [sys.executable, YARDSTICK / "run.py", "--repeat=1"]
    command += options or ["headrace-1"]
    measure(command, {})  # which makes the input
    with ThreadPoolExecutor(2) as pool:
        for _ in range(arguments.rounds):
            pair = pool.map(partial(measure, command), rivals)
            for is_watched, results in enumerate(pair):
                for job, by_engine in results.items():
                    for engine, rate in by_engine.items():
                        rates[job, engine][is_watched].append(rate)
    changes = {
        " ".join(run): [watched / alone - 1 for alone, watched in zip(*both, strict=True)]
        for run, both in rates.items()
    }
    changes["all"] = [change for each in changes.values() for change in each]
    when = "with the history" if arguments.history else "when watched"
    for name, each in changes.items():
        low, median, high = statistics.quantiles(each)
        print(f"{name}: {median:+.1%} {when}, and half from {low:+.0%} to {high:+.0%}")
    if not arguments.history:
        print(f"{len(ANSWERED)} requests were answered")


if __name__ == "__main__":
    main()

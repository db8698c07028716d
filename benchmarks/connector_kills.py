"""Kafka, through a window, to Kafka and Postgres: exact through kills and server crashes?

It starts a broker and a database, and kills the job at random moments and parallelisms. After each
kill, no committed row may be doubled, wrong or gone. At the end, none may be missing.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from servers.kafka import Broker
from servers.postgres import Postgres
from servers.running import running
from support.kafka_windows import WindowedRun
from support.processes import Shell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        broker, postgres = (stack.enter_context(running(each)) for each in (Broker, Postgres))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shell = stack.enter_context(closing(Shell(folder)))
        run = WindowedRun(shell, broker, postgres.empty_database(), arguments.seed)
        stack.callback(run.close)
        crashes = {arguments.kills // 3: broker, 2 * arguments.kills // 3: postgres}
        for kill in range(1, arguments.kills + 1):
            parallelism, server = run.rng.randint(1, 4), crashes.get(kill)
            if server:
                run.outlast(server, parallelism)
            else:
                run.kill_once(parallelism, during_start=kill % 4 == 0)
            crash = f", after a crash of {type(server).__name__}" if server else ""
            print(f"kill {kill} at parallelism {parallelism}{crash}", flush=True)
        run.finish(parallelism=2)
        print(f"exact: {run.event_count:,} events in {len(run.expected):,} windows")


if __name__ == "__main__":
    main()

"""What a Python function costs in a query, and how soon a first small query gives its rows.

Each time is the least of several runs, each in a new process, so compiling is included.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_QUERY = """
from headrace.table import EnvironmentSettings, TableEnvironment
tables = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
query = "SELECT k, SUM(n) FROM (VALUES ('a', 1), ('b', 2)) AS t (k, n) GROUP BY k"
assert len(list(tables.execute_sql(query).collect())) == 2
"""
FEES = {
    "plain SQL": "CASE WHEN channel LIKE 'ch%' THEN price * 3 + 30 ELSE price * 2 END",
    "a Python function": "fee(price, channel)",
}


def fee(price, channel):
    return price * 3 + 30 if channel.startswith("ch") else price * 2


def total_fees(name, path):
    from headrace.table import EnvironmentSettings, TableEnvironment
    from headrace.table.udf import udf

    tables = TableEnvironment.create(EnvironmentSettings.in_batch_mode())
    tables.get_config().set("parallelism.default", "1")
    tables.create_temporary_function("fee", udf(fee, result_type="BIGINT"))
    tables.execute_sql(f"""CREATE TABLE sales (shop BIGINT, price BIGINT, channel STRING)
        WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv')""")
    totals = tables.execute_sql(f"SELECT shop, SUM({FEES[name]}) FROM sales GROUP BY shop")
    print(sorted(map(tuple, totals.collect())))


def timed(*arguments, repeats):
    """The least wall time, and the output."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        output = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True)
        runs.append((time.perf_counter() - began, output.stdout))
    return min(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.run:
        return total_fees(*asked.run)
    print(f"A first small query: {timed('-c', FIRST_QUERY, repeats=asked.repeats)[0]:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        path, channels = Path(folder, "sales.csv"), ("channel-7", "web", "chat")
        block = "".join(f"{n % 97},{n * 37 % 9973},{channels[n % 3]}\n" for n in range(10_000))
        path.write_text(block * (asked.rows // 10_000))
        runs = {n: timed(__file__, "--run", n, path, repeats=asked.repeats) for n in FEES}
    (plain, expected), (with_function, found) = runs.values()
    if found != expected:
        sys.exit("The two queries give different totals")
    for name, (seconds, _) in runs.items():
        print(f"With {name}: {seconds:.2f} s")
    print(f"Time with the function over time without: {with_function / plain:.2f}")


if __name__ == "__main__":
    main()

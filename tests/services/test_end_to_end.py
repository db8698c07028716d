"""Whole jobs, through crashes of the job and of its servers."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from support.kafka_windows import WindowedRun

pytestmark = [pytest.mark.kafka, pytest.mark.postgres]

ROOT = Path(__file__).parents[2]
FRAUD = ROOT / "examples" / "fraud"


def test_windows_are_exact_through_kills_rescaling_and_server_restarts(
    shell, broker, postgres, database
):
    with closing(WindowedRun(shell, broker, database, seed=1)) as run:
        run.kill_once(parallelism=2, during_start=False)
        run.kill_once(parallelism=3, during_start=True)
        run.outlast(postgres, parallelism=1)
        run.kill_once(parallelism=3, during_start=False)
        run.outlast(broker, parallelism=2)
        run.kill_once(parallelism=1, during_start=False)
        run.finish(parallelism=2)


def test_the_fraud_example_matches_a_plain_calculation_through_kills(shell):
    assert len((FRAUD / "job.py").read_text().splitlines()) < 100
    demo = shell.python(FRAUD / "demo.py", PYTHONPATH=str(ROOT / "tests")).ends(seconds=550)
    assert re.search(r"All [1-9]\d+ alerts and 6,000 payments match", demo.out)


def first_example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_example_for_kafka_runs(shell, broker):
    broker.write(broker.new_topic(name="logs"), ["INFO a", "ERROR b"])
    shell.python("-c", first_example("kafka.md").replace("localhost:9092", broker.address)).ends()
    assert broker.read("errors") == ["ERROR b"]


def test_the_example_for_postgres_runs(shell, database):
    database.run("CREATE TABLE sales (id serial, item text, amount int)")
    database.run("CREATE TABLE totals (item text PRIMARY KEY, amount int)")
    shell.python(
        "-c", re.sub('postgresql://[^"]+', database.url, first_example("postgres.md"))
    ).ends()
    assert database.run("SELECT count(*) FROM sales") == [(3,)]
    assert database.run("SELECT * FROM totals ORDER BY item") == [("jam", 5), ("tea", 7)]

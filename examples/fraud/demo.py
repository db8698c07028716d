"""Starts Kafka and Postgres, runs job.py through kills, and checks it against a plain calculation.

Run it with `make fraud`. The payments and the customers are made up.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import joblib
from pyiceberg.catalog import load_catalog
from sklearn.linear_model import LogisticRegression

from servers.kafka import Broker
from servers.postgres import Postgres
from servers.running import running

HERE = Path(__file__).parent
CARDS, PARTITIONS, PAYMENTS_PER_ROUND = 200, 2, 3000
PATIENCE_SECONDS = 300


class Demo:
    def __init__(self, broker, database, folder):
        self.broker, self.database, self.folder = broker, database, folder
        self.rng, self.payments, self.usual = random.Random(1), [], {}
        self.model = LogisticRegression().fit([[1], [4], [8], [20]], [0, 0, 1, 1])
        joblib.dump(self.model, folder / "model.joblib")
        broker.new_topic(PARTITIONS, name="payments")
        self.producer = broker.producer()
        database.run((HERE / "tables.sql").read_text())

    def change_customers(self):
        """Payments from now on must be judged by the new amounts, and earlier ones by the old."""
        self.usual = {f"card-{n}": self.rng.randrange(2000, 20_000) for n in range(CARDS)}
        self.database.run(
            """INSERT INTO customers SELECT card, 'owner of ' || card, usual
               FROM unnest(%s::text[], %s::int[]) AS new (card, usual)
               ON CONFLICT (card) DO UPDATE SET usual = excluded.usual""",
            [*self.usual],
            [*self.usual.values()],
        )

    def send(self, partition, number, card, cents, millis):
        at = datetime.fromtimestamp(millis / 1000, UTC).isoformat()
        message = json.dumps({"id": number, "card": card, "cents": cents, "at": at})
        self.producer.produce("payments", message, partition=partition)

    def send_payments(self):
        """They come a little out of order, and some of them twice."""
        rng, first = self.rng, int(time.time() * 1000) + 10
        new = []
        for n in range(PAYMENTS_PER_ROUND):
            card, number = f"card-{rng.randrange(CARDS)}", len(self.payments) + n
            cents = rng.randrange(
                *rng.choices([(1, 100), (100, 9000), (9000, 99_000)], [1, 8, 1])[0]
            )
            new.append((number, card, cents, first + n, self.usual[card]))
        for payment in sorted(new + new[::20], key=lambda each: each[3] + rng.randrange(500)):
            self.send(rng.randrange(PARTITIONS), *payment[:4])
        self.producer.flush(60)
        self.payments += new
        time.sleep(max((first + PAYMENTS_PER_ROUND + 10) / 1000 - time.time(), 0))

    def send_the_last_ones(self):
        """These move the watermark past all other payments, and themselves stay behind it."""
        for partition in range(PARTITIONS):
            self.send(partition, -1, "none", 0, int(time.time() * 1000) + 120_000)
        self.producer.produce("payments", '{"id": "a bad record"}')
        self.producer.flush(60)

    def run_job(self, parallelism, until):
        places = self.broker.address, self.database.url, self.folder
        command = "run", f"-Dparallelism.default={parallelism}", HERE / "job.py", *places
        job = subprocess.Popen([sys.executable, "-m", "headrace", *command], process_group=0)
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while not until():
                if job.poll() is not None or time.monotonic() > deadline:
                    sys.exit("the job has failed, or makes no progress")
                time.sleep(0.2)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()

    def alerts(self):
        rows = self.database.run("SELECT id, usual, risk FROM alerts ORDER BY id")
        return [(number, usual, round(risk, 9)) for number, usual, risk in rows]

    def history(self):
        catalog = load_catalog("lake", uri=f"sqlite:///{self.folder}/lake.db")
        rows = catalog.load_table("bank.payments").scan().to_arrow().to_pylist()
        return sorted((row["id"], row["card"], row["cents"]) for row in rows)

    def expected_alerts(self):
        tried_at, alerts = {}, []
        for number, card, cents, millis, usual in self.payments:
            if cents < 100:
                tried_at[card] = millis
            elif cents > 5 * usual and millis - tried_at.pop(card, 0) < 60_000:
                risk = self.model.predict_proba([[cents / usual]])[0, 1]
                alerts.append((number, usual, round(float(risk), 9)))
        return alerts

    def run(self):
        for parallelism in (1, 2):
            self.change_customers()
            self.send_payments()
            if parallelism == 1:  # the slot must exist before the customers change again
                self.run_job(parallelism, self.alerts)
            else:
                before = len(self.alerts())
                self.run_job(parallelism, lambda: len(self.alerts()) > before)  # noqa: B023
            print(f"Killed the job at parallelism {parallelism}, after {len(self.alerts())} alerts")
        self.send_the_last_ones()
        alerts, history = self.expected_alerts(), [payment[:3] for payment in self.payments]
        self.run_job(
            1, lambda: len(self.alerts()) >= len(alerts) and len(self.history()) >= len(history)
        )
        if (self.alerts(), self.history()) != (alerts, history):
            sys.exit("The results differ from the plain calculation")
        print(f"All {len(alerts)} alerts and {len(history):,} payments match the plain calculation")


if __name__ == "__main__":
    with (
        running(Broker) as broker,
        running(Postgres) as postgres,
        tempfile.TemporaryDirectory() as folder,
    ):
        Demo(broker, postgres.empty_database(), Path(folder)).run()

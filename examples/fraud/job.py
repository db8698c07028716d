"""Fraud alerts: python job.py KAFKA_ADDRESS POSTGRES_URL FOLDER

A thief tries a stolen card on a tiny amount, and then spends a large one within a minute. FOLDER
holds `model.joblib`, and gets the checkpoints and the Iceberg table.
"""

import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import joblib

from headrace.cep import CEP, AfterMatchSkipStrategy, Pattern
from headrace.common import Duration, Row, WatermarkStrategy
from headrace.datastream import MapBatchesFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.iceberg import IcebergSink
from headrace.datastream.connectors.kafka import KafkaSource
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.datastream.connectors.postgres_cdc import PostgresCdcSource
from headrace.datastream.formats.typed_json import TypedJson
from headrace.table import DataTypes as T

KAFKA, POSTGRES, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3]).absolute()
CATALOG = {"name": "lake", "uri": f"sqlite:///{FOLDER}/lake.db", "warehouse": FOLDER.as_uri()}
COLUMNS = {"id": T.BIGINT(), "card": T.STRING(), "cents": T.BIGINT(), "at": T.TIMESTAMP_LTZ()}
HISTORY = T.ROW([T.FIELD(name, kind) for name, kind in COLUMNS.items()])


@dataclass
class Payment:
    id: int
    card: str
    cents: int
    at: datetime


class Risk(MapBatchesFunction):
    def open(self, runtime_context):
        self.model = joblib.load(FOLDER / "model.joblib")

    def map_batch(self, suspects):
        scores = self.model.predict_proba([[each.cents / each.usual] for each in suspects])[:, 1]
        pairs = zip(suspects, scores.tolist(), strict=True)
        return [Row(**suspect.as_dict(), risk=score) for suspect, score in pairs]


def suspect(match):
    [(payment, customer)] = match["large"]
    return Row(id=payment.id, name=customer.name, cents=payment.cents, usual=customer.usual)


TINY_THEN_LARGE = (
    Pattern.begin("tiny", AfterMatchSkipStrategy.skip_past_last_event())
    .where(lambda pair: pair[0].cents < 100)
    .followed_by("large")
    .where(lambda pair: pair[0].cents > 5 * pair[1].usual)
    .within(Duration.of_minutes(1))
)

env = StreamExecutionEnvironment.get_execution_environment().enable_checkpointing(1000)
env.get_checkpoint_config().set_checkpoint_storage_dir(FOLDER / "checkpoints")
disorder = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(2))

topic = KafkaSource.builder().set_bootstrap_servers(KAFKA).set_topics("payments")
paid_at = disorder.with_timestamp_assigner(lambda payment, _: round(payment.at.timestamp() * 1000))
source = topic.set_value_only_deserializer(TypedJson(Payment)).build()
sent = env.from_source(source, paid_at, "payments").skip_bad_records()
payments = sent.key_by(lambda payment: payment.id).deduplicate(Duration.of_minutes(10))
payments.sink_to(IcebergSink(CATALOG, "bank.payments", HISTORY, partition_by={"at": "day"}))

changes = PostgresCdcSource(POSTGRES, "customers", slot="fraud")
customers = env.from_source(changes, disorder.with_idleness(Duration.of_seconds(1)), "customers")
pairs = payments.key_by(lambda each: each.card).temporal_join(customers.key_by(lambda c: c.card))

suspects = CEP.pattern(pairs.key_by(lambda pair: pair[0].card), TINY_THEN_LARGE).select(suspect)
suspects.map_batches(Risk()).sink_to(PostgresSink(POSTGRES, "alerts"))
env.execute("fraud")

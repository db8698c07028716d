"""Fraud alerts: card payments from Kafka, alerts and totals to Postgres, each exactly once.

    python job.py KAFKA_ADDRESS POSTGRES_URL CHECKPOINTS

A thief tries a stolen card on a tiny amount, and then spends a large one within a minute.
"""

import argparse
from datetime import UTC, datetime

from headrace.common import Duration, Row, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.kafka import KafkaSource
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.datastream.formats.json import JsonRowDeserializationSchema
from headrace.datastream.state import ValueStateDescriptor

TINY_CENTS, LARGE_CENTS, WITHIN_MS = 100, 50_000, 60_000

PAYMENT = Types.ROW_NAMED(["id", "card", "cents"], [Types.LONG(), Types.STRING(), Types.LONG()])


class TinyThenLarge(KeyedProcessFunction):
    """The card is the message's key, so its payments come in order."""

    def open(self, context):
        self.tried_at = context.get_state(ValueStateDescriptor("tried at", Types.LONG()))

    def process_element(self, payment, ctx):
        now, tried_at = ctx.timestamp(), self.tried_at.value()
        if payment.cents < TINY_CENTS:
            self.tried_at.update(now)
            ctx.timer_service().register_event_time_timer(now + WITHIN_MS)
        elif payment.cents >= LARGE_CENTS and tried_at is not None and now - tried_at <= WITHIN_MS:
            self.tried_at.clear()
            at = datetime.fromtimestamp(now / 1000, UTC)
            yield Row(payment=payment.id, card=payment.card, cents=payment.cents, at=at)

    def on_timer(self, timestamp, ctx):
        if self.tried_at.value() == timestamp - WITHIN_MS:
            self.tried_at.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "kafka", "postgres", "checkpoints":
        parser.add_argument(name)
    arguments = parser.parse_args()

    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
    env.enable_checkpointing(1000)
    env.get_checkpoint_config().set_checkpoint_storage_dir(arguments.checkpoints)

    source = (
        KafkaSource.builder()
        .set_bootstrap_servers(arguments.kafka)
        .set_topics("payments")
        .set_group_id("fraud")
        .set_value_only_deserializer(
            JsonRowDeserializationSchema.builder().type_info(PAYMENT).build()
        )
        .build()
    )
    # Event time is the messages' own timestamp.
    watermarks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(5))
    payments = env.from_source(
        source, watermarks.with_idleness(Duration.of_seconds(30)), "payments"
    ).uid("payments")

    alerts = payments.key_by(lambda payment: payment.card).process(TinyThenLarge()).uid("detect")
    alerts.sink_to(PostgresSink(arguments.postgres, "alerts")).uid("alerts")

    totals = payments.map(lambda payment: (payment.card, payment.cents))
    totals = totals.key_by(lambda pair: pair[0]).sum(1).uid("sum")
    totals.sink_to(PostgresSink(arguments.postgres, "spending", upsert_key="card")).uid("spending")

    unreadable = payments.get_bad_records().map(lambda bad: (bad.place, bad.reason, bad.raw))
    unreadable.sink_to(PostgresSink(arguments.postgres, "unreadable")).uid("unreadable")
    env.execute("fraud")


if __name__ == "__main__":
    main()

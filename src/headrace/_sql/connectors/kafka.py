"""The connectors `kafka` and `upsert-kafka`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._engine.core.option_values import choice, duration, whole
from headrace._sql.connectors.base import RECORD, Changes, Connector, Reader, Writer, item
from headrace._sql.connectors.formats import Format, format_of
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, suggestion
from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import cast, retyped, row_from
from headrace._sql.lowering.streams import millis_of, stateless
from headrace._sql.operators.base import DELETE, UPDATE_AFTER, Generated
from headrace._sql.tables import Table
from headrace._sql.types import BIGINT, BYTES, INT, RAW, STRING, TIMESTAMP_LTZ, map_of
from headrace.common.serialization import DeserializationSchema, SerializationSchema
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import DeliveryGuarantee
from headrace.datastream.connectors.kafka import (
    KafkaOffsetResetStrategy,
    KafkaOffsetsInitializer,
    KafkaRecord,
    KafkaRecordDeserializationSchema,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
    KafkaTopicPartition,
)

_HEADERS = map_of(STRING, BYTES)
_POSITIONS = "latest-offset", "group-offsets", "timestamp", "specific-offsets"
# A record that is read with its key or its metadata is a tuple of these.
_VALUE, _KEY, _MESSAGE, _KIND = range(4)


class Kafka(Connector):
    is_upsert = False

    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._pattern = options.text("topic-pattern")
        self._topics = [] if self._pattern else re.split(r"\s*;\s*", options.required("topic"))
        options.required("properties.bootstrap.servers")
        self._properties = options.starting_with("properties.")
        discovery_ms = options.get("scan.topic-partition-discovery.interval", duration(0))
        self._discovery = (
            {} if discovery_ms is None else {"partition.discovery.interval.ms": discovery_ms}
        )
        self._read_formats(options)
        default = "earliest-offset" if self.is_upsert else "group-offsets"
        self._start = self._offsets(options.within("scan.startup."), "earliest-offset", default)
        self._stop = self._offsets(options.within("scan.bounded."), "unbounded", "unbounded")
        self._guarantee = options.get(
            "sink.delivery-guarantee", choice("none", "at-least-once", "exactly-once")
        )
        self._id_prefix = options.text("sink.transactional-id-prefix")
        options.only("sink.partitioner", "default", "round-robin")
        options.without_effect("sink.buffer-flush.max-rows", "sink.buffer-flush.interval")
        options.without_effect("sink.transaction-naming-strategy")

    def _read_formats(self, options: Options) -> None:
        table = self.table
        self._key_columns = self._key_of(options)
        self._key_format: Format | None = None
        prefix = options.text("key.fields-prefix") or ""
        if self._key_columns:
            self._key_format = format_of(options, "key.format", table, self._key_columns, prefix)
        included = options.get("value.fields-include", choice("all", "except_key"), "all")
        left_out = self._key_columns if included != "all" else []
        self._value_columns = [each for each in table.physical if each not in left_out]
        key = "value.format" if options.text("value.format") or self.is_upsert else "format"
        self._format = format_of(options, key, table, self._value_columns)
        if table.primary_key and not (self.is_upsert or self._format.changes_of):
            raise SqlError("A 'kafka' table cannot keep a PRIMARY KEY unique. Use 'upsert-kafka'.")
        if self.is_upsert and self._format.changes_of:
            raise SqlError(f"'upsert-kafka' cannot use the format '{self._format.name}'.")

    def _key_of(self, options: Options) -> list[int]:
        if options.text("key.format") is None:
            return []
        names = {self.table.names[each]: each for each in self.table.physical}
        given = re.split(r"\s*;\s*", options.required("key.fields"))
        for name in given:
            if name not in names:
                message = (
                    f"'key.fields' names '{name}', which is not a column.{suggestion(name, names)}"
                )
                raise SqlError(message, options.place("key.fields"))
        return [names[each] for each in given]

    def _offsets(
        self, options: Options, special: str, default: str
    ) -> KafkaOffsetsInitializer | None:
        mode = options.get("mode", choice(special, *_POSITIONS), default)
        if mode == "timestamp":
            options.required("timestamp-millis")
            return KafkaOffsetsInitializer.timestamp(options.get("timestamp-millis", whole(0), 0))
        if mode == "specific-offsets":
            pairs = re.findall(
                r"partition:(\d+),offset:(\d+)", options.required("specific-offsets")
            )
            if not pairs or len(self._topics) != 1:
                raise SqlError(
                    "Specific offsets need one topic, and a text such as "
                    "'partition:0,offset:42;partition:1,offset:7'."
                )
            return KafkaOffsetsInitializer.offsets(
                {KafkaTopicPartition(self._topics[0], int(p)): int(o) for p, o in pairs}
            )
        if mode == "group-offsets":
            reset = self._properties.get("auto.offset.reset", "none").upper()
            strategy = KafkaOffsetResetStrategy.__members__.get(
                reset, KafkaOffsetResetStrategy.NONE
            )
            return KafkaOffsetsInitializer.committed_offsets(strategy)
        simple = {
            "earliest-offset": KafkaOffsetsInitializer.earliest,
            "latest-offset": KafkaOffsetsInitializer.latest,
        }
        return simple[mode]() if mode in simple else None

    # Reading

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        assert self._start
        builder = KafkaSource.builder().set_properties(self._properties | self._discovery)
        builder = (
            builder.set_topic_pattern(self._pattern)
            if self._pattern
            else builder.set_topics(*self._topics)
        )
        builder.set_starting_offsets(self._start)
        if self._stop:
            builder.set_bounded(self._stop)
        format_, value_reader = self._format, self._format.message_reader()
        is_whole = bool(self._key_format or self.table.metadata or format_.changes_of)
        if is_whole:
            key_reader = self._key_format.message_reader() if self._key_format else None
            builder.set_deserializer(_WholeMessages(value_reader, key_reader, self.is_upsert))
        else:
            builder.set_value_only_deserializer(value_reader)
        records = source = self.stream_from(env, builder.build())
        if format_.skips_bad_records:
            source.skip_bad_records()
        if format_.changes_of:
            records = stateless(source, "flat_map", _Changes(format_.changes_of), (), "Changes")
        kind = (
            retyped(item(RECORD, _KIND), INT.not_null)
            if self.is_upsert or format_.changes_of
            else None
        )
        return Reader(
            records, self._columns(is_whole), source, self._stop is not None, kind, self.is_upsert
        )

    def _columns(self, is_whole: bool) -> dict[int, Expr]:
        value = item(RECORD, _VALUE) if is_whole else RECORD
        columns = dict(zip(self._value_columns, self._format.decoded(value), strict=True))
        if self._key_format:
            keys = dict(
                zip(self._key_columns, self._key_format.decoded(item(RECORD, _KEY)), strict=True)
            )
            columns = columns | keys if self.is_upsert else keys | columns
        message = item(RECORD, _MESSAGE, False)
        available = {
            "topic": strict("METADATA", "{0}.topic", STRING.not_null, message),
            "partition": strict("METADATA", "{0}.partition", INT.not_null, message),
            "offset": strict("METADATA", "{0}.offset", BIGINT.not_null, message),
            "headers": strict("METADATA", "dict({0}.headers)", _HEADERS.not_null, message),
        }
        millis = strict("METADATA", "{0}.timestamp", BIGINT, message)
        available["timestamp"] = strict("METADATA", "{0} * 1000", TIMESTAMP_LTZ, millis)
        return columns | self.metadata_columns(available)

    # Writing

    def accepted_changes(self) -> Changes:
        if self.is_upsert:
            return Changes.UPSERTS
        return Changes.ALL if self._format.changes_of else Changes.INSERTS

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        if len(self._topics) != 1:
            raise SqlError(f"To be written, {self.table.name} needs one 'topic'.")
        [topic], values = self._topics, self.by_column(columns, ["timestamp", "headers"])
        record = row_from(
            self._format.encoded([values[each] for each in self._value_columns], kind)
        )
        value_writer = self._format.message_writer(f"{topic}-value")
        metadata = {
            key: values[each] for each, key in self.table.metadata.items() if each in values
        }
        if not (self._key_format or metadata):
            plain = KafkaRecordSerializationSchema.builder().set_topic(topic)
            return Writer(
                record, self._sink(plain.set_value_serialization_schema(value_writer).build())
            )
        if self.is_upsert:
            record = Call("UNLESS_DELETED", (kind, record), RAW, "None if {0} & 1 else {1}", False)
        key: Expr = constant(None)
        if self._key_format:
            key = row_from(
                self._key_format.encoded([values[each] for each in self._key_columns], kind)
            )
        time = (
            millis_of(cast(metadata["timestamp"], TIMESTAMP_LTZ))
            if "timestamp" in metadata
            else constant(None)
        )
        headers = cast(metadata["headers"], _HEADERS) if "headers" in metadata else constant(None)
        key_writer = self._key_format.message_writer(f"{topic}-key") if self._key_format else None
        return Writer(
            row_from([record, key, time, headers]),
            self._sink(_Messages(topic, value_writer, key_writer)),
        )

    def _sink(self, serializer: KafkaRecordSerializationSchema) -> KafkaSink:
        builder = KafkaSink.builder().set_record_serializer(serializer)
        builder.set_bootstrap_servers(self._properties["bootstrap.servers"])
        for key, value in self._properties.items():
            if key not in _FOR_READING:
                builder.set_property(key, value)
        if self._guarantee:
            builder.set_delivery_guarantee(
                DeliveryGuarantee[self._guarantee.upper().replace("-", "_")]
            )
        if self._id_prefix:
            builder.set_transactional_id_prefix(self._id_prefix)
        return builder.build()


_FOR_READING = (
    "group.id",
    "auto.offset.reset",
    "enable.auto.commit",
    "isolation.level",
    "max.poll.records",
)


class UpsertKafka(Kafka):
    """A message replaces the row of its key, and one without a value deletes it."""

    is_upsert = True

    def _key_of(self, options: Options) -> list[int]:
        if not self.table.primary_key:
            raise SqlError("An 'upsert-kafka' table needs a PRIMARY KEY.")
        return self.table.primary_key


class _WholeMessages(KafkaRecordDeserializationSchema):
    def __init__(
        self, value: DeserializationSchema, key: DeserializationSchema | None, is_upsert: bool
    ) -> None:
        self._value, self._key, self._is_upsert = value, key, is_upsert

    def open(self) -> None:
        for each in filter(None, [self._value, self._key]):
            each.open()

    def deserialize(self, record: KafkaRecord) -> Any:
        key = self._key.deserialize(record.key) if self._key and record.key is not None else None
        if self._is_upsert and key is None:
            raise ValueError("a message of an 'upsert-kafka' table has no key")
        if record.value is None:
            return (None, key, record, DELETE) if self._is_upsert else None
        value = self._value.deserialize(record.value)
        return None if value is None else (value, key, record, UPDATE_AFTER)


class _Changes:
    def __init__(self, changes_of: Generated) -> None:
        self._changes_of = changes_of

    def __call__(self, record: Any) -> Iterator[Any]:
        for row, kind in self._changes_of(record[_VALUE]):
            yield row, record[_KEY], record[_MESSAGE], kind


class _Messages(KafkaRecordSerializationSchema):
    def __init__(
        self, topic: str, value: SerializationSchema, key: SerializationSchema | None
    ) -> None:
        self._topic, self._name, self._value, self._key = topic, topic, value, key

    def open(self) -> None:
        for each in filter(None, [self._value, self._key]):
            each.open()

    def serialize(self, element: Any, timestamp: int | None) -> KafkaRecord:
        value, key, time, headers = element
        return KafkaRecord(
            self._name,
            None if value is None else self._value.serialize(value),
            self._key.serialize(key) if self._key else None,
            list((headers or {}).items()),
            timestamp=time,
        )

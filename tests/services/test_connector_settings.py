"""What the connectors make of their settings, before any server is asked."""

import subprocess
import sys

import pytest

from headrace.common import SimpleStringSchema, Types
from headrace.datastream.connectors._kafka.properties import translate
from headrace.datastream.connectors._postgres.placeholders import number_placeholders, outline_of
from headrace.datastream.connectors.jdbc import JdbcConnectionOptions, JdbcSink
from headrace.datastream.connectors.kafka import KafkaOffsetsInitializer, KafkaSink, KafkaSource
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.errors import HeadraceError, InvalidJobError
from support.kafka_jobs import source_builder

ADDRESS = {"bootstrap.servers": "127.0.0.1:1"}


@pytest.mark.parametrize(
    ("java", "ours"),
    [
        ({"fetch.max.wait.ms": "7", "acks": "1"}, {"fetch.wait.max.ms": "7", "acks": "1"}),
        ({"buffer.memory": "2048"}, {"queue.buffering.max.kbytes": "2"}),
        ({"key.serializer": "a.B", "max.poll.records": "5", "send.buffer.bytes": "-1"}, {}),
        (
            {"ssl.endpoint.identification.algorithm": ""},
            {"ssl.endpoint.identification.algorithm": "none"},
        ),
        (
            {"sasl.jaas.config": r"""PlainLoginModule required username=a password="\"=;\\" ;"""},
            {"sasl.username": "a", "sasl.password": '"=;\\'},
        ),
        (
            {
                "sasl.jaas.config": 'a.OAuthBearerLoginModule required clientId=c extension_x="1";',
                "sasl.login.callback.handler.class": "a.OAuthBearerLoginCallbackHandler",
            },
            {"sasl.oauthbearer.client.id": "c", "sasl.oauthbearer.extensions": "x=1"},
        ),
    ],
)
def test_javas_properties_are_translated(java, ours):
    assert translate(ADDRESS | java) == ADDRESS | ours


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("partitioner.class", "a.B", "Java class"),
        ("sasl.login.callback.handler.class", "a.B", "Java class"),
        ("ssl.truststore.location", "trust.jks", "keytool -list -rfc"),
        ("ssl.keystore.location", "keys.jks", "keytool -importkeystore"),
        ("ssl.enabled.protocols", "TLSv1.3", "offers both"),
        ("sasl.jaas.config", 'a.Krb5LoginModule required keyTab="hush";', "Krb5LoginModule"),
        ("sasl.jaas.config", 'a.PlainLoginModule required password="hush', "must look like"),
        ("sasl.jaas.config", 'a.PlainLoginModule required password="a" hush="";', "other than"),
        ("auto.offset.reset", "first", "none or earliest or latest"),
        ("max.poll.records", "many", "whole number"),
    ],
)
def test_a_property_that_cannot_be_honoured_is_refused_by_name(key, value, advice):
    with pytest.raises(HeadraceError, match=f"'{key}'.*{advice}") as error:
        source_builder("127.0.0.1:1", "topic").set_property(key, value).build()
    assert "hush" not in str(error.value)


def test_a_builder_says_what_it_lacks():
    committed = KafkaOffsetsInitializer.committed_offsets()
    without_address = KafkaSource.builder().set_value_only_deserializer(SimpleStringSchema())
    for builder, message in [
        (KafkaSource.builder(), "set_topics"),
        (KafkaSource.builder().set_topics("a"), "set_value_only_deserializer"),
        (without_address.set_topics("a"), "bootstrap"),
        (source_builder("127.0.0.1:1", "a").set_starting_offsets(committed), "set_group_id"),
        (KafkaSink.builder(), "set_record_serializer"),
    ]:
        with pytest.raises(InvalidJobError, match=message):
            builder.build()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://a:b%40c@h:1/d", {"user": "a", "password": "b@c", "port": "1"}),
        ("host=h dbname=d connect_timeout=3", {"host": "h", "connect_timeout": "3"}),
        ("jdbc:postgresql:d", {"host": "localhost", "dbname": "d"}),
        (
            "jdbc:postgresql://h:1,i:2/d?ssl=true&password=a@b%26&targetServerType=primary",
            {"host": "h,i", "sslmode": "verify-full", "password": "a@b&"},
        ),
        ("jdbc:postgresql://h/d?sslmode=require&ssl=true", {"sslmode": "require"}),
    ],
)
def test_urls_are_read(url, expected):
    assert expected.items() <= PostgresSink(url, "t")._destination.parameters.items()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://a:b@hush@h/d", "Percent-encode"),
        ("postgresql://a:hush/b@h/d", "Percent-encode"),
        ("postgresql://a:hush%zz@h/d", "must look like"),
        ("postgresql+psycopg://a:hush@h/d", "must look like"),
        ("postgresql://a:hush@h/d?colour=red", '"colour"'),
        ("jdbc:postgresql://h/d?password=hush&socketFactory=a.B", "'socketFactory'"),
        ("jdbc:oracle://h/d?password=hush", "not jdbc:oracle:"),
        ("jdbc:db2;password=hush", "not jdbc:db2:"),
        ("jdbc:postgresql://h/d?user=a&password=x&hush", "Percent-encode"),
        ("jdbc:postgresql://h/d?password=x&hush=1", "Percent-encode"),
        ("jdbc:postgresql://h/d?user=a;password=hush", "the user .* seems to hold a password"),
        ("jdbc:postgresql://h/d;user=a;Password=hush", "the dbname .* seems to hold a password"),
        ("jdbc:postgresql://h/d&password=hush", "the dbname .* seems to hold a password"),
        ("jdbc:postgresql://a:hush?hush=@h/d", "Percent-encode"),
        ("jdbc:postgresql://a:hush?user=@h/d", "port .* is not a number"),
        ("postgresql://h/d?password=x&hush=1", "must look like"),
        ("postgresql://a:hush/d", "port .* is not a number"),
        ("host=h;password=hush", "the host .* seems to hold a password"),
        ("dbname=postgresql://a:hush@h/d", "the dbname .* seems to hold a password"),
    ],
)
def test_a_url_that_cannot_be_used_is_not_repeated(url, message):
    with pytest.raises(HeadraceError, match=message) as error:
        PostgresSink(url, "t")
    assert "hush" not in str(error.value)


def test_only_real_placeholders_are_counted():
    options = JdbcConnectionOptions.JdbcConnectionOptionsBuilder().with_url("jdbc:postgresql:d")
    sql = r"""SELECT '?''?', E'\'?', "?", $$?$$, $a$ $$ ? $a$, j ?? 'k', /* ? */ a$b, ?, ? -- ?"""
    pair, one = Types.ROW([Types.INT(), Types.INT()]), Types.ROW([Types.INT()])
    JdbcSink.sink(sql, pair, options.build())
    numbered, _ = number_placeholders(sql)
    assert numbered == sql.replace("??", "?").replace("?, ? --", " $1 ,  $2  --")
    with pytest.raises(InvalidJobError, match="has 2 '\\?' placeholders"):
        JdbcSink.sink(sql, one, options.build())


@pytest.mark.parametrize(
    ("sql", "targets", "key"),
    [
        ("INSERT INTO t VALUES (?, now(), ?), (? + 1, ?)", {0: 0, 1: 2, 3: 1}, []),
        (
            'insert into t as x (A, "B""") values (?, ?) on conflict (a) '
            "do update set c = ?, d = ?*2",
            {0: "a", 1: 'B"', 2: "c"},
            ["a"],
        ),
        ("UPDATE ONLY t SET a = ?, b = f(1, c = ?), c = ? WHERE d = ?", {0: "a", 2: "c"}, []),
        ("WITH w AS (INSERT INTO t (a) /* ? */ VALUES (?) RETURNING a) SELECT ?", {0: "a"}, []),
        ("INSERT INTO t (a) SELECT x FROM (VALUES (?)) v (x)", {}, []),
        (
            "MERGE INTO t USING (VALUES (?)) v (k) ON t.k = v.k WHEN MATCHED THEN UPDATE SET a = ? "
            "WHEN NOT MATCHED THEN INSERT (k, a) VALUES (v.k, ?)",
            {1: "a", 2: "a"},
            [],
        ),
    ],
)
def test_a_placeholder_that_is_a_columns_whole_value_is_found(sql, targets, key):
    outline = outline_of(sql)
    assert outline.targets == {place: ("t", column) for place, column in targets.items()}
    assert outline.conflict_key == key


def test_the_modules_import_without_their_extras_and_then_name_them():
    code = """if True:
        import sys
        sys.modules["confluent_kafka"] = sys.modules["psycopg"] = None
        from headrace.common import SimpleStringSchema
        from headrace.datastream.connectors import jdbc, kafka, postgres
        producer = kafka.FlinkKafkaProducer("t", SimpleStringSchema(), {"bootstrap.servers": "h"})
        for use in producer.check, lambda: postgres.PostgresSink("", "t"):
            try:
                use()
            except ValueError as error:
                print(str(error).split("run: ")[1])
    """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == 'pip install ".[kafka]"\npip install ".[postgres]"\n'

import json
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import cloudpickle
import fastavro
import pytest

from headrace.common import Row
from headrace.datastream.formats.avro import (
    AvroRowDeserializationSchema,
    AvroRowSerializationSchema,
    ConfluentRegistryAvroDeserializationSchema,
    ConfluentRegistryAvroSerializationSchema,
)
from headrace.errors import BadRecordError, UnsupportedError


def record(title="Gauge", /, **fields):
    fields = [
        f if "name" in f and "default" in f else {"name": n, "type": f} for n, f in fields.items()
    ]
    return {"type": "record", "name": title, "fields": fields}


GAUGE = json.dumps(record(id="int", site="string"))


def both(schema):
    ends = AvroRowSerializationSchema(None, schema), AvroRowDeserializationSchema(None, schema)
    return cloudpickle.loads(cloudpickle.dumps(ends))


def test_types_map_to_rows_and_back():
    schema = record(
        at={"type": "long", "logicalType": "timestamp-millis"},
        local=["null", {"type": "long", "logicalType": "local-timestamp-micros"}],
        day={"type": "int", "logicalType": "date"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        home=["null", record("Place", x="double")],
        stops={"type": "array", "items": "Place"},
        tags={"type": "map", "values": ["null", "Place"]},
        kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
        either=["int", "string"],
    )
    moment = datetime(2024, 1, 31, 1, 2, 3, 4000)
    row = Row(
        at=moment,
        local=moment.replace(microsecond=7),
        day=date(2024, 1, 31),
        price=Decimal("1.50"),
        home=None,
        stops=[Row(x=1.0)],
        tags={"a": Row(x=2.0), "b": None},
        kind="B",
        either="x",
    )
    writer, reader = both(json.dumps(schema))
    message = writer.serialize(row)
    assert reader.deserialize(message) == row
    assert fastavro.schemaless_reader(BytesIO(message), schema)["at"] == moment.replace(tzinfo=UTC)


def test_bad_messages_and_misfits():
    writer, reader = both(GAUGE)
    assert writer._encode_batch([Row(f0=1, f1="hi"), (2, "")]) == [b"\2\4hi", b"\4\0"]
    records, _, bad = reader._decode_batch([b"\2\4h", b"\2\4hi+", b"\0\0\0\0\1\2\4hi", b"\2\2\xe9"])
    assert records == [Row(id=1, site="hi")]
    assert [index for index, _ in bad] == [0, 2, 3]
    assert "ends too soon" in bad[0][1].reason and "ConfluentRegistry" in bad[1][1].reason
    for misfit, reason in (((2**31, "a"), "field 'id'"), ((1, None), "Gauge.site")):
        with pytest.raises(BadRecordError, match=reason):
            writer.serialize(misfit)


def test_schemas_that_cannot_be_used():
    with pytest.raises(UnsupportedError, match="Java class"):
        AvroRowDeserializationSchema("org.example.Gauge")
    with pytest.raises(UnsupportedError, match="contains itself"):
        both(json.dumps(record(next=["null", "Gauge"])))
    with pytest.raises(ValueError, match=r"not valid.*Nothing"):
        both(json.dumps(record(a="Nothing")))


class Registry(BaseHTTPRequestHandler):
    """The calls of Confluent's REST API that the schemas make."""

    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] != "Basic bWU6c2VjcmV0":
            return self.answer(401, {"error_code": 401, "message": "Unauthorized"})
        if self.command == "POST":
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.pages["/schemas/ids/258"] = body
            return self.answer(200, {"id": 258})
        if self.path in self.server.pages:
            return self.answer(200, self.server.pages[self.path])
        self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    do_POST = do_GET

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.asked, server.pages = [], {}
        server.url = f"http://me:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_registry_framing_with_a_newer_reader(registry):
    writer = ConfluentRegistryAvroSerializationSchema("a/b-value", GAUGE, registry.url)
    messages = [writer.serialize((1, "hi")), writer.serialize((2, ""))]
    assert messages[0] == b"\0\0\0\1\2\2\4hi"
    newer = record(unit={"name": "unit", "type": "string", "default": "m"}, id="long")
    reader = ConfluentRegistryAvroDeserializationSchema(json.dumps(newer), registry.url)
    records, kept, bad = reader._decode_batch([*messages, b"{}", b"\0\0\0\0\7\2"])
    assert (records, kept) == ([Row(unit="m", id=1), Row(unit="m", id=2)], [0, 1])
    assert (
        "does not start with a zero" in bad[0][1].reason
        and "no schema number 7" in bad[1][1].reason
    )
    assert registry.asked == [
        "/subjects/a%2Fb-value/versions",
        "/schemas/ids/258",
        "/schemas/ids/7",
    ]


def test_registry_schemas_may_refer_to_others(registry):
    place = record("Place", x="int")
    registry.pages["/subjects/place/versions/3"] = {"schema": json.dumps(place)}
    registry.pages["/schemas/ids/1"] = {
        "schema": json.dumps(record(home="Place")),
        "references": [{"name": "Place", "subject": "place", "version": 3}],
    }
    reader = ConfluentRegistryAvroDeserializationSchema(
        json.dumps(record(home=place)), registry.url
    )
    assert reader.deserialize(b"\0\0\0\0\1\4") == Row(home=Row(x=2))


def test_a_failing_registry_is_no_bad_record_and_shows_no_secret(registry):
    reader = ConfluentRegistryAvroDeserializationSchema(
        GAUGE, registry.url, {"basic.auth.user.info": "me:wrong"}
    )
    with pytest.raises(OSError, match="status 401: 'Unauthorized'") as refused:
        reader._decode_batch([b"\0\0\0\0\1"])
    assert "secret" not in str(refused.value) and "wrong" not in str(refused.value)
    with pytest.raises(UnsupportedError, match=r"ssl\.keystore\.location"):
        ConfluentRegistryAvroDeserializationSchema(
            GAUGE, registry.url, {"ssl.keystore.location": ""}
        )

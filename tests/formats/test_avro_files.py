import io
import json
import zlib

import fastavro
import pyarrow as pa
import pytest

from headrace.datastream.formats.avro import AvroBulkWriters, AvroFileFormat, AvroSchema
from headrace.errors import BadRecordError


def schema_with(note_type):
    fields = [{"name": "id", "type": "int"}, {"name": "note", "type": note_type}]
    return {"type": "record", "name": "Gauge", "fields": fields}


SCHEMA = AvroSchema.parse_string(json.dumps(schema_with("string")))
RECORDS = [{"id": n, "note": "é" * (n % 9)} for n in range(500)]


@pytest.fixture(autouse=True)
def snappy(monkeypatch):
    """fastavro needs a further library to write it."""

    def write_block(encoder, data, level):
        packed = pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4)
        fastavro.schemaless_writer(encoder, "bytes", packed)

    monkeypatch.setitem(fastavro._write.BLOCK_WRITERS, "snappy", write_block)


def stored(records, codec="null", note_type="string"):
    file = io.BytesIO()
    fastavro.writer(file, schema_with(note_type), records, codec, sync_interval=1000)
    return file.getvalue()


def blocks(data, position=None, **limits):
    return list(AvroFileFormat(SCHEMA, **limits).read(io.BytesIO(data), "in.avro", position))


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_every_position_resumes_and_a_large_block_is_refused(codec):
    data, done = stored(RECORDS, codec), 0
    for records, position, _ in blocks(data):
        done += len(records)
        assert [record for rest, *_ in blocks(data, position) for record in rest] == RECORDS[done:]
    assert done == len(RECORDS) > len(records)
    with pytest.raises(BadRecordError, match=r"in.avro, row 1: .* limit of 9,000 bytes"):
        blocks(stored([{"id": 1, "note": "x" * 10_000}], codec), max_record_size=9000)


def test_a_record_that_does_not_resolve_is_a_bad_record():
    records = [{"id": 1, "note": "a"}, {"id": 2, "note": None}, {"id": 3, "note": "c"}]
    [(good, _, [bad])] = blocks(stored(records, note_type=["null", "string"]))
    assert (good, bad.row, bad.value) == (records[::2], 2, records[1])


@pytest.mark.parametrize("end", [2, 30, -5])
def test_a_file_that_is_cut_short_is_named(end):
    with pytest.raises(BadRecordError, match=r"in\.avro cannot be read as Avro"):
        blocks(stored(RECORDS)[:end])


def test_written_files_are_read_by_fastavro():
    file = io.BytesIO()
    writer = AvroBulkWriters.for_generic_record(SCHEMA)._create(file, None)
    writer.write(RECORDS)
    writer.finish()
    assert list(fastavro.reader(io.BytesIO(file.getvalue()))) == RECORDS
    with pytest.raises(BadRecordError, match=r"Gauge\.note"):
        writer.write([{"id": 1}])

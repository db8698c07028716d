"""The Iceberg sink, with a SQLite catalog and a local folder."""

import os
import traceback
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from headrace.common import Row, RowKind
from headrace.datastream.connectors.iceberg import IcebergSink
from headrace.errors import HeadraceError
from headrace.table import DataTypes as T
from support.jobs import new_env
from support.killed_sinks import run_through_kills
from support.native_output import run_sink
from support.processes import shell  # noqa: F401

pytestmark = pytest.mark.thorough

NUMBERS = T.ROW([T.FIELD("n", T.BIGINT()), T.FIELD("rest", T.INT())])


@pytest.fixture
def catalog(tmp_path):
    return {"name": "lake", "uri": f"sqlite:///{tmp_path}/lake.db", "warehouse": tmp_path.as_uri()}


def load(catalog):
    from pyiceberg.catalog import load_catalog

    return load_catalog(**catalog).load_table("shop.numbers")


def rows_in(catalog):
    return sorted(tuple(row.values()) for row in load(catalog).scan().to_arrow().to_pylist())


def write(records, sink, settings=None, parallelism=1):
    env = new_env(settings, parallelism)
    env.from_collection(records).map(lambda record: record).sink_to(sink)
    env.execute()


def test_every_local_file_is_synced(catalog, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))

    write([(1, 1), (2, 0)], IcebergSink(catalog, "shop.numbers", NUMBERS))

    files = [*(tmp_path / "shop").rglob("*")]
    assert {each.suffix for each in files} == {"", ".parquet", ".avro", ".json"}
    assert [each for each in files if each.stat().st_ino not in synced] == []
    assert rows_in(catalog) == [(1, 1), (2, 0)]


@pytest.fixture
def prepared(catalog):
    """A committable with two rows, for a table that has one already."""
    import pyarrow as pa

    from headrace.datastream.connectors._iceberg.committing import write_files

    write([(0, 0)], IcebergSink(catalog, "shop.numbers", NUMBERS))
    table = load(catalog)
    rows = pa.table({"n": [1, 2], "rest": pa.array([1, 2], "int32")})
    uuid = str(table.metadata.table_uuid)
    return {"table": uuid, "run": "r", "checkpoint": 3, "files": write_files(table, rows)}


def commit(table, prepared):
    from headrace.datastream.connectors._iceberg import committing

    committing.commit(table, prepared)


def test_a_new_table_is_partitioned_and_gets_one_snapshot_from_all_subtasks(catalog):
    fields = {"at": T.TIMESTAMP_LTZ(3), "price": T.DECIMAL(9, 2), "tags": T.ARRAY(T.STRING())}
    row_type = T.ROW([T.FIELD(name, kind) for name, kind in fields.items()])
    records = [(datetime(2024, 1, 1 + n % 2, n, tzinfo=UTC), Decimal(n), ["a"]) for n in range(6)]
    sink = IcebergSink(catalog, "shop.numbers", row_type, partition_by={"at": "day"})
    write(records, sink, parallelism=2)

    table = load(catalog)
    assert rows_in(catalog) == sorted(records)
    assert len(table.snapshots()) == 1
    assert len([*table.scan("at >= '2024-01-02T00:00:00+00:00'").plan_files()]) == 1
    assert "commit.retry.num-retries" not in table.properties


def test_each_float_is_in_one_partition_even_if_it_does_not_equal_itself(catalog):
    row_type = T.ROW([T.FIELD("n", T.INT()), T.FIELD("level", T.DOUBLE())])
    records = [*enumerate([0.0, -0.0, 1.5, None, 0.0])]
    for some in records, [(5, float("nan"))]:
        write(
            some, IcebergSink(catalog, "shop.numbers", row_type, partition_by={"level": "identity"})
        )
        assert len(rows_in(catalog)) == some[-1][0] + 1
    assert repr(rows_in(catalog)) == repr([*records, (5, float("nan"))])
    assert load(catalog).scan("level = 1.5").to_arrow()["n"].to_pylist() == [2]


def test_a_new_table_takes_times_of_any_precision(catalog):
    kinds = T.TIME(), T.TIMESTAMP(0), T.TIMESTAMP_LTZ(9), T.ARRAY(T.TIME(3))
    row_type = T.ROW([T.FIELD(f"c{n}", kind) for n, kind in enumerate(kinds)])
    record = time(1, 2), datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), [time(3)]
    write([record], IcebergSink(catalog, "shop.numbers", row_type))
    assert rows_in(catalog) == [record]


@pytest.mark.parametrize("uri", ["mysql://me:hush@127.0.0.1/lake", "postgresql://me:hush"])
def test_a_catalog_that_cannot_be_opened_shows_no_password(uri):
    with pytest.raises(HeadraceError, match="catalog") as raised:
        write([], IcebergSink({"name": "lake", "uri": uri}, "shop.numbers", NUMBERS))
    assert "hush" not in "".join(traceback.format_exception(raised.value))


def test_the_columns_that_partition_a_table_must_be_written(catalog):
    with pytest.raises(HeadraceError, match="partitioned by the column 'day'"):
        write([], IcebergSink(catalog, "shop.numbers", NUMBERS, partition_by={"day": "identity"}))


@pytest.mark.parametrize("tier", ["off", "always"])
def test_records_fill_an_existing_table_by_name(catalog, tier):
    write([(0, 0)], IcebergSink(catalog, "shop.numbers", NUMBERS, partition_by={"n": "bucket[4]"}))
    records = [Row(rest=None, n=n) for n in range(1, 3000)]
    write(records, IcebergSink(catalog, "shop.numbers"), {"execution.native-tier": tier})
    assert rows_in(catalog) == [(0, 0), *((n, None) for n in range(1, 3000))]


def test_a_repeated_commit_adds_nothing_even_once_its_snapshot_has_expired(catalog, prepared):
    commit(table := load(catalog), prepared)
    ours = table.current_snapshot()
    assert ours.summary["headrace.checkpoint.r"] == "3"
    write([(9, 9)], IcebergSink(catalog, "shop.numbers"))
    load(catalog).maintenance.expire_snapshots().by_id(ours.snapshot_id).commit()
    commit(table, prepared)
    assert rows_in(catalog) == [(0, 0), (1, 1), (2, 2), (9, 9)]


def test_a_stale_writer_that_races_the_new_one_adds_nothing(catalog, prepared, monkeypatch):
    stale = load(catalog)
    send = stale.catalog.commit_table

    def after_the_rival(*arguments):
        commit(load(catalog), prepared)
        return send(*arguments)

    monkeypatch.setattr(stale.catalog, "commit_table", after_the_rival)
    commit(stale, prepared)
    assert rows_in(catalog) == [(0, 0), (1, 1), (2, 2)]


def test_files_are_written_anew_if_the_partitioning_has_changed(catalog, prepared):
    load(catalog).update_spec().add_identity("rest").commit()
    commit(load(catalog), prepared)
    assert load(catalog).scan("rest = 2").to_arrow()["n"].to_pylist() == [2]


def test_a_file_that_is_gone_is_not_committed(catalog, prepared):
    Path(prepared["files"][0]["file_path"].removeprefix("file://")).unlink()
    with pytest.raises(HeadraceError, match="which holds unpublished output, is gone"):
        commit(load(catalog), prepared)


@pytest.mark.parametrize(
    ("record", "row_type", "message"),
    [
        ((1.5, 1), NUMBERS, "1.5"),
        (Row.of_kind(RowKind.DELETE, 1, 1), NUMBERS, "only appends"),
        ((1, 1), None, "has no table 'shop.numbers'"),
    ],
)
def test_what_does_not_fit_is_an_error(catalog, record, row_type, message):
    with pytest.raises(HeadraceError, match=message):
        write([record], IcebergSink(catalog, "shop.numbers", row_type))


@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.exhaustive)])
def test_each_row_is_there_once_after_kills(shell, catalog, kills):  # noqa: F811
    write([], IcebergSink(catalog, "shop.numbers", NUMBERS, partition_by={"rest": "truncate[4]"}))

    def count_rows():
        snapshot = load(catalog).current_snapshot()
        return int(snapshot.summary["total-records"]) if snapshot else 0

    imports = "from headrace.datastream.connectors.iceberg import IcebergSink"
    sink = f"IcebergSink({catalog!r}, 'shop.numbers')"
    assert run_through_kills(shell, imports, sink, kills, count_rows) == rows_in(catalog)


def test_compiled_code_appends_no_change(catalog):
    """The samples have both kinds of Row, so both are compiled."""
    changes = [
        Row.of_kind(RowKind.DELETE if n in (5, 99) else RowKind.INSERT, n, 1) for n in range(100)
    ]
    sink = IcebergSink(catalog, "shop.numbers", NUMBERS)

    def finish(stream):
        stream.filter(lambda row: row[0] != 5).sink_to(sink)

    error, native = run_sink("always", changes, finish)
    assert "only appends" in error
    assert native == 39

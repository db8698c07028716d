import csv
import json
import random
from datetime import date

import pytest

from headrace.common import Row
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.errors import JobExecutionError
from headrace.table import DataTypes
from support.interrupted import Copying, file_source, read
from support.jobs import collect, new_env


def rows(env, schema, path):
    reader = CsvReaderFormat.for_schema(schema.set_use_header().build())
    return read(env, file_source(path, stream_format=reader).build())


def gauges():
    schema = CsvSchema.builder().add_string_column("site")
    schema.add_number_column("flow", DataTypes.DOUBLE())
    return schema.add_number_column("day", DataTypes.DATE())


@pytest.mark.parametrize("parallelism", [1, 4])
def test_rows_equal_those_of_pythons_reader_across_a_restore(tmp_path, parallelism):
    folder, generator, expected = tmp_path / "input", random.Random(1), []
    folder.mkdir()
    pieces = ["a", "é🌊", ",", ";", '"', '""', "\n", "\r\n", "\r", " ", '",\r\n"']
    for name in "abcde":
        with open(folder / name, "w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text"])
            for number in range(1000):
                text = "".join(generator.choices(pieces, k=generator.randrange(12)))
                writer.writerow([f"{name}{number}", text])
        with open(folder / name, encoding="utf-8-sig", newline="") as file:
            expected += list(csv.reader(file))[1:]
    schema = CsvSchema.builder().add_string_column("id").add_string_column("text")
    job = Copying(tmp_path, lambda env: rows(env, schema, folder).map(lambda r: json.dumps([*r])))

    assert 0 < len(job.fail(parallelism)) < len(expected)
    assert sorted(map(json.loads, job.finish(parallelism))) == sorted(expected)


def test_each_file_of_a_folder_is_read_in_its_own_form(tmp_path):
    (tmp_path / "a.csv").write_text("site,flow,day\nweir,1234.5,2024-01-31\n")
    (tmp_path / "b.csv").write_text("Gauges\n\nDay;Site;Flow\n31.01.2024;weir;1.234,5\n;;\n")
    (tmp_path / "c.csv").write_text("site,flow,day\n")
    row = Row(site="weir", flow=1234.5, day=date(2024, 1, 31))
    assert collect(rows(new_env(), gauges(), tmp_path)) == [row, row]


def test_a_bad_cell_after_a_restore_still_names_its_line(tmp_path):
    path = tmp_path / "gauges.csv"
    path.write_text("site,flow,day\n" + '"the\nweir",1,2024-01-31\n' * 1500 + "weir,n/a,\n")
    job = Copying(tmp_path, lambda env: rows(env, gauges(), path))
    job.fail()
    with pytest.raises(JobExecutionError, match=r"gauges.csv, line 3002: column 'flow' .*'n/a'"):
        job.finish()


@pytest.mark.parametrize(
    ("sites", "warns"),
    [
        (["weir", "Total"], True),
        (["weir", " GRAND TOTAL:"], True),
        (["Total", "weir"], False),
        (["weir", "Total Oil"], False),
    ],
)
def test_a_last_row_of_totals_is_read_with_a_warning(tmp_path, diagnostics, sites, warns):
    (tmp_path / "a.csv").write_text("site,flow,day\n" + "".join(f"{s},1,\n" for s in sites) + "\n")
    assert [row.site for row in collect(rows(new_env(), gauges(), tmp_path))] == sites
    assert ("a.csv ends with what looks like a row of totals" in diagnostics.text) == warns


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("Gauges,,\nweir,1,\n", True),
        ("Gauges,,\nExported today,,\nweir,1,\n", True),
        ("weir,,\nlock,1,\nford,,\n", False),
        ("weir,,\n", False),
    ],
)
def test_a_padded_title_with_no_header_is_read_with_a_warning(tmp_path, diagnostics, text, warns):
    (tmp_path / "a.csv").write_text(text)
    source = file_source(tmp_path, stream_format=CsvReaderFormat.for_schema(gauges().build()))
    assert len(collect(read(new_env(), source.build()))) == text.count("\n")
    assert ("a.csv starts with what looks like a title" in diagnostics.text) == warns

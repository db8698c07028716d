"""Files feed the native tier, and the job gives what it gives in the interpreter."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat
from headrace.table import DataTypes as T
from support.native_input import packed_input
from support.tiers import wholly_native

COUNT = 5000
GAUGE = T.ROW(
    [T.FIELD("site", T.STRING()), T.FIELD("level", T.BIGINT()), T.FIELD("flow", T.DOUBLE())]
)


@pytest.mark.parametrize("level_type", [pa.int64(), pa.int16()], ids=str)
def test_parquet_columns_become_no_objects(tmp_path, level_type):
    columns = {
        "flow": [None if n % 11 == 0 else n / 4 for n in range(COUNT)],
        "site": pa.array([f"écluse-{n % 7}" for n in range(COUNT)]).dictionary_encode(),
        "level": pa.array(range(COUNT), level_type),
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet", row_group_size=1200)

    def totals(env):
        reader = ParquetColumnarRowInputFormat(GAUGE, batch_size=500)
        source = FileSource.for_bulk_file_format(reader, str(tmp_path)).build()
        rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "gauges")
        pairs = rows.map(lambda row: (row.site, row.level + (row.flow or 0.0)))
        return pairs.key_by(lambda pair: pair[0]).sum(1)

    with packed_input() as sizes:
        run = wholly_native(totals)
    assert len(run.records) == COUNT
    assert sum(sizes) >= COUNT - 1000 and run.side_exits == []

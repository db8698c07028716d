import random
from datetime import datetime, time

import pytest

from headrace._engine.core.conversion import converter, to_float32
from headrace._engine.core.rendering import java_format, print_format
from headrace.common.time import Instant
from headrace.common.typeinfo import Types
from headrace.common.types import Row, RowKind

MIXED = [Types.INT(), Types.STRING(), Types.BOOLEAN(), Types.DOUBLE()]


@pytest.mark.parametrize(
    ("info", "value", "text"),
    [
        (Types.PICKLED_BYTE_ARRAY(), (1, "a"), "(1, 'a')"),
        (Types.TUPLE(MIXED), (1, None, True, 1.5), "(1,null,true,1.5)"),
        (Types.DOUBLE(), 1e7, "1.0E7"),
        (Types.DOUBLE(), 9999999.0, "9999999.0"),
        (Types.DOUBLE(), -1.25e-4, "-1.25E-4"),
        (Types.DOUBLE(), 0.001, "0.001"),
        (Types.DOUBLE(), -0.0, "-0.0"),
        (Types.DOUBLE(), float("-inf"), "-Infinity"),
        (Types.FLOAT(), float("nan"), "NaN"),
        (Types.FLOAT(), 1 / 3, "0.33333334"),
        (Types.FLOAT(), 3.4028235e38, "3.4028235E38"),
        (Types.MAP(Types.STRING(), Types.INT()), {"a": 1, "b": 2}, "{a=1, b=2}"),
        (Types.LIST(Types.ROW([Types.INT(), Types.STRING()])), [(1, "a")], "[+I[1, a]]"),
        (Types.PRIMITIVE_ARRAY(Types.BYTE()), b"a\xff", "[97, -1]"),
        (Types.SQL_TIME(), time(1, 2, 3, 500000), "01:02:03"),
        (Types.SQL_TIMESTAMP(), datetime(2024, 2, 29, 1, 2, 3), "2024-02-29 01:02:03.0"),
        (Types.SQL_TIMESTAMP(), datetime(2024, 2, 29, 1, 2, 3, 250000), "2024-02-29 01:02:03.25"),
        (Types.INSTANT(), Instant.of_epoch_milli(1005), "1970-01-01T00:00:01.005Z"),
        (Types.INSTANT(), Instant(-1, 0), "1969-12-31T23:59:59Z"),
    ],
)
def test_printing_and_writing_agree_on_all_but_rows(info, value, text):
    if convert := converter(info):
        value = convert(value)
    assert print_format(info)(value) == java_format(info)(value) == text


def test_rows_print_as_python_and_write_as_java():
    info, row = Types.ROW(MIXED), Row.of_kind(RowKind.DELETE, None, "a", True, 1e7)
    assert print_format(info)(row) == "-D[None,a,True,10000000.0]"
    assert java_format(info)(row) == "-D[null, a, true, 1.0E7]"


def test_floats_read_back_exactly():
    rng = random.Random(1)
    for _ in range(500):
        number = rng.uniform(-1, 1) * 10 ** rng.randint(-40, 38)
        assert float(java_format(Types.DOUBLE())(number)) == number
        single = to_float32(number)
        assert to_float32(float(java_format(Types.FLOAT())(single))) == single

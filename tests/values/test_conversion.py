from collections import namedtuple
from copy import deepcopy
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import pytest

from headrace._engine.core.conversion import converter, exact_class
from headrace.common.typeinfo import Types
from headrace.common.types import Row, RowKind
from headrace.errors import BadRecordError

PAIR = Types.TUPLE([Types.STRING(), Types.DOUBLE()])
GAUGE = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
WEIR = Row(site="weir", level=3)
Colour = Enum("Colour", {"RED": "red"}, type=str)


@pytest.mark.parametrize(
    ("info", "value", "expected"),
    [
        (Types.DOUBLE(), 1, 1.0),
        (Types.DOUBLE(), Decimal("1.5"), 1.5),
        (Types.FLOAT(), 0.1, 0.10000000149011612),
        (Types.INT(), True, 1),
        (Types.INT(), 2.0, 2),
        (Types.BYTE(), -128, -128),
        (Types.BIG_INT(), 2**80, 2**80),
        (Types.BOOLEAN(), 1, True),
        (Types.STRING(), Colour.RED, "red"),
        (Types.BIG_DEC(), 0.1, Decimal("0.1")),
        (Types.SQL_DATE(), datetime(2024, 1, 2), date(2024, 1, 2)),
        (Types.SQL_TIME(), time(1, 2, 3, 456789), time(1, 2, 3, 456000)),
        (Types.SQL_TIMESTAMP(), datetime(2024, 1, 2, tzinfo=UTC), datetime(2024, 1, 2)),
        (Types.SQL_TIMESTAMP(), datetime.fromisoformat("2024-01-02T02+02"), datetime(2024, 1, 2)),
        (Types.PRIMITIVE_ARRAY(Types.BYTE()), bytearray(b"a"), b"a"),
        (Types.LIST(Types.DOUBLE()), (1, None), [1.0, None]),
        (Types.MAP(Types.DOUBLE(), GAUGE), {1: ("weir", 3)}, {1.0: WEIR}),
        (Types.TUPLE([]), [], ()),
        (Types.TUPLE([Types.PICKLED_BYTE_ARRAY()]), [{1}], ({1},)),
        (PAIR, ["a", 1], ("a", 1.0)),
        (PAIR, Row("a", None), ("a", None)),
        (PAIR, namedtuple("Pair", "x y")("a", 1.0), ("a", 1.0)),
        (GAUGE, ("weir", 3), WEIR),
        (GAUGE, Row("weir", 3), WEIR),
        (GAUGE, Row(site="weir", level=3.0), WEIR),
        (GAUGE, Row(level=3, spare=0, site="weir"), WEIR),
        (GAUGE, SimpleNamespace(level=3, site="weir"), WEIR),
        (GAUGE, {"level": 3}, Row(site=None, level=3)),
        (Types.ROW([Types.STRING(), Types.INT()]), WEIR, Row(f0="weir", f1=3)),
    ],
)
def test_values_convert_and_inputs_stay_as_they_were(info, value, expected):
    before = repr(deepcopy(value))
    assert repr(converter(info)(value)) == repr(expected)
    assert repr(value) == before
    assert converter(info)(None) is None


def test_a_fitting_record_is_not_rebuilt():
    pair = ("a", 1.0)
    assert converter(PAIR)(pair) is pair
    assert converter(GAUGE)(WEIR) is WEIR


@pytest.mark.parametrize("row", [Row("weir", 3), Row(level=3, site="weir")])
def test_the_row_kind_survives(row):
    row.set_row_kind(RowKind.DELETE)
    assert converter(GAUGE)(row).get_row_kind() is RowKind.DELETE


@pytest.mark.parametrize(
    ("info", "value", "message"),
    [
        (Types.STRING(), 5, "the record is declared as String, but is int 5"),
        (Types.INT(), 2**31, "2147483648: it is outside the range"),
        (Types.LONG(), 2.5, "not a whole number"),
        (Types.LONG(), float("nan"), "float nan"),
        (Types.DOUBLE(), "1.5", "str '1.5'"),
        (Types.FLOAT(), 1e300, "declared as Float"),
        (Types.BOOLEAN(), 2, "int 2"),
        (Types.CHAR(), "ab", "one character"),
        (Types.BIG_DEC(), "many", "str 'many'"),
        (Types.SQL_DATE(), datetime(2024, 1, 2, 3), "time of day"),
        (Types.LIST(Types.STRING()), "ab", "str 'ab'"),
        (PAIR, ("a", 1.0, 2), "length is 3, not 2"),
        (PAIR, ("a", "b"), "field '[1]' is declared as Double"),
        (GAUGE, Row(site="weir"), "no field 'level'"),
        (GAUGE, {"site": "weir", "levle": 3}, "no field 'level'"),
        (Types.ROW_NAMED(["all"], [Types.LIST(GAUGE)]), ([("a", "b")],), "field 'all[*].level'"),
    ],
)
def test_misfits_are_named(info, value, message):
    with pytest.raises(BadRecordError) as caught:
        converter(info)(value)
    assert message in str(caught.value)


def test_untyped_values_need_no_converter():
    assert converter(None) is converter(Types.PICKLED_BYTE_ARRAY()) is None


def test_exact_classes():
    infos = [Types.STRING(), Types.DOUBLE(), Types.BOOLEAN(), Types.FLOAT(), Types.INT(), PAIR]
    assert list(map(exact_class, infos)) == [str, float, bool, None, None, None]

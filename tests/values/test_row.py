import copy
import pickle

import pytest

from headrace.common.types import Row, RowKind


def test_fields_read_and_write_by_position_and_name():
    row = Row(site="weir", level=3)
    row["level"] = 4
    row[0] = "lock"
    assert (row.site, row["level"], row[-1], row[:1], len(row)) == ("lock", 4, 4, ["lock"], 2)
    assert row.get_fields_by_names(["level", "site"]) == [4, "lock"]


def test_unknown_fields_are_named():
    row = Row(site="weir")
    with pytest.raises(AttributeError, match=r"'sight'.*\['site'\]"):
        _ = row.sight
    with pytest.raises(ValueError, match="'sight'"):
        _ = row["sight"]
    with pytest.raises(AttributeError):
        row.site = "lock"
    with pytest.raises(ValueError, match="not both"):
        Row(1, site="weir")


def test_equality_ignores_order_but_not_names_or_kind():
    assert len({Row(a=1, b=2), Row(b=2, a=1)}) == 1
    assert Row(a=1, b=2) != Row(a=2, b=1)
    assert Row(a=1) != Row(1) != (1,)
    assert Row.of_kind(RowKind.DELETE, 1) != Row(1)


def test_membership_tests_names_if_there_are_any():
    assert ("a" in Row(a="x"), "x" in Row(a="x"), "x" in Row("x")) == (True, False, True)


def test_text_forms():
    assert (repr(Row(b=1, a="x")), str(Row(1, "x"))) == ("Row(b=1, a='x')", "<Row(1, 'x')>")
    assert [str(kind) for kind in RowKind] == ["+I", "-U", "+U", "-D"]


def test_factory_and_nested_dicts():
    assert Row("site", "level")("weir", 4) == Row(site="weir", level=4)
    assert Row(a=[Row(b={1: Row(c=2)})]).as_dict(True) == {"a": [{"b": {1: {"c": 2}}}]}


@pytest.mark.parametrize("row", [Row(), Row(1), Row.of_kind(RowKind.DELETE, a=Row(b=None))])
def test_pickles_name_only_the_public_module(row):
    data = pickle.dumps(row)
    assert pickle.loads(data) == row
    assert b"_engine" not in data


def test_the_pickled_form_stays_readable():
    assert pickle.loads(b"cheadrace.common.types\nmake_row\n((I1\nl(Va\nltR.") == Row(a=1)


def test_a_copy_has_its_own_values():
    row = Row(a=1)
    copy.copy(row)["a"] = 2
    assert row.a == 1

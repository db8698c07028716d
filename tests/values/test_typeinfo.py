import pickle

import pytest

from headrace.common.typeinfo import LocalTimeTypeInfo, Types


def nested():
    return Types.ROW_NAMED(
        ["a", "b"],
        [
            Types.TUPLE([Types.INT(), Types.SQL_DATE()]),
            Types.MAP(Types.STRING(), Types.LIST(Types.INSTANT())),
        ],
    )


def test_repr_is_pyflinks():
    assert repr(nested()) == (
        "RowTypeInfo(a: TupleTypeInfo(Integer, DateTypeInfo), "
        "b: MapTypeInfo<String, ListTypeInfo<Instant>>)"
    )


@pytest.mark.parametrize(
    "info", [nested(), LocalTimeTypeInfo(LocalTimeTypeInfo.TimeType.LOCAL_DATE)]
)
def test_types_hash_and_pickle(info):
    data = pickle.dumps(info)
    assert {pickle.loads(data)} == {info}
    assert b"_engine" not in data


def test_equality():
    assert Types.ROW_NAMED(["a"], [Types.INT()]) == Types.ROW([Types.INT()])
    assert Types.LIST(Types.INT()) != Types.BASIC_ARRAY(Types.INT())
    assert Types.LIST(Types.INT()) != Types.LIST(Types.LONG())


def test_field_names():
    assert nested().get_field_index("b") == 1
    assert Types.ROW([Types.INT(), Types.INT()]).get_field_names() == ["f0", "f1"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Types.LIST(Types.INT), r"Types\.LIST\(\).*write Types\.INT\(\)"),
        (lambda: Types.TUPLE(Types.INT()), r"Types\.TUPLE\(\) needs a list"),
        (lambda: Types.MAP(str, int), r"Types\.MAP\(\) needs a type"),
        (lambda: Types.ROW_NAMED(["a"], []), "1 field names for 0 types"),
        (lambda: Types.ROW_NAMED(["a", "a"], [Types.INT()] * 2), "'a' more than once"),
    ],
)
def test_wrong_arguments_name_the_call(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()

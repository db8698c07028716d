import pytest

from headrace.table.types import DataTypes


def test_types_compare_and_describe_themselves():
    assert DataTypes.INT().not_null() == DataTypes.INT(False) != DataTypes.INT()
    prices = DataTypes.MAP(DataTypes.STRING(), DataTypes.ARRAY(DataTypes.DECIMAL(5, 2, False)))
    row = DataTypes.ROW([DataTypes.FIELD("prices", prices)])
    assert str(row) == "ROW<prices MAP<STRING, ARRAY<DECIMAL(5, 2) NOT NULL>>>"


def test_wrong_arguments_name_the_call():
    with pytest.raises(ValueError, match=r"DataTypes\.DECIMAL\(\)"):
        DataTypes.DECIMAL(2, 3)
    with pytest.raises(TypeError, match=r"DataTypes\.ARRAY\(\)"):
        DataTypes.ARRAY(int)

import pytest

from headrace._engine.operators.inlining import as_expression

LIMIT = 3


class Picker:
    def second(self, row):
        return row[1]

    def own(self, row):
        return self


def guarded(row):
    try:
        return row[9]
    except IndexError:
        return None


def changing(row):
    row[0] += 1
    return row


@pytest.mark.parametrize(
    "function",
    [
        lambda row: row,
        lambda row: row[-1],
        lambda row: (row[0] - row[1]) * row[2],
        lambda row: row[0] - (row[1] - row[2]),
        lambda row: -7 // row[1] % 5,
        lambda row: (row[0] < row[1]) == (row[2] >= 2.5),
        lambda row: (row[0].real, "{} \"'\n", None, (row[1],)),
        lambda row: 1e400,
        Picker().second,
    ],
)
def test_an_inlined_function_gives_what_the_call_gives(function):
    names = {"record": (7, 2, 3)}

    def bind(constant):
        names[f"constant_{len(names)}"] = constant
        return f"constant_{len(names) - 1}"

    source = as_expression(function, ["record"], bind).source
    assert repr(eval(source, names)) == repr(function(names["record"]))


@pytest.mark.parametrize(
    "function",
    [
        lambda row: row[0] > LIMIT,
        lambda row: row.pop(),
        lambda row: row[0] or row[1],
        lambda row, extra=1: row[extra],
        lambda *rows: rows,
        lambda row: (yield row),
        guarded,
        changing,
        Picker().own,
        len,
    ],
)
def test_anything_but_straight_line_code_is_called(function):
    assert as_expression(function, ["record"]) is None

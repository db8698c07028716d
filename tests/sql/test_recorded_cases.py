"""Each program in `cases` gives what Flink 2.3 gave, which the JSON file beside it holds."""

import importlib
import json
import sys
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from headrace._engine.core.settings import COMMAND_LINE
from headrace.common import Row

CASES = sorted((Path(__file__).parent / "cases").glob("*.py"))
COMPILED_IN_CI = {
    *("sql_expr_null_logic", "sql_expr_decimal_arithmetic", "sql_group_nested_retractions"),
    *("sql_tvf_hop", "sql_over_rows_and_lag", "sql_udf_scalar"),
}


def as_json(value):
    if isinstance(value, (list, tuple, Row)):
        return list(map(as_json, value))
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: as_json(item) for key, item in value.items()}
        return {"$map": sorted(map(as_json, value.items()), key=spelled)}
    if isinstance(value, (bytes, Decimal)):
        return {"$bytes": value.hex()} if isinstance(value, bytes) else {"$decimal": str(value)}
    if isinstance(value, (datetime, date, time)):
        return {f"${type(value).__name__}": value.isoformat()}
    return value


def spelled(value):
    """As text, 1, 1.0 and true all differ."""
    return json.dumps(value, sort_keys=True)


def runs():
    """Compiling takes most of the time, so CI compiles only some of the cases."""
    for case in CASES:
        yield pytest.param(case, "off", id=case.stem)
        mark = pytest.mark.thorough if case.stem in COMPILED_IN_CI else pytest.mark.exhaustive
        yield pytest.param(case, "always", id=f"{case.stem}-native", marks=mark)


@pytest.mark.parametrize(("case", "tier"), list(runs()))
def test_a_case_gives_what_flink_gave(case, tier, tmp_path, monkeypatch):
    monkeypatch.setitem(COMMAND_LINE, "execution.native-tier", tier)
    script = tmp_path / case.name
    script.write_text(case.read_text("utf-8").replace("pyflink", "headrace"), "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(case.stem)
    arrange = list if getattr(module, "ORDERED", False) else sorted
    try:
        actual = [spelled(as_json(each)) for each in module.run()]
    finally:
        del sys.modules[case.stem]

    recorded = json.loads(case.with_suffix(".json").read_text("utf-8"))
    assert arrange(actual) == arrange(map(spelled, recorded))

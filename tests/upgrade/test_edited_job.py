"""Format 3 has no declarations, and gets all the checks that its contents allow."""

import pytest

from support.deploys import Deploys, Refused
from upgrade.write_unnamed import CENTS, COUNT, FIXTURE, JOB, RECORDS

MORE = [*RECORDS, {"k": "a", "n": 500, "t": 10}]
RESULTS = ["('balance', 1500)", "('cents', 1500, 'a')", "('count', 3, 'a')", "('mean', 1000, 2)"]
FROM = {"execution.state-recovery.path": FIXTURE}


@pytest.mark.parametrize(
    "edit",
    [
        ("", ""),
        (COUNT + CENTS, CENTS + COUNT),
        (".trigger(EventTimeTrigger())", ""),
        (".sum(1)", ".sum(1).uid('count')"),
        ("total: int = 0", "total: int = 0\n    note: str = ''"),
        (
            COUNT,
            COUNT.replace('"count")', '"new")').replace("map(", "filter(lambda r: 0).map(") + COUNT,
        ),
    ],
    ids=["none", "order", "trigger", "uid", "field", "branch"],
)
def test_a_harmless_edit_resumes(tmp_path, edit):
    assert edit[0] in JOB
    assert Deploys(tmp_path, FROM).run(JOB.replace(*edit, 1), MORE) == RESULTS


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('Descriptor("balance"', 'Descriptor("sum"'), "no longer asks"),
        (("total", "amount"), "Balance.total is gone"),
        (("milliseconds(10)", "milliseconds(5)"), "has the open window"),
        (("return 0, 0", "return 0, 0, 0"), "another layout"),
        (('lambda w: w["k"]', 'lambda w: w["n"]'), "keys are of the type text"),
        ((COUNT, COUNT.replace("[2]", "[0]")), "would now have the key 'count'"),
        (('"count", 1, r["k"]', '"count", 1, r["k"], 0'), "values are of the type"),
    ],
)
@pytest.mark.thorough
def test_a_change_of_meaning_is_refused(tmp_path, edit, message):
    with pytest.raises(Refused, match=message):
        Deploys(tmp_path, FROM).run(JOB.replace(*edit), MORE)

"""Moving or renaming code cannot break a checkpoint without failing one of these tests."""

import pickle

import pytest

from headrace._engine.inspection.stand_ins import Loader
from headrace._engine.state.serializer import Serializer
from support import stored_names


def pickle_naming(path):
    parts = (pickle.UNICODE + part.encode() + b"\n" for part in path.split(":"))
    return pickle.PROTO + b"\x05" + b"".join(parts) + pickle.STACK_GLOBAL + pickle.STOP


def test_no_state_and_no_kind_of_operator_has_lost_its_name():
    gone = stored_names.recorded() - stored_names.present()
    assert sorted(line for line in gone if not line.startswith("path ")) == []


def test_every_name_is_recorded():
    new = stored_names.present() - stored_names.recorded()
    assert sorted(new) == [], f"record these with `{stored_names.HOW_TO_RECORD}`"


@pytest.mark.parametrize("loads", [Serializer().loads, Loader({}, Serializer()).loads])
def test_every_path_that_a_pickle_may_hold_still_leads_to_a_public_definition(loads):
    """If this fails after a move, add the old path to `MOVED` in `core/stored_names.py`."""
    public = {id(each) for each in stored_names.definitions()}
    lines = stored_names.recorded() - {"path headrace:_script_class"}
    paths = [line.removeprefix("path ") for line in lines if line.startswith("path ")]
    assert len(paths) > 300
    assert [path for path in paths if id(loads(pickle_naming(path))) not in public] == []

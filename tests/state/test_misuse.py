"""State that is used where it cannot work stops the job, and says why."""

import pytest

from headrace.common import Types
from headrace.datastream import CheckpointedFunction, MapFunction, ProcessWindowFunction, window
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from headrace.errors import JobExecutionError
from support.backends import on
from support.jobs import collect, new_env
from support.scripted import first_field, timed

VALUE = ValueStateDescriptor("held", Types.INT())
LIST = ListStateDescriptor("held", Types.INT())


class Starting(MapFunction, CheckpointedFunction):
    def __init__(self, action):
        self.action = action

    def initialize_state(self, context):
        self.store = context.get_operator_state_store()

    def snapshot_state(self, context):
        pass

    def open(self, runtime_context):
        self.action(runtime_context, self.store)

    def map(self, value):
        return value


@pytest.mark.parametrize(
    ("keyed", "action", "message"),
    [
        (False, lambda context, _: context.get_state(VALUE), r"call key_by\(\) first"),
        (True, lambda context, _: context.get_state(VALUE).value(), "only while a record"),
        (True, lambda context, _: context.get_state(LIST), "needs a ValueStateDescriptor"),
        (
            True,
            lambda context, _: (context.get_state(VALUE), context.get_list_state(LIST)),
            "'held' was declared with a ValueStateDescriptor",
        ),
        (
            False,
            lambda _, store: (store.get_list_state(LIST), store.get_union_list_state(LIST)),
            "'held' holds split state, so it cannot be used as union state",
        ),
    ],
)
@on("filesystem", "rocksdb", thorough=["memory"])
def test_a_wrong_use_in_open_is_explained(keyed, action, message):
    stream = new_env().from_collection(["a"])
    with pytest.raises(JobExecutionError, match=message):
        collect((stream.key_by(str) if keyed else stream).map(Starting(action)))


class PerWindow(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield context.window_state().get_state(VALUE).value()


@on("filesystem", "rocksdb", thorough=["memory"])
def test_windows_that_merge_have_no_state_of_their_own():
    keyed = timed(new_env(), [("k", 1)]).key_by(first_field)
    with pytest.raises(JobExecutionError, match=r"windows that merge.* use global_state\(\)"):
        collect(keyed.window(window.EventTimeSessionWindows(5)).process(PerWindow()))

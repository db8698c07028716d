"""A typed table that moves to new memory in slices, while its entries keep changing."""

import pytest

from headrace._engine.native import types
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.library.tables import LIVE, MARK
from headrace._engine.native.stages import table_memory
from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from support.scripted import first_field, timed
from support.tiers import on_both_tiers, wholly_native
from support.typed_tables import Churn, contents, new_table, use_small_slices

NUMBER = types.tuple_of(types.INT)


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    use_small_slices(monkeypatch)


@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(2, 30))]
)
def test_it_holds_what_a_dict_would(seed, is_timed):
    churn, copying, evacuating = Churn(seed, is_timed), 0, 0
    for _ in range(5000):
        churn.step()
        copying += churn.table._copy is not None
        evacuating += bool(churn.table.old_arenas)

    assert copying > 50 and evacuating > 50
    assert contents(churn.table) == churn.model
    if is_timed:
        due = [key for keys, _ in churn.table.take_due(2) for key in keys]
        assert sorted(due) == sorted(churn.model)
        assert [time for _, time in due] == sorted(time for _, time in due)


def test_no_slice_copies_more_than_its_share():
    table, most = new_table(types.STR, NUMBER), 0
    for number in range(3000):
        before = table.entries, table._copy[2] if table._copy else 0
        table.store([f"key {number}"], [(number,)])
        if table.entries is not before[0] and number > 200:
            most = max(most, number - before[1])

    assert table.entries.capacity == 4096
    assert 0 < most <= table_memory.SLICE_ENTRIES


@pytest.mark.parametrize("is_timed", [False, True])
def test_the_marks_say_what_has_changed_through_moves(is_timed):
    churn, saved = Churn(3, is_timed, NUMBER), {}
    table = churn.table
    table.record_changes()
    for _ in range(40):
        for _ in range(churn.random.randrange(200)):
            churn.step()
        changed = [(words_at(e)[MARK] & 3 == LIVE, e) for e in table.changed()]
        for is_live, entry in sorted(changed):
            [key], [value] = table.read(entry)
            if is_live:
                saved[key] = value
            else:
                del saved[key]
        table.forget_changes()
        assert saved == churn.model


def test_reading_and_unrecorded_changes_set_no_mark():
    table = new_table(types.STR, NUMBER)
    table.store(["read", "same", "changed"], [(1,), (2,), (3,)])
    table.record_changes()

    table.find("read")
    table.store(["same", "changed"], [(2,), (4,)])
    with table.unrecorded():
        table.store(["fetched"], [(5,)])

    assert [table.read(entry)[0] for entry in table.changed()] == [["changed"]]


# While kernels run


class Repeat(KeyedProcessFunction):
    """Its list shares one string with its value, until a move gives each item a copy."""

    def open(self, runtime_context):
        self.page = runtime_context.get_state(ValueStateDescriptor("page", Types.STRING()))
        self.seen = runtime_context.get_list_state(ListStateDescriptor("seen", Types.STRING()))

    def process_element(self, n, ctx):
        if self.page.value() is None:
            self.page.update(str(n) + "x" * 600)
        self.seen.add(self.page.value())
        yield sum(len(each) for each in self.seen.get() if each == self.page.value())


def test_shared_strings_whose_copies_overflow_the_new_arena_are_kept():
    wholly_native(
        lambda env: env.from_collection(range(2000)).key_by(lambda n: n % 20).process(Repeat())
    )


class Postpone(KeyedProcessFunction):
    def process_element(self, record, ctx):
        ctx.timer_service().register_event_time_timer(record[1] + 300)
        ctx.timer_service().register_event_time_timer(record[1] + 1300)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key()
        if timestamp < 3000:
            ctx.timer_service().delete_event_time_timer(timestamp + 1000)
            ctx.timer_service().register_event_time_timer(timestamp + 5000)


def test_a_move_does_not_stop_a_call_that_is_storing_its_timers():
    records = [((f"{n:0300}", ""), n) for n in range(3000)]
    run = on_both_tiers(lambda env: timed(env, records).key_by(first_field).process(Postpone()))
    assert run.error is None
    assert run.native_calls

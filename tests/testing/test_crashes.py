import pytest

from headrace.datastream import MapFunction, SourceFunction
from headrace.errors import InvalidJobError, JobExecutionError
from headrace.testing import assert_survives_crashes
from support.backends import on


def totals(env):
    return env.from_collection([(n % 3, 1) for n in range(60)]).key_by(lambda r: r[0]).sum(1)


class Forgetful(MapFunction):
    count = 0

    def map(self, value):
        self.count += 1
        return [self.count]


@on("filesystem", "rocksdb")
def test_a_sound_job_passes_quietly(capsys):
    output = assert_survives_crashes(totals)
    assert sorted(output) == [(key, n) for key in range(3) for n in range(1, 21)]
    assert capsys.readouterr().err == ""


@pytest.mark.thorough
def test_a_job_with_several_workers_passes():
    assert len(assert_survives_crashes(lambda env: totals(env.set_parallelism(2)), crashes=1)) == 60


@pytest.mark.parametrize("seed", range(3))
def test_a_count_outside_state_is_found(seed):
    with pytest.raises(AssertionError, match=rf"(?s)seed={seed}.*only in the unbroken run: \[\["):
        assert_survives_crashes(lambda e: e.from_collection(range(9)).map(Forgetful()), seed=seed)


def test_every_crash_happens_and_each_resumes_from_a_checkpoint():
    class Attempt(MapFunction):
        def open(self, context):
            self.number = context.get_attempt_number()

        def map(self, value):
            return self.number

    with pytest.raises(AssertionError) as failure:
        assert_survives_crashes(lambda e: e.from_collection(range(12)).map(Attempt()), seed=1)
    after_crashes = str(failure.value).splitlines()[2].partition(": ")[2]
    assert all(str(attempt) in after_crashes for attempt in (1, 2, 3))


def test_the_jobs_own_failure_is_raised():
    with pytest.raises(JobExecutionError, match="ZeroDivisionError"):
        assert_survives_crashes(lambda env: env.from_collection([0]).map(lambda n: 1 / n))


def test_input_that_cannot_be_crashed_is_refused():
    class Once(SourceFunction):
        def run(self, ctx):
            ctx.collect(1)

        def cancel(self):
            pass

    with pytest.raises(InvalidJobError, match="bounded input"):
        assert_survives_crashes(lambda env: env.add_source(Once()))
    with pytest.raises(InvalidJobError, match="reads no record"):
        assert_survives_crashes(lambda env: env.from_collection([]))

"""Metrics and job parameters, as a running function sees them."""

from headrace.datastream import MapFunction
from support.jobs import collect, new_env


class Counting(MapFunction):
    def open(self, runtime_context):
        self.group = runtime_context.get_metrics_group().add_group("site", "weir")
        self.meter = self.group.meter("rate")
        self.levels = self.group.distribution("levels")
        self.group.gauge("one", lambda: 1)
        self.step = int(runtime_context.get_job_parameter("step", "1"))

    def map(self, value):
        self.group.counter("seen").inc(self.step)
        self.meter.mark_event()
        self.levels.update(0)
        return *value, self.group.counter("seen").get_count(), self.meter.get_count()


def test_each_operator_has_metrics_of_its_own():
    env = new_env()
    env.get_config().set_global_job_parameters({"step": "10"})
    counted = env.from_collection([(), ()]).map(Counting()).map(Counting())
    assert collect(counted) == [(10, 1, 10, 1), (20, 2, 20, 2)]

"""The metric interfaces, under the module name that PyFlink defines them in."""

from headrace._engine.core.metrics import Counter, Distribution, Meter, Metric, MetricGroup

__all__ = ["Counter", "Distribution", "Meter", "Metric", "MetricGroup"]

"""Metrics that a function keeps, through `runtime_context.get_metrics_group()`."""

from headrace._engine.core.metrics import Counter, Distribution, Meter, Metric, MetricGroup

__all__ = ["Counter", "Distribution", "Meter", "Metric", "MetricGroup"]

"""Flink's DataStream model in Python, with no JVM."""

__version__ = "0.1.0"

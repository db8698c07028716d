"""Flink's DataStream model in Python, with no JVM."""

from headrace._engine.process.pyflink_alias import alias_pyflink
from headrace._engine.state.serializer import _script_class  # noqa: F401 (checkpoints name it here)

__all__ = ["__version__", "alias_pyflink"]
__version__ = "0.1.0"

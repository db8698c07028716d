"""Keys and values that configure a job."""

from headrace._engine.core.configuration import Configuration

__all__ = ["Configuration"]

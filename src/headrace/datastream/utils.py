"""PyFlink's helpers for its bridge to Java. They import, and raise UnsupportedError when used."""

__all__: list[str] = []

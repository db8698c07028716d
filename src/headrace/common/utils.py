"""PyFlink's helper for its bridge to Java. It imports, and raises UnsupportedError when used."""

__all__: list[str] = []

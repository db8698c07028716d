"""Stand-ins for the formats that PyFlink has and headrace does not."""

from headrace._engine.core.unsupported import unsupported_names

_ADVICE = (
    "Parse or write each record in map(), or implement the Source or Sink interface in "
    "headrace.datastream.connectors.base."
)


def declare_missing(module: str, *names: str) -> list[str]:
    """Define `names` in `module` as classes that fail when used, and return them for `__all__`."""
    unsupported_names(module, names, _ADVICE)
    return list(names)

"""What `create_input` takes."""

from headrace._engine.core.errors import UnsupportedError

__all__ = ["InputFormat"]


class InputFormat:
    """This is the base of `AvroInputFormat`. Unlike in PyFlink, it cannot wrap a Java format."""

    def __init__(self, j_input_format: object = None) -> None:
        raise UnsupportedError(
            "headrace does not support a Java InputFormat. Subclass Source in "
            "headrace.datastream.connectors.base instead."
        )

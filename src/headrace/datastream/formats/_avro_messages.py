"""Messages that each hold one Avro record, bare or after the number of its schema."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from headrace._engine.core.arguments import require_instance, shorten
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.typeinfo import RowTypeInfo, TypeInformation
from headrace.common.serialization import DeserializationSchema, _RowSerializationSchema
from headrace.datastream.formats._avro_reading import Style, reader
from headrace.datastream.formats._avro_schema import Schema, fastavro
from headrace.datastream.formats._avro_writing import AvroWriter, Change
from headrace.datastream.formats._schema_registry import SchemaRegistry

_FRAME_BYTES = 5
"""A zero, and the number of the schema."""


def record_schema(call: str, text: Any, record_class: str | None = None) -> Schema:
    if record_class is not None:
        raise UnsupportedError(
            f"{call}() cannot load the Java class {record_class}. Pass its schema as "
            "avro_schema_string"
        )
    schema = Schema(require_instance(call, text, str))
    if not isinstance(schema.root.type_info(), RowTypeInfo):
        raise ValueError(f"{call}() needs the schema of an Avro record")
    return schema


class AvroRowDeserializationSchema(DeserializationSchema):
    """Reads each message as a row. It must have been written with this same schema."""

    _is_typed = True

    def __init__(
        self, record_class: str | None = None, avro_schema_string: str | None = None
    ) -> None:
        self._schema = record_schema(type(self).__name__, avro_schema_string, record_class)
        self._read = fastavro().schemaless_reader
        self._readers: dict[Schema, Change] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_readers": {}}

    def get_produced_type(self) -> TypeInformation:
        return self._schema.root.type_info()

    def deserialize(self, message: bytes) -> Any:
        file = BytesIO(message)
        row = self._row(file, self._schema)
        # Spare bytes alone are no fault: a newer writer may have added fields at the end.
        if file.tell() < len(message) and message.startswith(b"\0\0"):
            raise BadRecordError(
                f"{shorten(message[:60])} seems to start with the number of a schema. Read it "
                "with ConfluentRegistryAvroDeserializationSchema"
            )
        return row

    def _row(self, file: BytesIO, written_with: Schema) -> Any:
        if not (to_row := self._readers.get(written_with)):
            to_row = reader(written_with.root, self._schema.root, Style(has_rows=True))
            self._readers[written_with] = to_row
        try:
            return to_row(self._read(file, written_with.plain))
        except BadRecordError:
            raise
        except Exception as error:  # damage shows as any of a dozen errors
            cause = "it ends too soon" if isinstance(error, EOFError) else repr(error)[:300]
            raise BadRecordError(
                f"{shorten(file.getvalue()[:60])} does not fit the Avro schema: {cause}"
            ) from None


class ConfluentRegistryAvroDeserializationSchema(AvroRowDeserializationSchema):
    """Reads messages in the framing of Confluent's schema registry.

    Each is resolved from the schema that it was written with to `avro_schema_string`. PyFlink does
    not have this.
    """

    _is_typed = True

    def __init__(
        self, avro_schema_string: str, url: str, registry_configs: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(avro_schema_string=avro_schema_string)
        self._registry = SchemaRegistry(type(self).__name__, url, registry_configs)
        self._writers: dict[bytes, Schema] = {}

    def deserialize(self, message: bytes) -> Any:
        file = BytesIO(message)
        frame = file.read(_FRAME_BYTES)
        row = self._row(file, self._writers.get(frame) or self._look_up(frame, message))
        if file.tell() < len(message):
            raise BadRecordError(
                f"{shorten(message[:60])} has bytes left over, so it was not written with the "
                "schema that it names"
            )
        return row

    def _look_up(self, frame: bytes, message: bytes) -> Schema:
        if len(frame) < _FRAME_BYTES or frame[0]:
            raise BadRecordError(
                f"{shorten(message[:60])} does not start with a zero and the number of a schema"
            )
        self._writers[frame] = self._registry.schema(int.from_bytes(frame))
        return self._writers[frame]


class AvroRowSerializationSchema(_RowSerializationSchema):
    """Writes each row as one Avro record, without its schema."""

    def __init__(
        self, record_class: str | None = None, avro_schema_string: str | None = None
    ) -> None:
        schema = record_schema(type(self).__name__, avro_schema_string, record_class)
        self._writer = AvroWriter(schema)
        self._fitter = self._writer.fitter

    def _frame(self) -> bytes:
        return b""

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        frame, bodies = self._frame(), self._writer.encoded(elements)
        return list(map(frame.__add__, bodies)) if frame else bodies


class ConfluentRegistryAvroSerializationSchema(AvroRowSerializationSchema):
    """Registers the schema under `subject`, and starts messages with its number.

    PyFlink does not have this.
    """

    def __init__(
        self,
        subject: str,
        avro_schema_string: str,
        url: str,
        registry_configs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(avro_schema_string=avro_schema_string)
        self._subject = require_instance(type(self).__name__, subject, str)
        self._registry = SchemaRegistry(type(self).__name__, url, registry_configs)
        self._known_frame = b""

    def _frame(self) -> bytes:
        if not self._known_frame:
            number = self._registry.id_of(self._subject, self._writer.schema)
            self._known_frame = number.to_bytes(_FRAME_BYTES)
        return self._known_frame

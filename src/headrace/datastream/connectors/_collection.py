"""The source behind `from_collection`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from headrace._engine.core.arguments import describe, require_instance
from headrace._engine.core.conversion import converter
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of
from headrace._engine.core.places import numbered
from headrace._engine.core.reruns import InputPart
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.state.copying import isolate
from headrace.datastream.connectors._rerun_collections import collection_parts

_BLOCK_RECORDS = 1024


class CollectionSource(Source):
    emits_fresh_records = True  # each attempt unpickles its own copy of the source
    can_be_sampled = True

    def __init__(self, collection: Iterable[Any], type_info: TypeInformation | None) -> None:
        if not isinstance(collection, Iterable) or isinstance(collection, (str, bytes)):
            raise TypeError(
                f"from_collection() needs a list of records, not {describe(collection)}"
            )
        if type_info is not None:
            require_instance("from_collection", type_info, TypeInformation)
        self._type_info = type_info
        self._collection: list[Any] = []
        convert = converter(type_info)
        for index, record in enumerate(collection):
            try:
                self._collection.append(isolate(convert(record) if convert else record))
            except (BadRecordError, TypeError) as error:
                raise BadRecordError(f"from_collection(), at index {index}: {error}") from None

    def get_produced_type(self) -> TypeInformation | None:
        return self._type_info

    def can_grow(self) -> bool:
        return False

    def get_location(self) -> str:
        return f"a collection of {count_of(len(self._collection), 'record')}"

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart] | None:
        return collection_parts(self._collection)

    def describe_origin(self, split: str, number: int | None) -> str:
        return "the collection" if number is None else f"the collection, item {number}"

    def get_share_read(self, split: str, position: int | None) -> float:
        return position / len(self._collection) if position else 0

    def read(self, split: str, position: int | None) -> Iterator[Reading]:
        for start in range(position or 0, len(self._collection), _BLOCK_RECORDS):
            block = self._collection[start : start + _BLOCK_RECORDS]
            stop = start + len(block)
            yield numbered(block, range(start, stop)), stop

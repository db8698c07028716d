"""The headers of a Parquet file's pages, which pyarrow does not show.

They say how large a page is before it is unpacked. A header is a struct in Thrift's compact
protocol, whose fields are known by number.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

_DATA_HEADERS = {5: 2, 8: 4}
"""For each version of a data page: the field with its details, and their field of the encoding."""
_DICTIONARY_ENCODINGS = 2, 8
_TRUE, _FALSE, _BINARY, _STRUCT = 1, 2, 8, 12
_INTEGERS = 4, 5, 6


class Page(NamedTuple):
    packed_bytes: int
    unpacked_bytes: int
    values: int
    """0 for the dictionary."""
    is_plain: bool
    """Whether it holds values themselves, and not places in the dictionary."""


def pages_of(file: BinaryIO, chunk: Any) -> Iterator[Page]:
    """The pages of a column chunk. Raises ValueError if a header is damaged."""
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    end = start + chunk.total_compressed_size
    while start < end:
        file.seek(start)
        header = _struct(file, 0)
        unpacked, packed = header.get(2), header.get(3)
        if type(unpacked) is not int or type(packed) is not int or packed < 0:
            raise ValueError("the header of a page is damaged")
        start, values, is_plain = file.tell() + packed, 0, False
        for field, encoding in _DATA_HEADERS.items():
            if isinstance(details := header.get(field), dict):
                values = int(details.get(1, 0))
                is_plain = details.get(encoding) not in _DICTIONARY_ENCODINGS
        yield Page(packed, unpacked, values, is_plain)


def _byte(file: BinaryIO) -> int:
    if not (data := file.read(1)):
        raise ValueError("it ends inside the header of a page")
    return data[0]


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := _byte(file)) & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _signed(file: BinaryIO) -> int:
    number = _varint(file)
    return number >> 1 ^ -(number & 1)


def _struct(file: BinaryIO, depth: int) -> dict[int, Any]:
    """Its integers and structs. A page's header has no lists or maps."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := _byte(file):
        step, kind = divmod(byte, 16)
        number = number + step if step else _signed(file)
        if kind in _INTEGERS:
            fields[number] = _signed(file)
        elif kind == _STRUCT and depth < 4:
            fields[number] = _struct(file, depth + 1)
        elif kind == _BINARY:
            file.seek(_varint(file) % 2**31, 1)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("the header of a page is damaged")
    return fields

"""The parts of `urllib.parse` whose results have a fixed type. Python does the work."""

from urllib import parse

from headrace._engine.native import types
from headrace._engine.native.compiler.math_functions import in_python
from headrace._engine.native.types import STR

for _split in (parse.urlparse, parse.urlsplit):
    in_python(_split, types.type_of(_split("")))
for _convert in (parse.quote, parse.quote_plus, parse.unquote, parse.unquote_plus):
    in_python(_convert, STR)
in_python(parse.parse_qsl, types.list_of(types.tuple_of(STR, STR)))

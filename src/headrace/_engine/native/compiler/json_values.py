"""`json.loads`, into the type that the same line's results had while the job was sampled."""

import json

from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.json_reading import write_reading
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import NotCompilable, Value
from headrace._engine.native.library import json_text, text

UNSAMPLED = "reads JSON of which no sample has been seen"
_ROOM_PER_BYTE = 16


@function(json.loads)
def _loads(c: Compiler, document: Value, /) -> Value:
    b, cls = c.b, c.class_of(document)
    start, size = c.string(document, bytes if cls is bytes else str)
    if (type_ := c.json_types.get(c.where)) is None:
        raise NotCompilable(UNSAMPLED)
    if cls is bytes:
        c.expect(b.call(text.is_utf8, start, size), "reads JSON that is not UTF-8")
    c.shrink(c.allocate(b.mul(size, _ROOM_PER_BYTE)))
    out = b.stack(type_.width)
    read, unread = c.fork(write_reading(b, type_, (start, size), out, c.arena))

    def refuse(_: Value) -> None:
        if cls is str and c.handler_for(json.JSONDecodeError):
            c.require(b.negate(b.call(json_text.is_cut_short, start, size)), json.JSONDecodeError)
        c.give_up("reads JSON that is malformed, or unlike the samples")

    c.run_all(unread, refuse)
    c.join(read)
    return c.load(type_, out)

"""`json.loads`, into the type that the same line's results had while the job was sampled."""

import json
from types import SimpleNamespace

from headrace._engine.native import types
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.json_reading import write_reading
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import NONE, Items, Local, NotCompilable, Value
from headrace._engine.native.library import json_text, text

UNSAMPLED = "reads JSON of which no sample has been seen"
_ROOM_PER_BYTE = 16


@function(json.loads)
def _loads(c: Compiler, document: Value, /, *, object_hook: Value = NONE) -> Value:
    if object_hook == NONE:
        return _read(c, document)
    # Python calls the hook while it reads, and so also for a text that turns out to be malformed.
    with c.without_python(), c.inside(c.frame, ()):
        return _hooked(c, object_hook, _read(c, document))


def _hooked(c: Compiler, hook: Value, value: Value) -> Value:
    """Give each dict to the hook, the inner ones first."""

    def write(each: Value) -> Value:
        cls, contents = c.class_of(each), c.view(each)
        if dict not in types.classes_in(c.type_of(each)):
            return each
        if not isinstance(contents, Items):
            raise NotCompilable("gives a hook the objects of a list or a dict whose size varies")
        rebuilt = c.a_struct(contents.kind, [_hooked(c, hook, item) for item in contents.items])
        return c.call(hook, rebuilt) if cls is dict else rebuilt

    return c.split(value, write)


@function(SimpleNamespace, takes_choices=True)
def _namespace(c: Compiler, /, **fields: Value) -> Value:
    """It can only be read, which is what a hook mostly makes it for."""
    if not all(name.isidentifier() and not hasattr(SimpleNamespace, name) for name in fields):
        raise NotCompilable("makes a namespace with unusual names")
    return Local(SimpleNamespace, Items(types.Kind(dict, tuple(fields)), tuple(fields.values())))


def _read(c: Compiler, document: Value) -> Value:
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

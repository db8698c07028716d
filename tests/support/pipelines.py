"""A seeded generator of whole jobs: chains of operators with branches, which share objects.

A job is the source of a module, whose `build` attaches operators to a stream of integers. Its
records hold instances of a generated class, and mutable "boxes" that may be held in several places:
in other fields, in lists, in state, in look-up tables and in globals.

In a form, `<kind>` is an expression of that kind and `<kind=>` a variable. `<read X>` is an integer
from the box X, and `<change X>` a statement that changes it. A form that starts with `~` seldom
compiles, and so is seldom picked.
"""

import re
from textwrap import indent
from typing import NamedTuple

from support import data_model
from support.generated_classes import random_class

PRELUDE = f"""{data_model.PRELUDE}
from headrace.common import Row, Types
from headrace.datastream import KeyedProcessFunction, MapFunction
from headrace.datastream import state as states

ANY = Types.PICKLED_BYTE_ARRAY()

class Cell:
    def __init__(self, v):
        self.v = v
    def bump(self, by):
        self.v += by

class Slot:
    __slots__ = ("v",)
    def __init__(self, v):
        self.v = v

@dataclasses.dataclass
class Note:
    v: int

def same(thing):
    return thing

class Missing(enum.Enum):
    VALUE = 0

OTHER = Cell(0)
COUNTS, LOG, TOTAL = {{"n": 0}}, [], 0
"""


class Box(NamedTuple):
    """In these forms `@` is the box, or for `make` an integer."""

    make: str
    read: str
    changes: list[str]


_BOXES = [
    Box("[@]", "sum(@)", ["@.append(<int>)", "@[0] += 1", "@.extend([1])", "@.reverse()"]),
    Box("[@, 0]", "@[0]", ["@[0] = <int>", "~operator.setitem(@, 0, <int>)"]),
    Box('{"v": @}', '@["v"]', ['@["v"] += 1', '@["v"] = <int>', "@.update(v=<int>)"]),
    Box('{"v": @}', '@["v"]', ['@["v"] += 1', '@.setdefault("w", <int>)']),
    Box('{"in": [@]}', '@["in"][0]', ['@["in"][0] += 1', '@["in"] = [<int>]']),
    Box("(1, [@])", "@[1][0]", ["@[1][0] += 1", "@[1].insert(0, <int>)"]),
    Box("Cell(@)", "@.v", ["@.v += 1", "@.bump(<int>)", 'setattr(@, "v", <int>)']),
    Box("Cell(@)", "@.v", ["@.v = <int>"]),
    Box("Slot(@)", "@.v", ["@.v += 1"]),
    Box("Note(@)", "@.v", ["@.v += 1", "@.v = <int>"]),
    Box("Row(v=@)", "@.v", ['@["v"] = <int>']),
]
_TABLES = """
def box(n):
    return {make}

def read(each):
    return {read}

SHARED, ROWS = box(1), [box(n) for n in range(3)]
SMALL, LARGE = ({{n: box(n) for n in range(size)}} for size in (3, 70))
NAMED = {{name: box(len(name)) for name in LETTERS}}

def found(n, default=box(4)):
    return SMALL.get(n % 5, default)
"""
# The forms of each kind, by the theme that a job must have for them. Those of "" are always there.
_FORMS = {
    "int": {
        "": "n ¦ n % 5 ¦ n // 3 ¦ 1 ¦ <int=> + 1",
        "boxes": "<read box=> ¦ <read box=> ¦ <read box> ¦ sum(map(read, <boxes=>))",
        "tables": "<read SHARED> ¦ <read ROWS[0]> ¦ <read SMALL[1]> ¦ <read LARGE[n % 4]>",
        "globals": 'COUNTS["n"] ¦ len(LOG) ¦ TOTAL ¦ <read ROWS[0]> ¦ <read SMALL[0]> ¦ Cell.limit',
    },
    "test": {"": "n % 2 ¦ n % 3 == 0 ¦ n % 7 > 0 ¦ <int> % 4 > 0"},
    "box": {
        "": "box(<int>) ¦ box(n) ¦ ~<box=>",
        "boxes": """<box=> ¦ <box=> if <test> else box(<int>) ¦ box(n) if <test> else <box=>
            same(<box=>)
            <box=> if <test> else <box=> ¦ [<box=>, <box=>][n % 2] ¦ max(<box=>, <box=>, key=read)
            min(<boxes=>, key=read, default=<box=>) ¦ {"k": <box=>}.get("k")
            ~copy.copy(<box=>)""",
        "tables": """SHARED ¦ ROWS[n % 3] ¦ SMALL[n % 3] ¦ LARGE[n % 4] ¦ NAMED[LETTERS[n % 4]]
            found(n) ¦ LARGE.get(n % 80) or box(0) ¦ SHARED if <test> else <box=>""",
    },
    "boxes": {
        "": """[<box>, <box>] ¦ [box(k) for k in range(n % 3 + 1)] ¦ ~[<box=>] * 2 ¦ <boxes=>
            ~[<box=> for _ in range(n % 3 + 1)] ¦ <boxes=>[:3] + [<box>] ¦ <boxes=>[::-1]
            sorted(<boxes=>, key=read) ¦ [each for each in <boxes=>] ¦ list(<boxes=>)""",
        "tables": "~ROWS ¦ ~ROWS[:2] ¦ ~list(SMALL.values())",
    },
    "marker": {
        "": """UNSET if <test> else <int> ¦ OTHER if <test> else Cell(0) ¦ <marker=>
            {1: 5}.get(n % 3, UNSET) ¦ OTHER if <test> else None"""
    },
    "object": {"": "K0_make(<int>) ¦ K0_make(n) ¦ <object=> ¦ ~K0_ONE ¦ ~K0_ALL[n % 3]"},
    "operand": {"": "K0_make(n // 3) ¦ K0_make(n) ¦ <object=> ¦ K0_ONE ¦ K0_TWO"},
    "result": {
        "": "<int>",
        "identity": """<box=> == <box=> ¦ <box=> in <boxes=> ¦ <boxes=>.count(<box>)
            <boxes=> == <boxes> ¦ sorted(<boxes=>, key=read) == <boxes=> ¦ ~<box=> is <box=>
            (<box=>, 1) == (<box>, 1) ¦ <boxes=>.count(max(<boxes=>, key=read))
            <marker=> is UNSET ¦ <marker=> is OTHER ¦ <marker=> == OTHER
            <marker=> in (OTHER, UNSET)
            ~<box=> is SHARED ¦ ~<box=> in ROWS ¦ ~len({id(each) for each in <boxes=>})""",
    },
    "change": {
        "": "<int=> = <int>",
        "boxes": """<change box=> ¦ <change box=> ¦ <change box=> ¦ <box=> = <box> ¦ <box=> = <box>
            if <test>: <change box=> ¦ ~for each in <boxes=>: <change each> ¦ <boxes=> = <boxes>
            ~<boxes=>[0] = <box>""",
        "tables": "<box=> = <box> ¦ <change box=>",
        "globals": """COUNTS["n"] += 1 ¦ LOG.append(n) ¦ TOTAL += 1 ¦ <change ROWS[n % 3]>
            <change SMALL[n % 3]> ¦ Cell.limit = n ¦ if n % 16 == 15: COUNTS["n"] = n
            <int=> = <int> ¦ <int=> = <int> ¦ <int=> += <int> ¦ SMALL[0] = <box>""",
    },
    "state": {
        "": """self.count.update((self.count.value() or 0) + 1) ¦ <int=> = self.count.value() or 0
            <int=> = self.counts.get(n % 3) or 0 ¦ self.counts.put(n % 3, <int>)""",
        "boxes": """self.first.update(<box>) ¦ self.second.update(<box=>)
            self.first.update(<box=>)
            <box=> = self.first.value() or <box> ¦ <box=> = self.second.value() or <box>
            <box=> = self.first.value() or <box> ¦ self.second.update(self.first.value())
            if <test>: self.first.clear() ¦ self.listed.add(<box=>) ¦ self.mapped.put(n % 2, <box>)
            <boxes=> = list(self.listed.get())[-2:] or <boxes> ¦ self.listed.update(<boxes=>)
            <box=> = self.mapped.get(n % 2) or <box> ¦ <change box=> ¦ <change box=>""",
        "identity": "self.marker.update(<marker>) ¦ <marker=> = self.marker.value()",
        "classes": """self.kept.update(<object>)
            <object=> = <object> if self.kept.value() is None else self.kept.value()""",
    },
}
_QUIET = [("change", "globals"), ("int", "globals"), ("box", "tables"), ("box", "boxes")]
"""The kinds and themes that a function may go without."""
_THEMES = [
    *[["classes"]] * 5,
    *[["boxes"], ["boxes", "tables"], ["boxes", "identity"], ["globals"]] * 2,
    ["boxes", "tables", "identity"],
    ["boxes", "tables", "globals"],
    ["boxes", "classes"],
]
_FIRST_VALUES = {
    "int": "n % 7",
    "box": "box(n)",
    "boxes": "[box(k) for k in range(n % 2 + 1)]",
    "marker": "UNSET if n % 3 else n",
    "object": "K0_make(n // 2)",
}
_OPEN = """\
    def open(self, context):
        for name in ("count", "first", "second", "marker", "kept"):
            setattr(self, name, context.get_state(states.ValueStateDescriptor(name, ANY)))
        self.listed = context.get_list_state(states.ListStateDescriptor("listed", ANY))
        for name in ("counts", "mapped"):
            setattr(self, name, context.get_map_state(states.MapStateDescriptor(name, ANY, ANY)))
"""
_HOLE = re.compile(r"<(read|change) ([^>]+)>|<([a-z]+)(=?)>")


class Schema(NamedTuple):
    """A stream's records: their container, and the kind of each field. The first is an integer."""

    container: str
    kinds: tuple[str, ...]

    def field(self, record, number):
        if self.container == "dict":
            return f'{record}["f{number}"]'
        return (
            f"{record}[{number}]" if self.container in ("tuple", "list") else f"{record}.f{number}"
        )

    def made_of(self, values):
        if self.container == "dict":
            return "{" + ", ".join(f'"f{n}": {value}' for n, value in enumerate(values)) + "}"
        return {"tuple": "({},)", "list": "[{}]"}.get(
            self.container, self.container + "({})"
        ).format(", ".join(values))


class _Function:
    """The body of one function, whose variables start as the fields of its arguments."""

    def __init__(self, job, schema, *records):
        self.job, self.chance, self.used = job, job.chance, []
        # If every function shared and changed objects, none would be left to compile.
        self.quiet = {each for each in _QUIET if self.chance.random() < 0.55}
        self.variables, self.lines = (
            [],
            [f"n = {schema.field(records[-1], 0) if schema else 'record'}"],
        )
        for record in records if schema else ():
            for number, kind in list(enumerate(schema.kinds))[1:]:
                self.define(kind, schema.field(record, number))

    def define(self, kind, value):
        self.variables.append((kind, name := f"v{len(self.variables)}"))
        self.lines.append(f"{name} = {value}")
        return name

    def variable(self, kind):
        names = [name for each, name in self.variables if each == kind]
        if names and self.chance.random() < 0.9:
            return self.chance.choice(names)
        return self.define(kind, _FIRST_VALUES[kind])

    def filled(self, form):
        def fill(hole):
            verb, box, kind, is_variable = hole.groups()
            if not verb:
                return self.variable(kind) if is_variable else f"({self.some(kind)})"
            box = self.filled(f"<{box}>") if box in ("box", "box=") else box
            forms = self.job.box.changes if verb == "change" else [self.job.box.read]
            return self.filled(self.picked(forms)).replace("@", box)

        return _HOLE.sub(fill, form)

    def picked(self, forms):
        weights = [0.25 if form.startswith("~") else 1 for form in forms]
        return self.chance.choices(forms, weights)[0].removeprefix("~")

    def some(self, kind):
        themes = [each for each in ("", *self.job.themes) if (kind, each) not in self.quiet]
        texts = [_FORMS[kind][each] for each in themes if each in _FORMS[kind]]
        return self.filled(self.picked(re.split(r" ¦ |\n\s*", "\n".join(texts))))

    def result(self):
        """A new variable. An error becomes a result, so that it does not end the job."""
        if "classes" not in self.job.themes or self.chance.random() < 0.1:
            return self.define("result", self.some("result"))
        x, y = self.some("operand"), self.some("operand")
        self.lines.append(f"x, y, i = {x}, {y}, n % 4")
        name = self.define("result", "None")
        self.lines.append("try:")
        # Each call tries one use, so that one which does not compile leaves the others native.
        for number, use in enumerate(self.chance.choices(self.job.cls.uses, k=5)):
            self.lines.append(f"    if n % 5 == {number}: {name} = {use}")
        for error in ("TypeError", "Exception"):
            self.lines.append(f"except {error}:\n    {name} = {error!r}")
        return name

    def work(self, *kinds):
        for _ in range(self.chance.randint(0, 2) + 3 * (len(kinds) > 1)):
            line = self.some(self.chance.choice(kinds))  # which may define variables first
            self.lines.append(line)

    def value(self, kind):
        if kind == "result":
            return self.result()
        # Mostly a variable goes into one field only, since a plain alias is never compiled.
        unused = [name for each, name in self.variables if each == kind and name not in self.used]
        if unused and self.chance.random() < 0.6:
            self.used.append(self.chance.choice(unused))
            return self.used[-1]
        if kind in ("box", "boxes") and self.chance.random() < 0.4:
            return _FIRST_VALUES[kind]
        return self.some(kind)

    def record(self, schema):
        """Earlier results are passed on, so that they reach a sink."""
        earlier = [name for kind, name in self.variables if kind == "result"]
        values = [
            earlier.pop() if kind == "result" and earlier else self.value(kind)
            for kind in schema.kinds[1:]
        ]
        return schema.made_of(["n", *values])

    def text(self, head, ending):
        is_assigned = any(line.startswith("TOTAL") for line in self.lines)
        body = "\n".join(["global TOTAL"] * is_assigned + self.lines + [ending])
        return f"def {head}:\n{indent(body, '    ')}\n"


class Job:
    """`text` is its module but for the prelude, and `operators` counts its functions."""

    def __init__(self, chance):
        self.chance, self.themes, self.box = chance, chance.choice(_THEMES), chance.choice(_BOXES)
        make, read = self.box.make.replace("@", "n"), self.box.read.replace("@", "each")
        unset = chance.choice(["object()", "Missing.VALUE", "Note(0)", "[]", "Slot(0)"])
        self.parts = [f"Cell.limit, UNSET = 0, {unset}", _TABLES.format(make=make, read=read)]
        self.kinds, self.wiring, self.operators = ["int"], [], 0
        if "classes" in self.themes:
            self.cls = random_class(chance, "K0")
            self.parts.append(self.cls.text)
            self.kinds += ["object"] * 3
        if "boxes" in self.themes:
            self.kinds += ["box"] * 5 + ["boxes"] + ["marker"] * 2 * ("identity" in self.themes)
        self.grow("numbers", None, chance.randint(2, 4))
        wiring = indent("\n".join(self.wiring), "    ")
        self.text = "\n".join([*self.parts, f"def build(numbers, show):\n{wiring}\n"])

    def grow(self, stream, schema, length):
        chance = self.chance
        if not length:
            self.wiring.append(f"show({stream})")
            return
        steps = [self.map] * 4 + [self.change, self.filter, self.flat_map, self.reduce]
        step = chance.choice([*steps, self.process, self.process]) if schema else self.map
        self.operators += 1
        name = f"f{self.operators}"
        call, schema = step(name, schema)
        self.wiring.append(f"{name}_out = {stream}.{call}.name({name!r})")
        self.grow(f"{name}_out", schema, length - 1)
        if chance.random() < 0.25:
            self.grow(f"{name}_out", schema, chance.randint(0, min(length, 2)))

    def schema(self, before):
        chance, results = self.chance, before.kinds.count("result") if before else 0
        kinds = ("int", *chance.choices(self.kinds, k=chance.randint(1, 3)))
        kinds += ("result",) * (results + (chance.random() < 0.8))
        container = chance.choice(["tuple", "tuple", "dict", "dict", "list", "class"])
        if container == "class":
            container = f"Record{self.operators}"
            head = chance.choice(
                ["@dataclasses.dataclass\nclass {}", "class {}(typing.NamedTuple)"]
            )
            fields = "".join(f"    f{number}: object\n" for number in range(len(kinds)))
            self.parts.append(f"{head.format(container)}:\n{fields}")
        return Schema(container, kinds)

    def key(self, schema):
        number = schema.field("record", 0)
        keys = [f"{number} % 3", f"LETTERS[{number} % 2]"]
        if (
            "classes" in self.themes
            and self.cls.kind.can_be_key
            and "__hash__ = N" not in self.cls.text
        ):
            keys += [f"K0_make({number})", f"(K0_make({number}), 1)"] * 2
        return f"key_by(lambda record: {self.chance.choice(keys)})"

    def map(self, name, schema):
        function, after = _Function(self, schema, "record"), self.schema(schema)
        function.work("change")
        ending = f"return {function.record(after)}"
        if self.chance.random() < 0.8:
            self.parts.append(function.text(f"{name}(record)", ending))
            return f"map({name})", after
        method = indent(function.text("map(self, record)", ending), "    ")
        # Its own attributes stand in for some of the globals.
        own = "    def open(self, context):\n        self.own = box(2)\n"
        self.parts.append(
            f"class {name}(MapFunction):\n{own}{method.replace('SHARED', 'self.own')}"
        )
        return f"map({name}())", after

    def change(self, name, schema):
        """A map that returns the record that it was given."""
        function = _Function(self, schema, "record")
        function.work("change")
        number = self.chance.randrange(1, len(schema.kinds))
        if schema.container in ("dict", "list"):
            value = function.value(schema.kinds[number])
            function.lines.append(f"{schema.field('record', number)} = {value}")
        self.parts.append(function.text(f"{name}(record)", "return record"))
        return f"map({name})", schema

    def filter(self, name, schema):
        function = _Function(self, schema, "record")
        function.work("change")
        ending = f"return n % 4 > 0 or {function.result()} in (True, 1, 2)"
        self.parts.append(function.text(f"{name}(record)", ending))
        return f"filter({name})", schema

    def flat_map(self, name, schema):
        function, after = _Function(self, schema, "record"), self.schema(schema)
        made = function.record(after)
        function.lines.append(f"if n % 2:\n    yield {made}")
        function.work("change")
        self.parts.append(function.text(f"{name}(record)", f"yield {made}"))
        return f"flat_map({name})", after

    def reduce(self, name, schema):
        function = _Function(self, schema, "total", "record")
        function.work("change")
        made = self.chance.choice([function.record(schema)] * 3 + ["total", "record"])
        self.parts.append(function.text(f"{name}(total, record)", f"return {made}"))
        return f"{self.key(schema)}.reduce({name})", schema

    def process(self, name, schema):
        function, after = _Function(self, schema, "record"), self.schema(schema)
        function.work("state", "state", "change")
        function.lines.append(f"yield {function.record(after)}")
        function.work("state")
        method = indent(function.text("process_element(self, record, ctx)", ""), "    ")
        self.parts.append(f"class {name}(KeyedProcessFunction):\n{_OPEN}\n{method}")
        return f"{self.key(schema)}.process({name}())", after

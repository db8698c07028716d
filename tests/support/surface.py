"""What users may rely on, read from the code, and the rules for changing it.

    PYTHONPATH=tests python -m support.surface    # records additions in tests/api/surface.yaml

A name is public if a module with no `_` in front exports it, or if it is a member of such a class.
"""

import argparse
import ast
import enum
import inspect
import pkgutil
import sys
import textwrap
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest import mock

import yaml

import headrace
from headrace import cli
from headrace._engine.core import options
from headrace._engine.monitor.routes import JobRoutes
from headrace._engine.storage.s3_keys import _SPELLINGS
from headrace.datastream._stray_imports import _STRAYS
from headrace.datastream.connectors import _ELSEWHERE

LISTING = Path(__file__).parents[1] / "api" / "surface.yaml"
HOW_TO_RECORD = "PYTHONPATH=tests python -m support.surface"
HEADER = f"""\
# What users may rely on. A released line stays for good. To record additions:
#     {HOW_TO_RECORD}
# A class lists what it adds to its `(bases)`, and under `()` its methods that take nothing.
# One with no `__init__` takes no arguments, or only headrace makes it.
# A name that has no definition stands in for one of PyFlink's, and raises.
"""

# A builder or some other call makes these, and hands them parts of the engine.
PRIVATE_CONSTRUCTORS = """
    AllWindowedStream BroadcastConnectedStream BroadcastStream BucketAssigner BucketAssigner.Context
    CheckpointConfig CloseableIterator CoGroupedStreams CompletableFuture ConfigOption
    ConfigOptions.OptionBuilder ConfigOptions.TypedConfigOptionBuilder ConnectedStreams
    CsvRowDeserializationSchema CsvRowSerializationSchema CsvSchema DataStream DataStreamSink
    DataType Encoder ExecutionConfig FileSink FileSink.BaseBuilder FileSource FileSourceBuilder
    HybridSource IntervalJoin JdbcConnectionOptions JdbcExecutionOptions JdbcSink JobClient
    JobExecutionResult JobID JoinedStreams JsonRowDeserializationSchema JsonRowSerializationSchema
    KafkaOffsetsInitializer KafkaSink KafkaSource RestartStrategyConfiguration RollingPolicy
    SavedObject SlotSharingGroup StreamExecutionEnvironment WatermarkStrategy WindowedStream
    ChangelogMode EnvironmentSettings Expression FormatDescriptor FormatDescriptor.Builder
    FunctionContext GroupWindow GroupWindowedTable GroupedTable OverWindow OverWindowedTable
    ResolvedSchema Schema SqlError Table TableDescriptor TableEnvironment TablePipeline TableResult
    UserDefinedFunctionWrapper
"""
PROTOCOLS = """
    __call__ __contains__ __delitem__ __enter__ __eq__ __exit__ __getattr__ __getitem__ __hash__
    __iter__ __le__ __len__ __lt__ __next__ __setitem__
"""
BASES, OPERATORS = "(bases)", "(operators)"
COMMONEST = "()", "abstract ()", "static ()", "attribute"
"""Members that are spelled so share a line."""


# Reading the code


def describe():
    exports = exports_by_module()
    return {
        "modules": exports,
        "definitions": definitions(exports),
        "commands": commands(),
        "configuration": configuration(),
        "routes": routes(),
    }


def exports_by_module():
    found = (each.name for each in pkgutil.walk_packages(headrace.__path__, "headrace."))
    modules = [name for name in ["headrace", *found] if "._" not in name]
    more = {**_STRAYS, "datastream.connectors": " ".join(_ELSEWHERE.values())}
    return {
        name: sorted(
            {*import_module(name).__all__, *more.get(name.removeprefix("headrace."), "").split()}
        )
        for name in modules
    }


def definitions(exports):
    values = {}
    for module, names in exports.items():
        for name in names:
            value = getattr(import_module(module), name)
            if not (is_stand_in(value) or name == "__version__"):
                # PyFlink's Table API has its own `AggregateFunction` and `CloseableIterator`.
                if module.startswith("headrace.table") and values.get(name, value) is not value:
                    name = f"table.{name}"
                assert values.setdefault(name, value) is value, f"two public things are {name}"
    classes, waiting = {}, [(n, each) for n, each in values.items() if inspect.isclass(each)]
    for name, cls in waiting:
        classes[cls] = name
        waiting += [(f"{name}.{n}", each) for n, each in vars(cls).items() if is_inside(each, cls)]
    described = {name: spell(each) for name, each in values.items() if not inspect.isclass(each)}
    return described | {name: describe_class(cls, classes) for cls, name in classes.items()}


def is_stand_in(value):
    return type(value).__name__ == "_StandIn"


def is_inside(value, cls):
    is_class = inspect.isclass(value) and not is_stand_in(value)
    return is_class and value.__qualname__.rpartition(".")[0] == cls.__qualname__


def describe_class(cls, public):
    known = [b for b in cls.__mro__[1:-1] if b in public or b.__module__ == "builtins"]
    bases = [b for b in known if not any(b in other.__mro__[1:] for other in known)]
    inherited = {}
    for base in reversed(bases):
        inherited |= members(base)
    own = {BASES: [public.get(base, base.__name__) for base in bases]} if bases else {}
    for name, spelling in sorted(members(cls).items()):
        if spelling == inherited.get(name):
            continue
        if spelling in COMMONEST:
            own.setdefault(spelling, []).append(name)
        else:
            own[name] = spelling
    return own


@cache
def members(cls):
    found, operators = {}, set()
    for owner in reversed(cls.__mro__):
        if owner.__module__.partition(".")[0] != "headrace":
            continue
        found |= dict.fromkeys(attributes(owner), "attribute")
        for name, value in vars(owner).items():
            if name in PROTOCOLS.split():
                (operators.add if value else operators.discard)(name)
            elif name == "__init__":
                is_private = {owner.__qualname__, cls.__qualname__} & {
                    *PRIVATE_CONSTRUCTORS.split()
                }
                found[name] = None if is_private else spell(value, is_method=True)
            elif not (name.startswith("_") or inspect.isclass(value) or name in attributes(owner)):
                found[name] = spell(value, is_method=True)
    if issubclass(cls, enum.Enum):
        found |= {member.name: repr(member.value) for member in cls}
    elif issubclass(cls, tuple) and cls is not tuple:
        found["__init__"] = spell(cls.__new__, is_method=True)
    found[OPERATORS] = sorted(name.strip("_") for name in operators)
    return {name: each for name, each in found.items() if each}


@cache
def attributes(cls):
    """Those that are annotated, and those that a method sets."""
    names = set(inspect.get_annotations(cls))
    for method in filter(inspect.isfunction, vars(cls).values()):
        if method.__code__.co_filename.startswith(headrace.__path__[0]):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        names.add(name)
    return [name for name in names if not name.startswith("_")]


def spell(value, is_method=False):
    """Without annotations, which each Python spells in its own way."""
    is_static = isinstance(value, (staticmethod, classmethod))
    function = value.__func__ if is_static else value
    if not inspect.isfunction(function):
        return "attribute" if (literal := spell_value(value)) == "..." else literal
    parameters = [*inspect.signature(function).parameters.values()]
    if is_method and not isinstance(value, staticmethod):
        del parameters[0]
    kinds = {
        "static": is_static,
        "abstract": getattr(function, "__isabstractmethod__", False),
        "async": inspect.iscoroutinefunction(function),
    }
    signature = inspect.Signature([*map(bare, parameters)])
    return " ".join([*filter(kinds.get, kinds), str(signature)])


class Verbatim(str):
    __repr__ = str.__str__


def bare(parameter):
    if parameter.default is not parameter.empty:
        parameter = parameter.replace(default=Verbatim(spell_value(parameter.default)))
    return parameter.replace(annotation=parameter.empty)


def spell_value(value):
    if isinstance(value, enum.Enum):
        return value.name
    return repr(value) if isinstance(value, (int, float, str, tuple, type(None))) else "..."


def commands():
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        cli.main([])
    described, waiting = {}, [parse.call_args.args[0]]
    for parser in waiting:
        flags, arguments = [], []
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                waiting += action.choices.values()
            elif action.option_strings and action.dest != "help":
                flags += [flag + "=" * (action.nargs != 0) for flag in action.option_strings]
                arguments += [action.dest] * action.required
            elif not action.option_strings:
                forms = {None: "{}", "?": "{}=None", argparse.REMAINDER: "*{}"}
                arguments.append(forms[action.nargs].format(action.dest))
        described[parser.prog] = {"arguments": f"({', '.join(arguments)})", "flags": sorted(flags)}
    return described


def configuration():
    described = {}
    for key, option in options.OPTIONS.items():
        described[key] = str(option.default) if key == option.key else f"as {option.key}"
        try:
            option.parse("no such choice")
        except ValueError as expected:
            if key == option.key and (choices := str(expected).partition("one of ")[2]):
                described[f"{key} (choices)"] = choices.split(", ")
    s3_keys = (f"s3.{name}" for line in _SPELLINGS for name in line.split())
    return described | {"(others)": [options.JOB_PARAMETERS_KEY, *options.STORAGE_KEYS, *s3_keys]}


def routes():
    """The page's own files and routes may change."""
    served = JobRoutes(None, None, None, None, None).app.routes
    public = ("/jobs", "/v1/", "/metrics")
    return sorted(f"{each.method} {each.rule}" for each in served if each.rule.startswith(public))


# Comparing


def promises(listing):
    """Each as a path of names, with what is said of it. A class has its bases' members too."""
    defined = listing["definitions"]

    def whole(name):
        own, inherited = defined.get(name, {}), {}
        if isinstance(own, str):
            return own
        folded = {member: spelling for spelling in COMMONEST for member in own.get(spelling, ())}
        own = {member: each for member, each in own.items() if member not in COMMONEST} | folded
        bases = [*own.get(BASES, [])]
        for base in reversed(own.get(BASES, [])):
            inherited |= whole(base)
            bases += inherited.get(BASES, [])
        return inherited | own | {BASES: bases}

    def walk(path, node):
        yield path, node if isinstance(node, str) else ""
        if not isinstance(node, str):
            children = node.items() if isinstance(node, dict) else ((each, "") for each in node)
            for name, child in children:
                yield from walk((*path, name), child)

    return dict(walk((), listing | {"definitions": {name: whole(name) for name in defined}}))


def breaks(recorded, present):
    """A sentence for each change that could stop a program which works today."""
    old, new = promises(recorded), promises(present)
    found = []
    for path in sorted(old.keys() | new.keys()):
        if path[:-1] not in old or path[:-1] not in new:
            continue
        name = " > ".join(path)
        if path not in new:
            found.append(f"{name} is gone")
        elif path in old and not still_holds(old[path], new[path]):
            found.append(f"{name} was {old[path]}, and is {new[path]}")
        elif path not in old and new[path].startswith("abstract "):
            found.append(f"{name} is new and abstract, so today's subclasses lack it")
    return found


def still_holds(old, new):
    old_kinds, _, old_rest = old.partition("(")
    new_kinds, _, new_rest = new.partition("(")
    if old in (new, f"abstract {new}"):
        return True
    is_function = old_rest and new_rest and {*old_kinds.split()} <= {"static", "async"}
    return bool(is_function and old_kinds == new_kinds and takes_every_call(old_rest, new_rest))


def takes_every_call(*signatures):
    old, new = (parameters(ast.parse(f"def f({each}: pass").body[0].args) for each in signatures)
    kept = all(
        name in new and place in (None, new[name][0]) and default in (None, new[name][1])
        for name, (place, default) in old.items()
    )
    return kept and all(default for name, (_, default) in new.items() if name not in old)


def parameters(arguments):
    """By name: the place, unless it can only be named, and the default."""
    placed = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(placed) - len(arguments.defaults)) + arguments.defaults
    found = {each.arg: (n, defaults[n]) for n, each in enumerate(placed)}
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found[each.arg] = None, default
    found = {name: (n, default and ast.unparse(default)) for name, (n, default) in found.items()}
    stars = {"*": (len(placed), "()")} if arguments.vararg else {}
    return found | stars | ({"**": (None, "{}")} if arguments.kwarg else {})


# The listing


class Dumper(yaml.SafeDumper):
    def represent_list(self, names):
        return self.represent_sequence("tag:yaml.org,2002:seq", names, flow_style=True)

    def write_plain(self, text, split=True):
        super().write_plain(text, split=False)


Dumper.add_representer(list, Dumper.represent_list)


def recorded():
    return yaml.load(LISTING.read_text(), yaml.BaseLoader)


def record():
    present = describe()
    if problems := breaks(recorded(), present):
        advice = f"If one was never released, delete it from {LISTING.name} first."
        sys.exit("\n".join(["These changes would break users' programs:", *problems, advice]))
    LISTING.write_text(HEADER + yaml.dump(present, Dumper=Dumper, width=100))


if __name__ == "__main__":
    record()

"""Random jobs that are stopped, edited at random and resumed, against a plain model.

Run many cases with `PYTHONPATH=tests python -m support.random_edits FIRST COUNT`, or with one seed
to see its versions. Each start must be refused or give what the model gives, a harmless edit must
not be refused, and the check before the start must agree with it.
"""

import argparse
import copy
import itertools
import logging
import random
import sys
import tempfile
import types
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from support.deploys import Deploys, Refused

ADD = """
class {cls}(KeyedProcessFunction):
    def open(self, c): self.s = c.get_state(ValueStateDescriptor({state!r}, ANY))
    def process_element(self, p, ctx):
        b = self.s.value() or Balance()
        b.{field} += p[1] * {factor}
        self.s.update(b)
        yield p[0], b.{field}
"""
TOTAL = """
class {cls}(AggregateFunction):
    def create_accumulator(self): return (None, 0{more})
    def add(self, p, a): return (p[0], a[1] + p[1] * {factor}{more})
    def get_result(self, a): return a[:2]
    def merge(self, a, b): return a
"""
TIMED = (
    "events = events.assign_timestamps_and_watermarks("
    "after_each_record().with_timestamp_assigner(lambda r, _: r['t']))\n"
)
NO_OPS = ".filter(lambda p: p is not None)", ".map(lambda p: p)", ".map(tuple)"


@dataclass
class Operator:
    """`number` says which one it is, whatever else is edited."""

    number: int
    kind: str
    uid: str | None
    name: str | None
    cls: str
    steps: str = ""
    factor: int = 1
    key: str = "lambda p: p[0]"
    state: str = "total"
    size: int = 10
    trigger: str = ""
    more: str = ""


@dataclass
class Branch:
    scale: int
    sink: str
    operators: list[Operator]


@dataclass
class Job:
    branches: list[Branch] = field(default_factory=list)
    steps: str = ""
    module: str = "models_0"
    field_name: str = "total"
    extra_fields: int = 0
    parallelism: int = 1

    def operators(self, *kinds):
        found = [each for branch in self.branches for each in branch.operators]
        return [each for each in found if not kinds or each.kind in kinds]

    def model_text(self):
        extras = "".join(f"    extra_{n}: int = {n}\n" for n in range(self.extra_fields))
        head = "from dataclasses import dataclass\n@dataclass\nclass Balance:\n"
        return f"{head}    {self.field_name}: int = 0\n{extras}"

    def text(self):
        lines = [f"from {self.module} import Balance\n{TIMED}events = events{self.steps}"]
        for branch in self.branches:
            stream = f"events.map(lambda r: (r['k'], r['n'] * {branch.scale}))"
            for each in branch.operators:
                stream += f"{each.steps}.key_by({each.key})"
                if each.kind == "add":
                    lines.append(ADD.format(**vars(each), field=self.field_name))
                    stream += f".process({each.cls}())"
                elif each.kind == "window":
                    lines.append(TOTAL.format(**vars(each)))
                    windows = f"TumblingEventTimeWindows.of(Time.milliseconds({each.size}))"
                    stream += f".window({windows}){each.trigger}.aggregate({each.cls}())"
                elif each.kind == "reduce":
                    stream += f".reduce(lambda a, b: (a[0], a[1] + b[1] * {each.factor}))"
                else:
                    stream += f".{each.kind}(1)"
                stream += f".uid({each.uid!r})" * bool(each.uid)
                stream += f".name({each.name!r})" * bool(each.name)
            lines.append(f"out({stream}, {branch.sink!r})")
        return "\n".join(lines)


class Model:
    """State follows an operator's number."""

    def __init__(self):
        self._states = defaultdict(dict)

    def run(self, job, records):
        outputs = defaultdict(list)
        for record, branch in itertools.product(records, job.branches):
            pairs = [(record["k"], record["n"] * branch.scale)]
            for each in branch.operators:
                pairs = [result for pair in pairs for result in self._step(each, pair, record["t"])]
            outputs[branch.sink] += map(str, pairs)
        return {sink: sorted(lines) for sink, lines in outputs.items() if lines}

    def _step(self, operator, pair, time):
        state, (key, n) = self._states[operator.number], pair
        if operator.kind == "window":
            place = key, time - time % operator.size + operator.size
            state[place] = state.get(place, 0) + n * operator.factor
            return [(key, state.pop((key, end))) for key, end in list(state) if end <= time]
        if operator.kind == "add":
            state[key] = state.get(key, 0) + n * operator.factor
        elif operator.kind == "max":
            state[key] = max(state.get(key, n), n)
        else:
            state[key] = state[key] + n * operator.factor if key in state else n
        return [(key, state[key])]


class Editor:
    """Each edit returns False if the job has nothing that it applies to."""

    def __init__(self, rng):
        self.rng, self._numbers = rng, itertools.count(1)
        self._uid_share, self._name_share = rng.choice([0, 0, 0.5, 1]), rng.choice([0, 0.5, 1])
        self.shares_a_sink = rng.random() < 0.3

    def new_operator(self, kinds):
        rng, number = self.rng, next(self._numbers)
        uid = f"uid {number}" if rng.random() < self._uid_share else None
        name = f"name {number}" if rng.random() < self._name_share else None
        return Operator(number, rng.choice(kinds), uid, name, f"Class{number}")

    def _one(self, job, *kinds):
        return self.rng.choice(job.operators(*kinds) or [None])

    def _set(self, operator, **values):
        return bool(operator) and not vars(operator).update(values)

    # Harmless edits

    def body(self, job):
        return self._set(self._one(job, "add", "reduce", "window"), factor=next(self._numbers))

    def body_of_a_step(self, job):
        return self._set(self.rng.choice(job.branches), scale=next(self._numbers))

    def body_of_a_selector(self, job):
        return self._set(self._one(job), key="lambda p: str(p[0])")

    def stateless_step(self, job):
        target = self.rng.choice([job, *job.operators()])
        step = NO_OPS[0] if target is job else self.rng.choice(NO_OPS)
        return self._set(target, steps=self.rng.choice([target.steps + step, ""]))

    def name(self, job):
        return self._set(self._one(job), name=f"name {next(self._numbers)}")

    def class_name(self, job):
        return self._set(self._one(job, "add", "window"), cls=f"Class{next(self._numbers)}")

    def new_field(self, job):
        return self._set(job, extra_fields=job.extra_fields + 1)

    def moved_class(self, job):
        return self._set(job, module=f"models_{next(self._numbers)}")

    def new_branch(self, job):
        rng, number = self.rng, next(self._numbers)
        operators = [self.new_operator(["sum", "reduce", "add"]) for _ in range(rng.randrange(2))]
        operators.append(self.new_operator(["sum", "reduce", "add", "window"]))
        if self.shares_a_sink:
            branch = Branch(number, "out", operators)
        else:
            branch = Branch(rng.choice([1, number]), f"out {number}", operators)
        job.branches.insert(rng.randint(0, len(job.branches)), branch)
        return True

    def new_uid(self, job):
        operator = self._one(job)
        return not operator.uid and self._set(operator, uid=f"uid {operator.number}")

    def new_order(self, job):
        return not self.rng.shuffle(job.branches)

    def trigger(self, job):
        trigger = self.rng.choice(["", ".trigger(EventTimeTrigger())"])
        return self._set(self._one(job, "window"), trigger=trigger)

    def parallelism(self, job):
        return self._set(job, parallelism=job.parallelism % 3 + 1)

    # Edits that may be refused

    def inserted_operator(self, job):
        operators = self.rng.choice(job.branches).operators
        place, new = self.rng.randrange(len(operators)), self.new_operator(["sum", "add"])
        old = operators[place]
        # Before an unmarked twin, it gives the script in which the old one is still the first.
        if old.kind == new.kind == "sum" and not (old.uid or old.name):
            place += 1
        operators.insert(place, new)
        return True

    def exchanged_names(self, job):
        one, other = self._one(job), self._one(job)
        one.name, other.name = other.name, one.name
        return True

    def exchanged_sinks(self, job):
        one, other = self.rng.choices(job.branches, k=2)
        is_telling = one.scale != other.scale  # or else it is the same job in another order
        if is_telling:
            one.sink, other.sink = other.sink, one.sink
        return is_telling

    def state_name(self, job):
        return self._set(self._one(job, "add"), state=f"state {next(self._numbers)}")

    def field_name(self, job):
        return self._set(job, field_name=f"field_{next(self._numbers)}")

    def key_type(self, job):
        declared = self.rng.choice(["", ", Types.TUPLE([Types.STRING()])"])
        return self._set(self._one(job), key=f"lambda p: (p[0],){declared}")

    # Edits that must be refused

    def window_size(self, job):
        operator = self._one(job, "window")
        return self._set(operator, size=operator and operator.size * 2)

    def accumulator(self, job):
        operator = self._one(job, "window")
        return self._set(operator, more=operator and operator.more + ", 0")

    def reduction(self, job):
        return self._set(self._one(job, "sum"), kind="max")

    def removed_branch(self, job):
        return len(job.branches) > 1 and bool(job.branches.pop())


HARMLESS = (
    *("body", "body_of_a_step", "body_of_a_selector", "stateless_step", "name", "class_name"),
    *("new_field", "moved_class", "new_branch", "new_uid", "new_order", "trigger"),
)
DOUBTFUL = (
    *("inserted_operator", "exchanged_names", "exchanged_sinks"),
    *("state_name", "field_name", "key_type"),
)
FATAL = "window_size", "accumulator", "reduction", "removed_branch"
_RESCALING_SHARE = 0.005
"""Other workers are processes, which take a hundred times as long to start as the rest."""


def choose_edits(editor, job):
    """One of any kind, or several harmless ones with at most one of another kind behind them."""
    rng = editor.rng
    wanted = rng.choices(HARMLESS, k=rng.choice([0, 1, 1, 2, 3]))
    if rng.random() < _RESCALING_SHARE:
        wanted.append("parallelism")
    elif not wanted or rng.random() < 0.15:
        others = rng.choice([DOUBTFUL, FATAL])
        # A fatal edit needs saved state, and the exchange of two marks needs others that stay.
        wanted = [] if others is FATAL else [each for each in wanted if each in HARMLESS[4:8]]
        wanted.append(rng.choice(others))
    return [name for name in wanted if getattr(editor, name)(job)]


def check(seed, verbose=False):
    """Returns how often each outcome came."""
    rng = random.Random(seed)
    editor, job, model, outcomes = Editor(rng), Job(), Model(), Counter()
    for _ in range(rng.randint(1, 3)):
        editor.new_branch(job)
    times = itertools.accumulate(iter(lambda: rng.randrange(4), None))
    with tempfile.TemporaryDirectory() as folder:
        deploys, records = Deploys(folder, {"execution.native-tier": "off"}), []
        for deploy in range(3):
            edited = copy.deepcopy(job)
            edits = choose_edits(editor, edited) if deploy else []
            new = [{"k": key, "n": rng.randint(1, 9), "t": next(times)} for key in "abab"]
            records += new
            story = f"seed {seed}, deploy {deploy}, {edits}:\n{edited.text()}"
            print(story) if verbose else None
            try:
                _deploy(deploys, edited, new)
            except Refused as refusal:
                # Edits to all that tells alike operators apart leave two matches possible.
                may_be_unclear = len(edits) > 1 and "may belong to" in str(refusal)
                may_be_unclear &= editor.shares_a_sink or "new_branch" in edits
                is_harmless = {*edits}.isdisjoint((*DOUBTFUL, *FATAL))
                is_harmless &= not _replaces_an_aggregate(job, edited)
                assert may_be_unclear or not is_harmless, f"{story}\nwas refused: {refusal}"
                outcomes["unclear" if is_harmless else "refused"] += 1
                continue
            except AssertionError as error:
                raise AssertionError(f"{story}\nthe check disagrees: {error}") from None
            assert {*edits}.isdisjoint(FATAL), f"{story}\nwas not refused"
            expected = model.run(edited, records)
            assert deploys.outputs == expected, f"{story}\n{deploys.outputs} is not {expected}"
            job, records = edited, []
            outcomes["resumed"] += bool(deploy)
    return outcomes


def _replaces_an_aggregate(job, edited):
    """With another class name and another body, it is another function for all that one can see."""
    before = {each.number: each for each in job.operators("window")}
    return any(
        old.cls != new.cls and old.factor != new.factor
        for new in edited.operators("window")
        if (old := before.get(new.number))
    )


def _deploy(deploys, job, records):
    module = sys.modules[job.module] = types.ModuleType(job.module)
    module.__file__ = f"{job.module}.py"
    try:
        exec(job.model_text(), vars(module))
        deploys.run(job.text(), records, parallelism=job.parallelism)
    finally:
        del sys.modules[job.module]


def _outcome(seed):
    logging.getLogger("headrace").disabled = True
    try:
        return check(seed)
    except AssertionError as error:
        print(error, flush=True)
        return Counter(["FAILED"])


def main():
    parser = argparse.ArgumentParser(prog="python -m support.random_edits", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    asked = parser.parse_args()
    if asked.count is None:
        print(check(asked.first, verbose=True))
        return 0
    seeds = range(asked.first, asked.first + asked.count)
    with ProcessPoolExecutor(asked.processes) as pool:
        totals = sum(pool.map(_outcome, seeds, chunksize=10), Counter())
    print(f"{asked.count - totals['FAILED']} of {asked.count} cases passed: {dict(totals)}")
    return bool(totals["FAILED"])


if __name__ == "__main__":
    sys.exit(main())

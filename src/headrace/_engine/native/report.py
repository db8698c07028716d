"""Which tier runs an operator, and why, in words."""

import os
from collections.abc import Iterator

from headrace._engine.effects.summary import Effect
from headrace._engine.native.compiler.paths import Site
from headrace._engine.native.parsers import takes_parsers
from headrace._engine.native.planning import Plan
from headrace._engine.operators.chain import Link
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator


def located(site: Site | Effect) -> str:
    place = f"{os.path.basename(site.file)}, line {site.line}" if site.file else "it"
    return f"{place} {site.reason}"


def verdict(plan: Plan, link: Link) -> str:
    if isinstance(link.operator, SourceOperator):
        is_parsed = takes_parsers(link.operator.source) and (link, None) in plan.streams
        return "parsed natively" if is_parsed else "read by the interpreter"
    if isinstance(link.operator, SinkOperator):
        return "interpreted, as every sink is"
    if link not in plan.stages:
        site = plan.verdicts.get(link)
        return f"interpreted: {located(site)}" if site else "interpreted"
    sites = [site for kernel in plan.stages[link].kernels.values() for site in kernel.sites]
    first_by_line = {site[:2]: site for site in reversed(sites) if not site.is_foreseen}
    exceptions = "; ".join(map(located, sorted(first_by_line.values())))
    return f"native, except where {exceptions}" if exceptions else "native"


def verdicts(plan: Plan) -> Iterator[str]:
    for part in plan.parts:
        if isinstance(part, Link):
            yield f"{part.operator.context.name} is {verdict(plan, part)}"

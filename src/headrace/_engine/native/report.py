"""Which tier runs an operator, and why, in words."""

import os
from collections.abc import Iterator

import headrace
from headrace._engine.effects.summary import Effect
from headrace._engine.native.compiler.paths import Site
from headrace._engine.native.parsers import takes_parsers
from headrace._engine.native.planning import Plan
from headrace._engine.operators.chain import Link
from headrace._engine.operators.source import SourceOperator

_PACKAGE = os.path.dirname(headrace.__file__) + os.sep


def located(site: Site | Effect) -> str:
    is_users = site.file and not site.file.startswith(_PACKAGE)
    place = f"{os.path.basename(site.file)}, line {site.line}" if is_users else "it"
    return f"{place} {site.reason}"


def verdict(plan: Plan, link: Link) -> str:
    if isinstance(link.operator, SourceOperator):
        is_parsed = takes_parsers(link.operator.source) and (link, None) in plan.streams
        return "parsed natively" if is_parsed else "read by the interpreter"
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

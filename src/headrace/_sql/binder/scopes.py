"""The columns that a name may mean."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from headrace._sql.errors import SqlError, suggestion, unsupported
from headrace._sql.expressions import Expr, constant, substituted
from headrace._sql.functions import apply
from headrace._sql.plan import Plan
from headrace._sql.syntax.tree import Path
from headrace._sql.types import STRING


class Visible(NamedTuple):
    table: Path
    name: str
    expr: Expr
    needs_table: bool = False
    """True for a column of a `USING`, whose bare name means the merged column."""

    def is_in(self, table: Path) -> bool:
        return self.table[-len(table) :] == table if table else not self.needs_table


@dataclass(frozen=True)
class Scope:
    columns: tuple[Visible, ...] = ()
    outer: Scope | None = None
    """That of the enclosing query. It serves only to explain what cannot be done."""

    @staticmethod
    def of(plan: Plan, table: Path = ()) -> Scope:
        pairs = zip(plan.names, plan.columns, strict=True)
        return Scope(tuple(Visible(table, name, column) for name, column in pairs))

    def moved(self, columns: list[Expr]) -> Scope:
        """The scope as it is once column `i` has become `columns[i]`."""

        def move(expr: Expr) -> Expr:
            index = getattr(expr, "index", None)
            return substituted(expr, columns) if index is None else columns[index]

        return Scope(
            tuple(each._replace(expr=move(each.expr)) for each in self.columns), self.outer
        )

    def inside(self, outer: Scope | None) -> Scope:
        return replace(self, outer=outer)

    def find(self, parts: Path) -> Expr | None:
        """`a.b` is the column `b` of a table `a`, or else the field `b` of a column `a`."""
        for split in reversed(range(len(parts))):
            table, name = parts[:split], parts[split]
            found = [each for each in self.columns if each.name == name and each.is_in(table)]
            if len({each.expr for each in found}) > 1:
                choices = " or ".join(".".join((*each.table[-1:], name)) for each in found)
                raise SqlError(f"The column '{name}' is ambiguous. It may be {choices}.")
            if found:
                expr = found[0].expr
                for field in parts[split + 1 :]:
                    expr = apply("FIELD", expr, constant(field, STRING))
                return expr
        return None

    def resolve(self, parts: Path) -> Expr:
        if (found := self.find(parts)) is not None:
            return found
        outer = self.outer
        while outer is not None:
            if outer.find(parts) is not None:
                raise unsupported(
                    "a column of the outer query at this place",
                    advice="A subquery may use its direct outer query in the top of its WHERE.",
                )
            outer = outer.outer
        candidates = self.all_of(parts[:-1])
        hint = suggestion(parts[-1], (each.name for each in candidates))
        if candidates and not hint:
            hint = f" The columns are {_listed(each.name for each in candidates)}."
        raise SqlError(f"There is no column '{'.'.join(parts)}'.{hint}")

    def all_of(self, table: Path) -> list[Visible]:
        """What `*` or `table.*` stands for."""
        if (found := [each for each in self.columns if each.is_in(table)]) or not table:
            return found
        if (row := self.find(table)) is not None and row.type.name == "ROW":
            names = row.type.names
            return [
                Visible((), each, apply("FIELD", row, constant(each, STRING))) for each in names
            ]
        tables = {each.table[-1] for each in self.columns if each.table}
        raise SqlError(f"There is no table '{table[-1]}' here.{suggestion(table[-1], tables)}")


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:20]) + (" and more" if len(distinct) > 20 else "")


def unique_names(names: Iterable[str]) -> list[str]:
    """As in Flink, a repeated name gets a number, from 0."""
    result: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in result:
            candidate, number = f"{name}{number}", number + 1
        result[candidate] = None
    return list(result)


class Relation(NamedTuple):
    plan: Plan
    scope: Scope

"""Runs the cases in `tests/sql/reference`, on headrace or on Flink.

A case has some of these keys. Each line or statement is an item, with a result of its own.

- `sql`: statements, each of which ends a line with a semicolon. `{folder}` is an empty folder.
- `tables`: Python expressions that make a `Table`.
- `values`: SQL expressions over the table that `over` names, or `python_values` for the Table API.
- `files`: texts to put in the folder first. `written` names folders whose lines are then read.
- `batch` and `ordered`: whether to use batch mode, and whether the order of rows counts.
- `rows_only`: the schema is left out, since it differs in marks such as NOT NULL.

To record the cases that have no results yet, run this file with a Python that has apache-flink. It
listens on every interface, so do that in a network namespace that has only loopback.
"""

import json
import re
import tempfile
import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "sql" / "reference"
ERROR = "error"


def read_cases(path):
    return tomllib.loads(path.read_text("utf-8"))


TABLES = read_cases(FOLDER / "tables.toml")
FILES = sorted(set(FOLDER.glob("*.toml")) - {FOLDER / "tables.toml"})


def recorded(path):
    results = path.with_suffix(".json")
    return json.loads(results.read_text("utf-8")) if results.exists() else {}


def _lines(text):
    return [each.strip() for each in re.split(r"\n(?! )", text) if each.strip()]


class Run:
    """`errors` are the exceptions that count as an item's result."""

    def __init__(self, package, case, folder, settings=(), errors=Exception):
        self.case, self.folder, self.errors, self.problems = case, folder, errors, {}
        modules = (
            "common",
            "table",
            "table.expression",
            "table.expressions",
            "table.window",
            "table.udf",
        )
        self.names = {}
        for each in modules:
            exec(f"from {package}.{each} import *", self.names)
        modes = self.names["EnvironmentSettings"]
        mode = modes.in_batch_mode() if case.get("batch") else modes.in_streaming_mode()
        self.names["t"] = self.tables = self.names["TableEnvironment"].create(mode)
        usual = {"parallelism.default": "1", "table.local-time-zone": case.get("zone", "UTC")}
        for key, value in (usual | dict(settings)).items():
            self.tables.get_config().set(key, value)
        for name, text in case.get("files", {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        for name, table in TABLES.items():
            if re.search(rf"\b{name}\b", str(case).replace("\\n", " ")):
                (folder / f"{name}.csv").write_text(table["rows"], "utf-8")
                self.tables.execute_sql(
                    f"CREATE TEMPORARY TABLE {name} ({table['columns']}) WITH ('connector' = "
                    f"'filesystem', 'path' = '{folder / name}.csv', 'format' = 'csv', "
                    "'csv.null-literal' = '?')"
                )
                self.names[name] = self.tables.from_path(name)

    def results(self):
        """Each item's text, with its result."""
        case, found = self.case, {}
        for each in filter(None, map(str.strip, re.split(r";\n", case.get("sql", "")))):
            key = " ".join(each.split())
            key += " (again)" * sum(other.startswith(key) for other in found)
            found[key] = self._attempt(key, partial(self._statement, each))
        for each in _lines(case.get("tables", "")):
            table = partial(self._evaluate, each)
            found[each] = self._attempt(each, lambda table=table: self._table(table()))
        for name in case.get("written", ()):
            parts = (each for each in (self.folder / name).rglob("part-*"))
            found[name] = sorted(
                f"{part.parent.relative_to(self.folder)}: {line}"
                for part in parts
                for line in part.read_text("utf-8").splitlines()
            )
        for key, select in ("values", self._select), ("python_values", self._python_select):
            items = _lines(case.get(key, ""))
            types = {e: self._attempt(e, partial(self._type, select, e)) for e in items}
            values = self._values(select, [each for each in items if types[each] != ERROR])
            found |= {e: [types[e], *values[e]] if e in values else ERROR for e in items}
        return found

    def _attempt(self, item, work):
        try:
            return work()
        except self.errors as error:
            self.problems[item] = error
            return ERROR

    def _evaluate(self, text):
        return eval(f"({text})", self.names)

    def _statement(self, text):
        text = text.replace("{folder}", str(self.folder))
        if re.match(r"SELECT|WITH|VALUES|\(", text):
            return self._table(self.tables.sql_query(text))
        result = self.tables.execute_sql(text)
        if re.match("SHOW|DESC", text):
            rows = (json.dumps(list(row)) for row in result.collect())
            return [each.replace(str(self.folder), "{folder}") for each in rows]
        result.wait()
        return "done"

    def _table(self, table):
        """Its columns, and then its final rows. As text, since Flink cannot collect every type."""
        schema, column = table.get_resolved_schema(), self.names["col"]
        text = self.names["DataTypes"].STRING()
        names = enumerate(schema.get_column_names())
        texts = table.select(*(column(name).cast(text).alias(f"c{n}") for n, name in names))
        counts, rows = Counter(), []
        for row in texts.execute().collect():
            rows.append(" | ".join("<NULL>" if each is None else each for each in row))
            counts[rows[-1]] += -1 if row.get_row_kind().value % 2 else 1
        rows = rows if self.case.get("ordered") else sorted(counts.elements())
        return rows if self.case.get("rows_only") else [" ".join(str(schema).split()), *rows]

    def _select(self, items):
        columns = ", ".join(f"{each} AS v{n}" for n, each in enumerate(items))
        return self.tables.sql_query(f"SELECT {columns} FROM {self.case['over']}")

    def _python_select(self, items):
        columns = (self._evaluate(each).alias(f"v{n}") for n, each in enumerate(items))
        return self.names[self.case["over"]].select(*columns)

    def _type(self, select, item):
        return str(select([item]).get_resolved_schema()).splitlines()[1].strip()[5:]

    def _values(self, select, items):
        """All in one job, which is halved until what fails is alone."""
        if not items:
            return {}
        column, text = self.names["col"], self.names["DataTypes"].STRING()

        def run():
            texts = (column(f"v{n}").cast(text).alias(f"c{n}") for n in range(len(items)))
            return list(select(items).select(*texts).execute().collect())

        rows = self._attempt(items[0] if len(items) == 1 else None, run)
        if rows != ERROR:
            return {each: [row[n] for row in rows] for n, each in enumerate(items)}
        half = len(items) // 2
        return (
            self._values(select, items[:half]) | self._values(select, items[half:]) if half else {}
        )


def write_results(path, results):
    def case(items):
        spell = partial(json.dumps, ensure_ascii=False)
        return ",\n".join(f"  {spell(item)}: {spell(result)}" for item, result in items.items())

    text = ",\n".join(f'"{name}": {{\n{case(items)}\n}}' for name, items in results.items())
    path.with_suffix(".json").write_text(f"{{\n{text}\n}}\n", "utf-8")


def record():
    for path in FILES:
        results = recorded(path)
        for name, case in read_cases(path).items():
            if name not in results:
                with tempfile.TemporaryDirectory() as folder:
                    run = Run("pyflink", case, Path(folder))
                    results[name] = run.results()
                write_results(path, results)
                for item, error in run.problems.items():
                    causes = re.findall(r"\w+(?:Exception|Error): .*", str(error)) or [repr(error)]
                    print(f"{name}: {item}: {causes[-1][:200]}", flush=True)


if __name__ == "__main__":
    record()

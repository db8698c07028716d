"""A catalog and its settings, against which statements are planned and run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from headrace._engine.core import options
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.settings import COMMAND_LINE
from headrace._sql import alterations, commands, jobs
from headrace._sql.binder.definitions import bind_table
from headrace._sql.binder.inserts import BoundInsert, bind_insert
from headrace._sql.binder.queries import QueryBinder
from headrace._sql.catalog import Catalog
from headrace._sql.errors import SqlError, located, unsupported
from headrace._sql.functions.logic import DATABASE
from headrace._sql.limits import deep_stack
from headrace._sql.plan import Plan
from headrace._sql.results import OK, Result, listing
from headrace._sql.settings import RUNTIME_MODE, TableSettings, read_settings
from headrace._sql.syntax import tree
from headrace._sql.zones import SESSION_ZONE
from headrace.datastream import StreamExecutionEnvironment


class Session:
    def __init__(
        self, env: StreamExecutionEnvironment, configuration: Configuration, catalog: Catalog
    ) -> None:
        self.env, self.configuration, self.catalog = env, configuration, catalog

    @property
    def settings(self) -> TableSettings:
        entries = self.configuration.to_dict()
        mode = entries.get(RUNTIME_MODE) or self.env._settings[options.RUNTIME_MODE]
        return read_settings(COMMAND_LINE | entries, is_batch=mode.lower() == "batch")

    @contextmanager
    def planning(self) -> Iterator[QueryBinder]:
        settings = self.settings
        token, other = SESSION_ZONE.set(settings.zone), DATABASE.set(self.catalog.current[1])
        try:
            with deep_stack():
                yield QueryBinder(self.catalog, settings.is_batch)
        finally:
            SESSION_ZONE.reset(token)
            DATABASE.reset(other)

    def configured_env(self) -> StreamExecutionEnvironment:
        self.env.configure(self.configuration)
        return self.env

    def bind(self, query: tree.Source) -> Plan:
        with self.planning() as binder:
            return binder.query(query)

    def run(self, work: Plan | Sequence[BoundInsert]) -> Result:
        start: Callable[[], Result]
        with self.planning():
            if isinstance(work, Plan):
                start = jobs.run_query(self.configured_env(), self.settings, work)
            else:
                start = jobs.run_inserts(self.configured_env(), self.settings, work)
        return start()

    def explain(self, work: Plan | Sequence[BoundInsert]) -> str:
        with self.planning():
            return jobs.explain(self.env, self.settings, work)

    def work_of(
        self, node: tree.Query | tree.Insert | tree.StatementSet
    ) -> Plan | list[BoundInsert]:
        with self.planning() as binder:
            if isinstance(node, tree.StatementSet):
                return [bind_insert(binder, each) for each in node.inserts]
            return (
                [bind_insert(binder, node)] if isinstance(node, tree.Insert) else binder.query(node)
            )

    def execute(self, node: tree.Statement) -> Result:
        with located(node.place):
            if isinstance(node, tree.Query | tree.Insert | tree.StatementSet):
                return self.run(self.work_of(node))
            if isinstance(node, tree.Explain):
                text = self.explain(self.work_of(node.statement))
                return listing(["result"], [[text]])._replace(is_text=True)
            if isinstance(node, tree.Create) and node.kind == "TABLE" and node.query:
                return self._create_as(node, node.query)
            if isinstance(node, tree.Setting):
                return self._set(node)
            with self.planning() as binder:
                if isinstance(node, tree.Show):
                    return commands.show(binder, node)
                if isinstance(node, tree.Create):
                    commands.create(binder, node)
                elif isinstance(node, tree.Alter):
                    alterations.alter(binder, node)
            if isinstance(node, tree.Drop):
                commands.drop(self.catalog, node)
            elif isinstance(node, tree.Use):
                commands.use(self.catalog, node)
            return OK

    def _create_as(self, node: tree.Create, query: tree.Source) -> Result:
        if node.if_absent and self.catalog.has(node.path, node.is_temporary):
            return OK
        if any(each.type and not each.metadata_key for each in node.definition.columns):
            raise unsupported(
                "stored columns in CREATE TABLE ... AS", advice="The query gives them."
            )
        plan = self.bind(query)
        columns = map(tree.ColumnDefinition, plan.names, plan.types)
        definition = replace(node.definition, columns=(*node.definition.columns, *columns))
        insert = tree.Insert(tree.TableName(node.path), tree.Planned(plan), plan.names)
        table = None
        with self.planning() as binder:
            # A query that is refused leaves no table behind.
            if dict(definition.options).get("connector"):
                table = bind_table(node.path[-1], definition, self.catalog.functions)
                self.explain([bind_insert(binder, insert, table)])
            else:  # the catalog gives the connector
                self.explain(plan)
        if node.replaces:  # as in Flink, only the definition goes, and files stay
            self.catalog.remove(node.path, "TABLE", node.is_temporary)
        self.catalog.add(node.path, definition, node.is_temporary)
        if table is None:
            return self.run(self.work_of(insert))
        with self.planning() as binder:  # a temporary table may hide the new one
            inserts = [bind_insert(binder, insert, table)]
        return self.run(inserts)

    def _set(self, node: tree.Setting) -> Result:
        configuration = self.configuration
        if node.is_reset:
            for key in [node.key] if node.key else configuration.key_set():
                configuration.remove_config(key)
        elif node.key is None or node.value is None:
            return listing(["key", "value"], sorted(configuration.to_dict().items()))
        else:
            changed = Configuration(configuration).set_string(node.key, node.value)
            Session(self.env, changed, self.catalog).check_settings()
            configuration.set_string(node.key, node.value)
        return OK

    def check_settings(self) -> None:
        try:
            self.env._settings.copy().update(self.configuration.to_dict())
        except InvalidJobError as error:
            raise SqlError(str(error)) from None
        with self.planning():
            pass

"""Where a job is built, and from where it is run."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable
from typing import Any, NoReturn, overload

from headrace._engine.client.launch import Job
from headrace._engine.client.refusals import starting
from headrace._engine.core import options
from headrace._engine.core.arguments import require_instance, require_path
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.functions import as_function
from headrace._engine.core.generics import Loosely, R
from headrace._engine.core.io_functions import ParallelSourceFunction, SourceFunction
from headrace._engine.core.settings import Settings
from headrace._engine.core.sources import Source
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.core.watermarks import WatermarkStrategy
from headrace._engine.explain.plan_text import plan_as_json
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.source_function import SourceFunctionOperator
from headrace._engine.plan.graph import Node, Origin
from headrace._engine.plan.planner import plan_job
from headrace._engine.process.scripts import ScriptIdentity
from headrace.common.job_client import JobClient
from headrace.common.job_execution_result import JobExecutionResult
from headrace.datastream._environment_settings import EnvironmentSettings
from headrace.datastream._streams.base import UNTYPED
from headrace.datastream._streams.stream import DataStream
from headrace.datastream.connectors._collection import CollectionSource
from headrace.datastream.connectors.file_system import FileSource, StreamFormat

__all__ = ["StreamExecutionEnvironment"]

_EXECUTIONS = itertools.count(1)
_OWN_SOURCE = (
    "Use from_source(), with a bundled source or a subclass of Source in "
    "headrace.datastream.connectors.base."
)


class StreamExecutionEnvironment(EnvironmentSettings):
    """Builds a job and runs it. Every script starts with one of these.

    Get it from `get_execution_environment`, add sources and operators, and call `execute`.

    Examples:
        >>> env = StreamExecutionEnvironment.get_execution_environment()
        >>> list(env.from_collection(["a", "b"]).map(str.upper).execute_and_collect())
        ['A', 'B']
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._nodes: list[Node] = []

    @staticmethod
    def get_execution_environment(
        configuration: Configuration | None = None,
    ) -> StreamExecutionEnvironment:
        """Return a new environment that has no operators yet.

        `configuration` sets options, such as `parallelism.default`, for the jobs that it runs.
        """
        return StreamExecutionEnvironment(Settings.load(configuration))

    @overload
    def from_source(
        self,
        source: Source[R],
        watermark_strategy: WatermarkStrategy,
        source_name: str,
        type_info: None = None,
    ) -> DataStream[R]: ...
    @overload
    def from_source(
        self,
        source: Source,
        watermark_strategy: WatermarkStrategy,
        source_name: str,
        type_info: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def from_source(
        self,
        source: Source,
        watermark_strategy: WatermarkStrategy,
        source_name: str,
        type_info: TypeInformation | None = None,
    ) -> DataStream:
        """Return the records of a source, such as a `KafkaSource` or a `FileSource`.

        The strategy keeps a watermark for each of the source's splits. With `type_info`, the
        records are converted to that type.

        A type checker knows the records of a source that decodes them with `TypedJson`. For other
        sources, add an annotation, as in `orders: DataStream[Order] = env.from_source(...)`.
        """
        call = "from_source"
        require_instance(call, watermark_strategy, WatermarkStrategy)
        produced = require_instance(call, source, Source).get_produced_type()
        node = Node(SourceOperator(source), require_instance(call, source_name, str), [])
        if type_info is not None and repr(
            require_instance(call, type_info, TypeInformation)
        ) != repr(produced):
            node.converts_to = type_info
        stream = self._add(node, type_info or produced or UNTYPED)
        if watermark_strategy == WatermarkStrategy.no_watermarks():
            return stream
        assigner = Node(WatermarkAssigner(watermark_strategy), "", [stream._origins], part_of=node)
        return DataStream(self, self._add(assigner, stream._type)._origins, stream._type, node)

    @overload
    def from_collection(
        self, collection: Iterable[Loosely[R]], type_info: None = None
    ) -> DataStream[R]: ...
    @overload
    def from_collection(
        self, collection: Iterable[Any], type_info: TypeInformation | None
    ) -> DataStream[Any]: ...
    def from_collection(
        self, collection: Iterable[Any], type_info: TypeInformation | None = None
    ) -> DataStream:
        """Return a stream of the items that the collection has now, in order, from one subtask.

        With `type_info`, the items are converted to that type.

        Examples:
            >>> site_and_level = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
            >>> rows = env.from_collection([("weir", 3)], site_and_level)
            >>> list(rows.map(lambda row: row.level).execute_and_collect())
            [3]
        """
        source = CollectionSource(collection, type_info)
        stream = self.from_source(source, WatermarkStrategy.no_watermarks(), "Collection Source")
        return stream.force_non_parallel()

    def read_text_file(
        self, file_path: str | os.PathLike[str], charset_name: str = "UTF-8"
    ) -> DataStream[str]:
        """Return the lines of a file, or of every file in a folder, without their line ends."""
        lines = StreamFormat.text_line_format(charset_name)
        source = FileSource.for_record_stream_format(lines, file_path).build()
        return self.from_source(source, WatermarkStrategy.no_watermarks(), "Text File Source")

    @overload
    def add_source(
        self,
        source_func: SourceFunction[R],
        source_name: str = "Custom Source",
        type_info: None = None,
    ) -> DataStream[R]: ...
    @overload
    def add_source(
        self,
        source_func: SourceFunction | Source,
        source_name: str = "Custom Source",
        type_info: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    def add_source(
        self,
        source_func: SourceFunction | Source,
        source_name: str = "Custom Source",
        type_info: TypeInformation | None = None,
    ) -> DataStream:
        """Return the records that a `SourceFunction` emits.

        It runs in one subtask, unless it is a `ParallelSourceFunction`.
        """
        if isinstance(source_func, Source):
            no_watermarks = WatermarkStrategy.no_watermarks()
            return self.from_source(source_func, no_watermarks, source_name, type_info)
        call = "add_source"
        function = as_function(call, source_func, SourceFunction)
        if type_info is not None:
            require_instance(call, type_info, TypeInformation)
        name = require_instance(call, source_name, str)
        node = Node(SourceFunctionOperator(function), name, [], type_info)
        stream = self._add(node, type_info or UNTYPED)
        return (
            stream if isinstance(function, ParallelSourceFunction) else stream.force_non_parallel()
        )

    def create_input(
        self, input_format: object, type_info: TypeInformation | None = None
    ) -> DataStream:
        """Return the records of an `AvroInputFormat`. No other input format is supported."""
        if create_source := getattr(type(input_format), "_create_source", None):
            return self.add_source(create_source(input_format), type_info=type_info)
        raise UnsupportedError(f"create_input() takes no format but AvroInputFormat. {_OWN_SOURCE}")

    def add_python_file(self, file_path: str | os.PathLike[str]) -> None:
        """Let the job's functions import from this module, folder, zip file or wheel."""
        path = os.path.abspath(require_path("add_python_file", file_path))
        if not os.path.exists(path):
            raise InvalidJobError(f"add_python_file() finds nothing at {path}")
        self._settings.python_files.append(path)
        entry = os.path.dirname(path) if path.endswith(".py") else path
        if entry not in sys.path:
            sys.path.append(entry)

    def add_python_archive(self, archive_path: str, target_dir: str | None = None) -> NoReturn:
        """Raise `UnsupportedError`. Unpack the archive in the script's working folder instead."""
        raise UnsupportedError(
            "add_python_archive() is not supported. Workers share the script's working folder, "
            "so unpack the archive there."
        )

    def execute(self, job_name: str | None = None) -> JobExecutionResult:
        """Run the job to its end, resuming from its newest checkpoint if it has one.

        The name finds the job's checkpoints. Without one it is the script's name and the number
        of this call. For a detached job on Ray, it returns once the job is submitted.
        """
        job = self._new_job("execute", job_name)
        if job.is_detached:
            job.start()
            return JobExecutionResult(JobClient(job).get_job_id(), 0, {})
        job.run()
        return JobClient(job).get_job_execution_result().result()

    def execute_async(self, job_name: str | None = None) -> JobClient:
        """Start the job in the background, and return a client that can watch or stop it."""
        job = self._new_job("execute_async", job_name)
        job.start()
        return JobClient(job)

    def get_execution_plan(self) -> str:
        """Return the operators that have been added so far, as JSON in Flink's layout."""
        return plan_as_json(plan_job("", self._nodes, self._settings)[0])

    def close(self) -> None:
        """Do nothing, because an environment holds no resources between jobs."""

    def _add(self, node: Node, record_type: TypeInformation) -> DataStream:
        self._nodes.append(node)
        return DataStream(self, (Origin(node),), record_type, node)

    def _new_job(self, call: str, name: str | None) -> Job:
        """As in Flink, the next job starts with no operators, but may reuse this one's streams."""
        nodes, self._nodes = self._nodes, []
        if name is not None:
            require_instance(call, name, str)
        unnamed = f"{_script_name()}-{next(_EXECUTIONS)}"
        name = name or self._settings[options.JOB_NAME]
        settings = self._settings.copy()
        settings[options.JOB_NAME] = name or unnamed
        with starting():
            plan, serializer = plan_job(name or unnamed, nodes, settings)
            plan.script = None if name else ScriptIdentity.of_this_script()
            return Job(plan, serializer)


def _script_name() -> str:
    folder, file_name = os.path.split(getattr(sys.modules["__main__"], "__file__", None) or "job")
    stem = os.path.splitext(file_name)[0]
    return os.path.basename(os.path.abspath(folder)) if stem == "__main__" else stem

"""A context for a sink that a test drives by hand."""

import uuid
from types import SimpleNamespace

from headrace.common import Types
from headrace.datastream.connectors.base import SinkContext


class SomeContext(SinkContext):
    def __init__(self, staging_folder=None, attempt=0):
        self._folder, self._attempt, self._id = staging_folder, attempt, uuid.uuid4().hex

    def get_runtime_context(self):
        return SimpleNamespace(get_index_of_this_subtask=lambda: 0)

    def get_record_type(self):
        return Types.PICKLED_BYTE_ARRAY()

    def get_run_id(self):
        return "run"

    def get_attempt(self):
        return 1, self._attempt

    def get_writer_id(self):
        return self._id

    def get_staging_folder(self):
        return self._folder and str(self._folder)

    def current_processing_time(self):
        return 0

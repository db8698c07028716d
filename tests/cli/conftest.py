import textwrap

import pytest

from support.counting import counting  # noqa: F401
from support.processes import shell  # noqa: F401

PREAMBLE = """\
import logging, sys
from headrace.common import Configuration
from headrace.datastream import CheckpointingMode, StreamExecutionEnvironment
env = StreamExecutionEnvironment.get_execution_environment()
"""


@pytest.fixture
def script(tmp_path):
    """Writes a file, by default job.py with `env` at hand."""

    def write(text, name="job.py", preamble=PREAMBLE):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(preamble + textwrap.dedent(text))
        return name

    return write

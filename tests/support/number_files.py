"""Two small jobs, for a folder on any file system."""

from headrace.datastream.connectors import NumberSequenceSource
from support.interrupted import file_source, read
from support.jobs import collect, file_sink, new_env


def write_numbers(output, settings=None, parallelism=1):
    """Those below 100."""
    env = new_env(settings, parallelism)
    read(env, NumberSequenceSource(0, 99)).sink_to(file_sink(output))
    env.execute("numbers")


def read_numbers(folder, settings=None):
    return sorted(map(int, collect(read(new_env(settings), file_source(folder).build()))))

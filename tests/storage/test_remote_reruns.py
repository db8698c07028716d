"""A finished job with its input, output and checkpoints on a server is run again."""

import io

import pytest

from headrace._engine.storage.uris import storage_for
from headrace.errors import RestoreError
from support.jobs import file_sink, new_env


def test_a_finished_job_publishes_its_input_once(remote):
    storage = storage_for(remote)

    def put(text):
        storage.delete(f"{remote}/in/a")
        storage.write_durably(f"{remote}/in/a", io.BytesIO(text), len(text))

    def run():
        env = new_env({"execution.checkpointing.dir": f"{remote}/checkpoints"})
        env.read_text_file(f"{remote}/in").sink_to(file_sink(f"{remote}/out"))
        env.execute("job")
        paths = (f"{remote}/out/{entry.name}" for entry in storage.list(f"{remote}/out"))
        return sorted(map(storage.read_bytes, paths))

    put(b"1\n")
    assert run() == run() == [b"1\n"]
    put(b"1\n")
    assert run() == [b"1\n"]
    put(b"1\n2\n")
    with pytest.raises(RestoreError, match="overlaps"):
        run()
    storage.delete(f"{remote}/out")
    assert run() == [b"1\n2\n"]
    put(b"3\n")
    assert run() == [b"1\n2\n", b"3\n"]

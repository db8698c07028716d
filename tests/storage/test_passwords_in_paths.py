"""A path with a password is refused, and the message does not repeat the password."""

from pathlib import Path

import pytest

from headrace.errors import InvalidJobError
from support.jobs import file_sink, new_env


@pytest.mark.parametrize("use", ["source", "sink", "checkpoints", "start"])
@pytest.mark.parametrize(
    "path",
    [
        "hdfs://me:hush@127.0.0.1:1/path",
        "hdfs://me:hush/hush@hush@127.0.0.1:1/path",
        "s3://id:hush@hush@bucket/path",
        "s3://bucket/path?X-Amz-Signature=hush",
        "https://me:hush@127.0.0.1:1/path",
        Path("s3a://id:hush@bucket/path"),
    ],
    ids=str,
)
def test_a_path_with_a_password_is_refused_without_showing_it(monkeypatch, tmp_path, path, use):
    monkeypatch.chdir(tmp_path)
    keys = {"checkpoints": "execution.checkpointing.dir", "start": "execution.state-recovery.path"}
    env = new_env({keys[use]: path} if use in keys else {})
    with pytest.raises(InvalidJobError, match="credentials in a path") as error:
        stream = env.read_text_file(path) if use == "source" else env.from_collection(["a"])
        stream.sink_to(file_sink(path if use == "sink" else "out"))
        env.execute()
    assert "hush" not in str(error.value)
    assert not any("hush" in str(each) for each in tmp_path.rglob("*"))

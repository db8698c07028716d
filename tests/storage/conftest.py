import pytest

from servers.hdfs import hdfs, hdfs_server  # noqa: F401
from servers.s3 import s3, s3_server  # noqa: F401
from support.processes import shell  # noqa: F401

_REMOTE = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("hdfs", "s3")]


@pytest.fixture(params=["local", *_REMOTE])
def folder(request, tmp_path):
    """An empty folder on each file system."""
    return str(tmp_path) if request.param == "local" else request.getfixturevalue(request.param)


@pytest.fixture(params=_REMOTE)
def remote(request):
    """An empty folder on each file system that has a server."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def server(request, remote):
    return request.getfixturevalue(f"{remote.partition(':')[0]}_server")

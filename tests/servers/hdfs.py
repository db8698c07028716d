"""Hadoop's mini-cluster from Maven Central. Import the fixtures `hdfs` and `hdfs_server`."""

from pathlib import Path

import pytest

from headrace._engine.storage import keys
from servers.process import StorageServer
from servers.tools import free_port, java_classpath

_ARTIFACTS = (
    *(
        f"org.apache.hadoop:hadoop-client-{each}:3.4.1"
        for each in ("api", "runtime", "minicluster")
    ),
    "junit:junit:4.13.2",
    "org.mockito:mockito-core:4.11.0",
    "org.slf4j:slf4j-simple:1.7.36",
)
_JVM_OPTIONS = "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
_CORE_SITE = """<configuration>
<property><name>fs.defaultFS</name><value>{}</value></property>
</configuration>"""


class HdfsServer(StorageServer):
    def __init__(self, folder):
        super().__init__(folder)
        self._ports = free_port(), free_port()
        self.root = f"hdfs://127.0.0.1:{self._ports[0]}"
        self.configuration = folder / "conf"
        self.configuration.mkdir()
        (self.configuration / "core-site.xml").write_text(_CORE_SITE.format(self.root))

    def start(self):
        (self.folder / "ready").unlink(missing_ok=True)
        super().start()

    def _command(self):
        return [
            "java",
            *_JVM_OPTIONS,
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            f"-Djava.io.tmpdir={self.folder}",
            *("-cp", java_classpath(*_ARTIFACTS)),
            Path(__file__).with_name("MiniHdfs.java"),
            *map(str, self._ports),
        ]

    def _environment(self):
        return {}

    def _is_ready(self):
        return (self.folder / "ready").exists()


_running = []


@pytest.fixture(scope="session")
def hdfs_server(tmp_path_factory):
    """Each folder of tests that imports this gets a fixture of its own, but the same server."""
    if _running:
        yield _running[0]
        return
    server = HdfsServer(tmp_path_factory.mktemp("hdfs"))
    server.start()
    _running.append(server)
    yield server
    _running.clear()
    server.stop()


@pytest.fixture
def hdfs(hdfs_server, monkeypatch):
    """The URI of an empty folder. The cluster is the default file system too."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs_server.configuration))
    monkeypatch.delenv("HADOOP_USER_NAME", raising=False)
    keys.configure({})
    yield hdfs_server.new_folder()
    keys.configure({})

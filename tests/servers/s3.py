"""MinIO from conda-forge, on loopback. Import the fixtures `s3` and `s3_server`."""

import os
import shutil
import subprocess
import urllib.request

import pytest

from headrace._engine.storage import keys
from servers.process import StorageServer
from servers.tools import cache_folder, free_port

ACCESS_KEY = "access-key-of-the-tests"
SECRET_KEY = "secret/key-of-the-tests"
BUCKET = "tests"
_PACKAGE = "minio-server=2025.01.20.14.49.07"


def _minio():
    with cache_folder("minio") as folder:
        program = folder / "env/bin/minio"
        if not program.exists():
            installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
            assert installer, "the S3 tests install their server with micromamba, mamba or conda"
            options = "-q", "-y", "--override-channels", "-c", "conda-forge"
            subprocess.run(
                [installer, "create", *options, "-p", folder / "env", _PACKAGE], check=True
            )
        return program


class S3Server(StorageServer):
    root = f"s3://{BUCKET}"

    def __init__(self, folder):
        super().__init__(folder)
        self._address = f"127.0.0.1:{free_port()}"
        self.endpoint = f"http://{self._address}"
        (folder / "data" / BUCKET).mkdir(parents=True)

    def client_environment(self):
        """With all of these, a client asks no other host for its region or its credentials."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    def _command(self):
        return [_minio(), "server", "--quiet", "--address", self._address, "data"]

    def _environment(self):
        return {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_CI_CD": "on",  # or it sets gigabytes aside, and shuns the system's disk
        }

    def _is_ready(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"{self.endpoint}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False


_running = []


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """Each folder of tests that imports this gets a fixture of its own, but the same server."""
    if _running:
        yield _running[0]
        return
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    _running.append(server)
    yield server
    _running.clear()
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URI of an empty folder, which this process and those that it starts can reach."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.client_environment().items():
        monkeypatch.setenv(name, value)
    keys.configure({})
    yield s3_server.new_folder()
    keys.configure({})

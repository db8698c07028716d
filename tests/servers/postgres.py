"""A Postgres server that allows change capture, from the programs that are installed."""

import os
import pwd
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg

from servers.tools import cache_folder, free_port

USER, PASSWORD = "writer", "open-sesame"


def _programs():
    """Debian's, or those on the path, or else conda-forge's."""
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].parent
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    # The server's own user could not reach a folder in root's home.
    assert shutil.which("micromamba") and os.geteuid(), "install Postgres: apt install postgresql"
    with cache_folder("postgres") as folder:
        if not (folder / "env/bin/initdb").exists():
            create = "micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"
            subprocess.run([*create, "-p", folder / "env", "postgresql"], check=True)
        return folder / "env/bin"


class Postgres:
    """`folder` must be one that any user can reach: Postgres refuses to run as root."""

    wal_level = "logical"

    def __init__(self, folder):
        self.port = free_port()
        self._folder, self._programs, self._process = folder, _programs(), None
        self._as_owner = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in folder, folder / "password":
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = f"-D data -U {USER} --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N"
        command = [self._programs / "initdb", *options.split()]
        subprocess.run(command, check=True, capture_output=True, **self._as_owner)

    def start(self):
        log = self._folder / "server.log"
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [*command, "-p", str(self.port), "-c", f"wal_level={self.wal_level}"],
                stdout=output,
                stderr=output,
                **self._as_owner,
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                return Database(self.port).run("SELECT 1")
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def empty_database(self):
        """Always the same one, since making another copies hundreds of files."""
        database = Database(self.port)
        database.drop_connections()
        database.drop_slots()
        own = "SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_)'"
        for (schema,) in database.run(own):
            database.run(f"DROP SCHEMA {schema} CASCADE")
        database.run("CREATE SCHEMA public")
        return database


class Database:
    def __init__(self, port):
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        self.jdbc_url = f"jdbc:postgresql://127.0.0.1:{port}/postgres"

    def run(self, statement, *values):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def drop_slots(self):
        self.run("SELECT pg_terminate_backend(active_pid, 30000) FROM pg_replication_slots")
        self.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        for (name,) in self.run("SELECT quote_ident(pubname) FROM pg_publication"):
            self.run(f"DROP PUBLICATION {name}")

    def drop_connections(self):
        return self.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )

"""A MariaDB server, from the programs that are installed."""

import getpass
import os
import shutil
import subprocess
import time

import pymysql

from servers.tools import free_port

USER, PASSWORD = "writer", "open-sesame"


def _program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, "install MariaDB: apt install mariadb-server-core mariadb-client-core"
    return found


class MariaDb:
    """It is not in strict mode, so that the tests show that the sink does not rely on that."""

    def __init__(self, folder):
        self.port, self._folder, self._process = free_port(), folder, None
        self._options = "--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"
        install = [_program("mariadb-install-db"), *self._options, "--skip-test-db"]
        subprocess.run([*install, "--skip-name-resolve"], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"GRANT ALL ON *.* TO '{USER}'@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "CREATE DATABASE IF NOT EXISTS shop;\n"
        )

    def start(self):
        folder, log = self._folder, self._folder / "server.log"
        options = f"""--user={getpass.getuser()} --bind-address=127.0.0.1 --port={self.port}
            --socket={folder}/socket --init-file={folder}/init.sql --skip-name-resolve --sql-mode=
            --character-set-server=utf8mb4 --default-time-zone=+02:00"""
        with log.open("a") as output:
            command = [_program("mariadbd"), *self._options, *options.split()]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 60
        while True:
            try:
                return MySqlDatabase(self.port).run("SELECT 1")
            except pymysql.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def empty_database(self):
        database = MySqlDatabase(self.port)
        database.run("DROP DATABASE shop", "CREATE DATABASE shop")
        return database


class MySqlDatabase:
    def __init__(self, port):
        self.port = port
        self.url = f"mysql://{USER}:{PASSWORD}@127.0.0.1:{port}/shop"
        self.jdbc_url = f"jdbc:mysql://127.0.0.1:{port}/shop?useSSL=false&serverTimezone=UTC"

    def run(self, *statements):
        """Returns the rows of the last one."""
        login = {"user": USER, "password": PASSWORD, "database": "shop", "autocommit": True}
        with pymysql.connect(host="127.0.0.1", port=self.port, **login) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

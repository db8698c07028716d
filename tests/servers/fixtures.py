"""One broker and one database server for the whole test run. Import these into one conftest."""

import pytest

from servers.running import running


@pytest.fixture(scope="session")
def broker():
    from servers.kafka import Broker

    with running(Broker) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    from servers.postgres import Postgres

    with running(Postgres) as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.empty_database()


@pytest.fixture(scope="session")
def mariadb():
    from servers.mariadb import MariaDb

    with running(MariaDb) as server:
        yield server


@pytest.fixture
def mysql(mariadb):
    return mariadb.empty_database()

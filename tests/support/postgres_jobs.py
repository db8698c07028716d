"""Small jobs that write to the tests' Postgres."""

from headrace.common import Types
from headrace.datastream.connectors.jdbc import JdbcConnectionOptions, JdbcSink
from servers.postgres import PASSWORD, USER
from support.jobs import new_env

PAIR = Types.ROW([Types.STRING(), Types.INT()])


def jdbc_sink(database, sql, row_type=PAIR, execution=None, query="", user=USER, password=PASSWORD):
    options = (
        JdbcConnectionOptions.JdbcConnectionOptionsBuilder()
        .with_url(database.jdbc_url + query)
        .with_driver_name("org.postgresql.Driver")
        .with_user_name(user)
        .with_password(password)
    )
    return JdbcSink.sink(sql, row_type, options.build(), execution and execution.build())


def write(records, sink, type_info=None, settings=None):
    env = new_env(settings)
    env.from_collection(records, type_info).sink_to(sink)
    env.execute("job")

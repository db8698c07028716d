from servers.fixtures import broker, database, mariadb, mysql, postgres  # noqa: F401
from support.controls import journal, start  # noqa: F401
from support.processes import shell  # noqa: F401

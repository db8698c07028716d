import pytest

pytest.register_assert_rewrite("support.counting", "support.processes")

from servers.hdfs import hdfs, hdfs_server  # noqa: E402, F401
from servers.s3 import s3, s3_server  # noqa: E402, F401
from support.controls import journal  # noqa: E402, F401
from support.counting import counting  # noqa: E402, F401
from support.processes import shell  # noqa: E402, F401
from support.ticking import disk, ticking  # noqa: E402, F401

from servers.hdfs import hdfs, hdfs_server  # noqa: F401
from servers.s3 import s3, s3_server  # noqa: F401
from support.controls import journal  # noqa: F401
from support.counting import counting  # noqa: F401
from support.processes import shell  # noqa: F401
from support.ticking import disk, ticking  # noqa: F401

"""Every configuration key that has an effect, with its older spellings and its default.

tools/configuration_page.py writes the tables of docs/configuration.md from this file. An option's
meaning is the string below it, and its table is named by the last "Topic" comment above it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from headrace._engine.core.option_values import (
    amounts,
    boolean,
    choice,
    duration,
    location,
    memory_size,
    names,
    number,
    text,
    whole,
)

T = TypeVar("T")

OPTIONS: dict[str, "Option[Any]"] = {}
"""By key, older spellings included."""


@dataclass(frozen=True)
class Option(Generic[T]):
    """One setting. `parse` takes text or a parsed value, and raises ValueError for a bad one."""

    key: str
    parse: Callable[[Any], T]
    default: T
    aliases: tuple[str, ...] = ()


def _option(key: str, parse: Callable[[Any], T], default: T, *aliases: str) -> Option[T]:
    option = Option(key, parse, default, aliases)
    OPTIONS.update(dict.fromkeys((key, *aliases), option))
    return option


UNLIMITED = 2**31 - 1
_CHECKPOINTING = "execution.checkpointing"
_RAY = "execution.ray"
_TLS = "security.ssl.internal"
_ROCKSDB = "state.backend.rocksdb"
_FIXED = "restart-strategy.fixed-delay"
_RATE = "restart-strategy.failure-rate"
_BACKOFF = "restart-strategy.exponential-delay"

# Durations are in milliseconds, and choices in lower case with hyphens. A default of "" or -1
# means that the user has not chosen, which can differ from each choice.

# Topic: The job

JOB_NAME = _option("pipeline.name", text, "")
"""The job's name, by which its checkpoints are found. A name given to `execute` overrides it."""
PARALLELISM = _option("parallelism.default", whole(1), 1)
"""How many subtasks an operator has unless it sets its own number."""
MIN_PARALLELISM = _option("parallelism.min", whole(1, unset=-1), -1)
"""On Ray, the least parallelism that the job runs at while nodes are missing."""
MAX_PARALLELISM = _option("pipeline.max-parallelism", whole(1, 32768, unset=-1), -1)
"""The number of key groups, which bounds the parallelism of any later restore. Unset, it is 128, or
the first parallelism if that is more."""
RUNTIME_MODE = _option(
    "execution.runtime-mode", choice("streaming", "batch", "automatic"), "streaming"
)
"""`automatic` is `batch` if every source is bounded, and otherwise `streaming`."""
CHAINING = _option(
    "pipeline.operator-chaining.enabled", boolean, True, "pipeline.operator-chaining"
)
"""Whether neighbouring operators run as one task."""
AUTO_UIDS = _option("pipeline.auto-generate-uids", boolean, True)
"""If false, every operator that has state must have a `uid`."""
NATIVE_TIER = _option("execution.native-tier", choice("auto", "off", "always"), "auto")
"""When functions are compiled to machine code. With `auto`, once that is likely to pay."""
JOB_PARAMETERS_KEY = "pipeline.global-job-parameters"
"""What functions read with `get_job_parameter`. Layers merge name by name."""
BUNDLE_SIZE = _option("python.fn-execution.bundle.size", whole(1), 100_000)
"""The most records in one batch."""
HEARTBEAT_TIMEOUT = _option("heartbeat.timeout", duration(100), 50_000)
"""How long a worker or a link between hosts may stay silent before it counts as failed."""
STOP_TIMEOUT = _option("execution.stop.timeout", duration(10), 7_000)
"""How long SIGINT or SIGTERM waits for the last checkpoint."""

# Topic: Time

TIME_CHARACTERISTIC = _option(
    "pipeline.time-characteristic",
    choice("event-time", "processing-time", "ingestion-time"),
    "event-time",
)
"""`ingestion-time` stamps records as they are read. `processing-time` turns periodic watermarks
off, unless their interval is set."""
WATERMARK_INTERVAL = _option("pipeline.auto-watermark-interval", duration(0), 200)
"""The time between periodic watermarks. 0 turns them off. Unless it is set, a fast job also gets a
watermark after 32,768 records, at most every 20 ms."""
WATERMARK_STALL_WARNING = _option("pipeline.watermark-stall-warning", duration(0), 5_000)
"""How long a split may hold the watermark still, behind the others, before a warning names it. 0
means never."""
WATERMARK_ADVANCE = _option("pipeline.watermark-advance-when-idle", boolean, False)
"""Whether event time goes on with the clock while all input is idle."""
WATERMARK_FUTURE_LIMIT = _option("pipeline.watermark-future-limit", duration(0), 1_800_000)
"""A timestamp that is further ahead of the clock moves the watermark only once the records after it
agree. With 0, every timestamp moves it."""

# Topic: State

STATE_BACKEND = _option(
    "state.backend.type",
    choice("hashmap", "filesystem", "jobmanager", "rocksdb", "forst"),
    "hashmap",
    "state.backend",
)
"""`hashmap`, or its older name `filesystem`, keeps state on the heap, and `rocksdb` on disk.
`jobmanager` is the heap with snapshots in memory. Flink's `forst` is refused."""
ASYNCHRONOUS_SNAPSHOTS = _option("state.backend.async", boolean, True)
"""Whether records flow while a snapshot of the heap is written."""
CHECKPOINT_STORAGE = _option(
    f"{_CHECKPOINTING}.storage", choice("jobmanager", "filesystem"), "", "state.checkpoint-storage"
)
"""With `filesystem`, workers write their snapshots. With `jobmanager` they send them to the
supervisor, within the next two limits. Unset, the backend and the folder decide."""
MAX_STATE_SIZE = _option(f"{_CHECKPOINTING}.max-state-size", memory_size(1), 5 << 20)
"""The most that one state of one subtask may send."""
FRAME_SIZE = _option("pekko.framesize", memory_size(1), 10 << 20, "akka.framesize")
"""The most that one task may send."""
INCREMENTAL = _option(f"{_CHECKPOINTING}.incremental", boolean, False, "state.backend.incremental")
"""Whether checkpoints share files with earlier ones, on RocksDB or on the heap."""
ROCKSDB_MEMORY = _option(f"{_ROCKSDB}.memory.fixed-per-slot", memory_size(64 << 10), 512 << 20)
"""Each worker's memory for RocksDB and its caches."""
ROCKSDB_FOLDERS = _option(f"{_ROCKSDB}.localdir", text, "")
"""Folders for the working databases, with commas between them. Unset, it is the temporary
folder."""
ROCKSDB_TIMERS = _option(f"{_ROCKSDB}.timer-service.factory", choice("rocksdb", "heap"), "rocksdb")
"""With `heap`, all timers are kept in memory too."""

# Topic: Checkpoints

CHECKPOINT_INTERVAL = _option(f"{_CHECKPOINTING}.interval", duration(10), -1)
"""The time from the start of one checkpoint to the start of the next. Setting it turns them on."""
CHECKPOINT_DIR = _option(f"{_CHECKPOINTING}.dir", location, "", "state.checkpoints.dir")
"""The folder for checkpoints, from which the job also resumes. Unset, a job with checkpoints on
gets one under the user's state directory. On Ray, a job that commits output or offsets must set it.
An empty value keeps checkpoints in memory."""
SAVEPOINT_DIR = _option(f"{_CHECKPOINTING}.savepoint-dir", location, "", "state.savepoints.dir")
"""The folder for savepoints that are not given another."""
CHECKPOINT_MODE = _option(
    f"{_CHECKPOINTING}.mode", choice("exactly-once", "at-least-once"), "exactly-once"
)
"""`exactly-once` aligns barriers. `at-least-once` only counts them, so a record may count twice
after a restore."""
CHECKPOINT_TIMEOUT = _option(f"{_CHECKPOINTING}.timeout", duration(10), 600_000)
"""A checkpoint that takes longer fails. The message names the subtask or the call that held it
up."""
CHECKPOINT_MIN_PAUSE = _option(f"{_CHECKPOINTING}.min-pause", duration(0), 0)
"""The least time from the end of one checkpoint to the start of the next. With a pause, they never
overlap."""
CHECKPOINT_MAX_CONCURRENT = _option(f"{_CHECKPOINTING}.max-concurrent-checkpoints", whole(1), 1)
"""How many checkpoints may be in progress at once."""
CHECKPOINT_TOLERABLE_FAILURES = _option(
    f"{_CHECKPOINTING}.tolerable-failed-checkpoints", whole(0), 0
)
"""How many checkpoints in a row may fail. One more is a failure of the job, for its restart
strategy."""
CHECKPOINTS_RETAINED = _option(
    f"{_CHECKPOINTING}.num-retained", whole(1), 1, "state.checkpoints.num-retained"
)
"""How many completed checkpoints are kept. Only the newest is used unless you name another."""
CHECKPOINT_RETENTION = _option(
    f"{_CHECKPOINTING}.externalized-checkpoint-retention",
    choice("retain-on-cancellation", "delete-on-cancellation", "no-externalized-checkpoints"),
    "",
)
"""`retain-on-cancellation` keeps checkpoints after a failure or a cancel, `delete-on-cancellation`
after a failure only, and `no-externalized-checkpoints` after neither. Unset, it acts as
`retain-on-cancellation`, though its getter gives Flink's default, `NO_EXTERNALIZED_CHECKPOINTS`."""
UNALIGNED_CHECKPOINTS = _option(
    f"{_CHECKPOINTING}.unaligned.enabled", boolean, False, f"{_CHECKPOINTING}.unaligned"
)
"""Accepted, but barriers are still aligned."""
FORCE_UNALIGNED_CHECKPOINTS = _option(f"{_CHECKPOINTING}.unaligned.forced", boolean, False)
"""Accepted, but barriers are still aligned."""
ALIGNED_CHECKPOINT_TIMEOUT = _option(
    f"{_CHECKPOINTING}.aligned-checkpoint-timeout",
    duration(0),
    0,
    f"{_CHECKPOINTING}.alignment-timeout",
)
"""Accepted, but barriers stay aligned however long it takes."""

# Topic: Starting

RECOVERY_PATH = _option("execution.state-recovery.path", location, "", "execution.savepoint.path")
"""A savepoint or checkpoint to start from."""
ALLOW_NON_RESTORED_STATE = _option(
    "execution.state-recovery.ignore-unclaimed-state",
    boolean,
    False,
    "execution.savepoint.ignore-unclaimed-state",
)
"""Whether to drop saved state that fits no operator, rather than refuse to start."""
DROP_STATE: Option[tuple[str, ...]] = _option("execution.state-recovery.drop", names, ())
"""Saved state to start without, each as `OPERATOR`, `OPERATOR/STATE` or `Class.field`."""
KEEP_STATE: Option[tuple[str, ...]] = _option("execution.state-recovery.keep", names, ())
"""Saved state to use although its meaning seems to have changed, each as `OPERATOR` or
`OPERATOR/STATE`."""
START_FRESH = _option("execution.state-recovery.fresh", boolean, False)
"""Whether to ignore existing checkpoints and start from the beginning."""
RESET_WATERMARKS = _option("execution.state-recovery.reset-watermarks", boolean, False)
"""Whether to resume without the saved watermarks, so that event time starts again from the next
records."""
CATCH_UP = _option("execution.catch-up", boolean, False)
"""Whether to read only the input that is there now, commit, and end with a checkpoint from which
the next run goes on."""
STANDBY = _option("execution.standby", boolean, False)
"""Whether to wait for a running owner of the job to die, rather than refuse to start."""

# Topic: Restarts

RESTART_STRATEGY = _option(
    "restart-strategy.type",
    choice("none", "fixed-delay", "failure-rate", "exponential-delay", off="none", disable="none"),
    "",
    "restart-strategy",
)
"""Unset, it is `exponential-delay` with checkpoints on, and `none` with them off. `off` and
`disable` also mean `none`."""
FIXED_DELAY_ATTEMPTS = _option(f"{_FIXED}.attempts", whole(0), 1)
"""How many restarts are allowed."""
FIXED_DELAY = _option(f"{_FIXED}.delay", duration(0), 1_000)
"""The wait before each restart."""
FAILURE_RATE_MAX = _option(f"{_RATE}.max-failures-per-interval", whole(1), 1)
"""How many failures the interval may hold."""
FAILURE_RATE_INTERVAL = _option(f"{_RATE}.failure-rate-interval", duration(1), 60_000)
"""The interval over which failures are counted."""
FAILURE_RATE_DELAY = _option(f"{_RATE}.delay", duration(0), 1_000)
"""The wait before each restart."""
BACKOFF_INITIAL = _option(f"{_BACKOFF}.initial-backoff", duration(1), 1_000)
"""The first wait."""
BACKOFF_MAX = _option(f"{_BACKOFF}.max-backoff", duration(1), 60_000)
"""The longest wait."""
BACKOFF_MULTIPLIER = _option(f"{_BACKOFF}.backoff-multiplier", number(1), 1.5)
"""The factor from one wait to the next."""
BACKOFF_JITTER = _option(f"{_BACKOFF}.jitter-factor", number(0, 1), 0.1)
"""The share of each wait that is added or taken away at random."""
BACKOFF_RESET = _option(f"{_BACKOFF}.reset-backoff-threshold", duration(1), 3_600_000)
"""How long the job must run for the wait to go back to the first."""
BACKOFF_ATTEMPTS = _option(f"{_BACKOFF}.attempts-before-reset-backoff", whole(0), UNLIMITED)
"""How many restarts are allowed before the wait goes back to the first."""

# Topic: Errors

FULL_TRACEBACK = _option("execution.errors.full-traceback", boolean, False)
"""Whether a failure's report has the full traceback."""
POST_MORTEM = _option("execution.errors.pdb", boolean, False)
"""Whether pdb opens where a function fails."""
HIDE_RECORDS = _option("execution.errors.hide-records", boolean, False)
"""Whether reports leave out records, keys and exceptions' messages."""

# Topic: Watching

REST_PORT = _option("rest.port", whole(0, 65535, unset=-1), -1)
"""The port of the dashboard, the metrics and the REST routes. 0 takes a free one. Unset, they are
not served."""
REST_ADDRESS = _option("rest.bind-address", text, "127.0.0.1")
"""Where that server listens."""
REST_TOKEN = _option("rest.token", text, "")
"""The secret that its clients must send. Unset, the job makes one at each start, and prints it in
the dashboard's address."""
HISTORY_INTERVAL = _option("rest.history.interval", duration(0), 5000)
"""How often a job with a dashboard is measured for its history. With 0, it keeps no history."""
HISTORY_DIR = _option("rest.history.dir", location, "")
"""The local folder in which that history outlives the job. Unset, it is under the user's state
directory. An empty value keeps the history in memory."""

# Topic: Ray

TARGET = _option("execution.target", text, "")
"""`ray` runs the job on Ray, and any other value on this machine. Unset, it is `ray` under `ray job
submit`."""
RAY_ADDRESS = _option(f"{_RAY}.address", text, "auto")
"""The head's `HOST:PORT`. `auto` is `RAY_ADDRESS`, or else the cluster that this machine is in."""
ATTACHED = _option("execution.attached", boolean, True)
"""If false, the job outlives its script, and `execute` returns at once."""
RAY_CPUS = _option(f"{_RAY}.worker.cpus", number(0.001), 1.0)
"""The CPUs that Ray sets aside for each worker. It may be a fraction."""
RAY_GPUS = _option(f"{_RAY}.worker.gpus", number(0), 0.0)
"""The GPUs that Ray sets aside for each worker."""
RAY_MEMORY = _option(f"{_RAY}.worker.memory", memory_size(0), 0)
"""The memory that Ray sets aside for each worker. Ray does not hold a worker to it."""
RAY_RESOURCES: Option[dict[str, float]] = _option(f"{_RAY}.worker.resources", amounts, {})
"""The custom resources that Ray sets aside for each worker."""
RAY_COORDINATOR: Option[dict[str, float]] = _option(f"{_RAY}.coordinator-resources", amounts, {})
"""The custom resources that the coordinator's node must have."""
RAY_ENVIRONMENT: Option[tuple[str, ...]] = _option(f"{_RAY}.environment", names, ())
"""Names of the script's environment variables that workers get, with commas between them. `*`
stands for any text."""
REQUIREMENTS = _option("python.requirements", text, "")
"""`FILE` or `FILE#FOLDER`, as `set_python_requirements` takes them."""
TLS = _option(f"{_TLS}.enabled", boolean, False)
"""Whether the job's own connections use TLS. Unset, it is as `security.ssl.enabled` says."""
TLS_CERTIFICATE = _option(f"{_TLS}.certificate-file", text, "")
"""The certificate, as a PEM file on each node."""
TLS_KEY = _option(f"{_TLS}.key-file", text, "")
"""The certificate's key, unless that is in the same file."""
TLS_AUTHORITY = _option(f"{_TLS}.ca-file", text, "")
"""The authority that peers' certificates must come from. Unset, it is the certificate itself."""


# The file systems read these themselves. Some are secrets, so no message shows their values.
STORAGE_KEYS = (
    *("s3.*", "s3a.*", "fs.s3a.*", "presto.s3.*"),
    *("flink.hadoop.*", "env.hadoop.conf.dir", "fs.hdfs.hadoopconf"),
    f"{_CHECKPOINTING}.lease-duration",
)

# Flink's keys that cannot change a result here. Families that also hold real options are spelled
# out, so that a mistyped option is not taken for one of these.
IGNORED_KEYS = tuple(
    family + name
    for family, members in {
        "": "akka.[!f]* akka.fork* blob.* classloader.* client.* cluster.* env.* "
        "high-availability* historyserver.* io.tmp.dirs jobmanager.* kubernetes.* metrics.* "
        "pekko.[!f]* pekko.fork* "
        "resourcemanager.* slot.* slotmanager.* table.* task.* taskmanager.* "
        "web.* yarn.* heartbeat.interval",
        # Any other key of this family is honoured or refused, by security_keys.py.
        "security.": "delegation.* kerberos.access.* kerberos.fetch.* kerberos.relogin.* "
        "kerberos.token* ssl.*-timeout ssl.*session-cache-size ssl.provider ssl.reload "
        "ssl.verify-hostname",
        "execution.": "batch* buffer-timeout* shutdown-on-attached-exit",
        f"{_CHECKPOINTING}.": "checkpoints-after-tasks-finish* cleaner.* create-subdir "
        "data-inline-threshold file-merging.* interval-during-backlog local-backup.* "
        "snapshot-compression unaligned.interruptible-timers.* unaligned.max-subtasks-* "
        "write-buffer-size",
        "pipeline.": "auto-type-registration classpaths closure-cleaner-level force-* "
        "generic-types jars *kryo* object-reuse registered-* serialization-config vertex-*",
        "python.": "client.executable executable execution-mode fn-execution.arrow.* "
        "fn-execution.bundle.time fn-execution.memory.* map-state.* metric.* operator-chaining.* "
        "profile.* state.* systemenv.*",
        "rest.": "address async.* await-leader-timeout bind-port cache.* client.* "
        "connection-timeout flamegraph.* idleness-timeout path profiling.* retry.* server.* "
        "url-prefix",
        "state.": "backend.fs.* backend.local-recovery *changelog.* *latency-track.* storage.fs.*",
        f"{_ROCKSDB}.": "block.* bloom-filter.* checkpoint.* compaction.* compression.* files.* "
        "log.* manual-compaction.* memory.*-filters memory.*-ratio memory.fixed-per-tm "
        "memory.managed metrics.* options-factory predefined-options rescaling.* *restore-* "
        "thread.* timer-service.cache-size use-* write*",
    }.items()
    for name in members.split()
)

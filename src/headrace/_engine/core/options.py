"""Every configuration key that has an effect, with its older spellings and its default."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from headrace._engine.core.option_values import (
    amounts,
    boolean,
    choice,
    duration,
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

# Durations are in milliseconds, and choices in lower case with hyphens.
JOB_NAME = _option("pipeline.name", text, "")
PARALLELISM = _option("parallelism.default", whole(1), 1)
MIN_PARALLELISM = _option("parallelism.min", whole(1, unset=-1), -1)
MAX_PARALLELISM = _option("pipeline.max-parallelism", whole(1, 32768, unset=-1), -1)
RUNTIME_MODE = _option(
    "execution.runtime-mode", choice("streaming", "batch", "automatic"), "streaming"
)
CHAINING = _option(
    "pipeline.operator-chaining.enabled", boolean, True, "pipeline.operator-chaining"
)
AUTO_UIDS = _option("pipeline.auto-generate-uids", boolean, True)
WATERMARK_INTERVAL = _option("pipeline.auto-watermark-interval", duration(0), 200)
WATERMARK_STALL_WARNING = _option("pipeline.watermark-stall-warning", duration(0), 5_000)
WATERMARK_ADVANCE = _option("pipeline.watermark-advance-when-idle", boolean, False)
TIME_CHARACTERISTIC = _option(
    "pipeline.time-characteristic",
    choice("event-time", "processing-time", "ingestion-time"),
    "event-time",
)
BUNDLE_SIZE = _option("python.fn-execution.bundle.size", whole(1), 100_000)
HEARTBEAT_TIMEOUT = _option("heartbeat.timeout", duration(100), 50_000)
STOP_TIMEOUT = _option("execution.stop.timeout", duration(10), 7_000)
NATIVE_TIER = _option("execution.native-tier", choice("auto", "off", "always"), "auto")
FULL_TRACEBACK = _option("execution.errors.full-traceback", boolean, False)
POST_MORTEM = _option("execution.errors.pdb", boolean, False)
HIDE_RECORDS = _option("execution.errors.hide-records", boolean, False)
STATE_BACKEND = _option(
    "state.backend.type",
    choice("hashmap", "filesystem", "jobmanager", "rocksdb", "forst"),
    "hashmap",
    "state.backend",
)
ASYNCHRONOUS_SNAPSHOTS = _option("state.backend.async", boolean, True)
INCREMENTAL = _option(f"{_CHECKPOINTING}.incremental", boolean, False, "state.backend.incremental")
# Empty means that the backend and the directory decide.
CHECKPOINT_STORAGE = _option(
    f"{_CHECKPOINTING}.storage", choice("jobmanager", "filesystem"), "", "state.checkpoint-storage"
)
MAX_STATE_SIZE = _option(f"{_CHECKPOINTING}.max-state-size", memory_size(1), 5 << 20)
FRAME_SIZE = _option("pekko.framesize", memory_size(1), 10 << 20, "akka.framesize")
ROCKSDB_MEMORY = _option(f"{_ROCKSDB}.memory.fixed-per-slot", memory_size(64 << 10), 512 << 20)
ROCKSDB_FOLDERS = _option(f"{_ROCKSDB}.localdir", text, "")
ROCKSDB_TIMERS = _option(f"{_ROCKSDB}.timer-service.factory", choice("rocksdb", "heap"), "rocksdb")

TARGET = _option("execution.target", text, "")
ATTACHED = _option("execution.attached", boolean, True)
STANDBY = _option("execution.standby", boolean, False)
REQUIREMENTS = _option("python.requirements", text, "")
RAY_ADDRESS = _option(f"{_RAY}.address", text, "auto")
RAY_CPUS = _option(f"{_RAY}.worker.cpus", number(0.001), 1.0)
RAY_GPUS = _option(f"{_RAY}.worker.gpus", number(0), 0.0)
RAY_MEMORY = _option(f"{_RAY}.worker.memory", memory_size(0), 0)
RAY_RESOURCES: Option[dict[str, float]] = _option(f"{_RAY}.worker.resources", amounts, {})
RAY_COORDINATOR: Option[dict[str, float]] = _option(f"{_RAY}.coordinator-resources", amounts, {})
RAY_ENVIRONMENT: Option[tuple[str, ...]] = _option(f"{_RAY}.environment", names, ())
TLS = _option(f"{_TLS}.enabled", boolean, False)
TLS_CERTIFICATE = _option(f"{_TLS}.certificate-file", text, "")
TLS_KEY = _option(f"{_TLS}.key-file", text, "")
TLS_AUTHORITY = _option(f"{_TLS}.ca-file", text, "")

REST_PORT = _option("rest.port", whole(0, 65535, unset=-1), -1)
REST_ADDRESS = _option("rest.bind-address", text, "127.0.0.1")
REST_TOKEN = _option("rest.token", text, "")

CHECKPOINT_DIR = _option(f"{_CHECKPOINTING}.dir", text, "", "state.checkpoints.dir")
SAVEPOINT_DIR = _option(f"{_CHECKPOINTING}.savepoint-dir", text, "", "state.savepoints.dir")
CHECKPOINT_INTERVAL = _option(f"{_CHECKPOINTING}.interval", duration(10), -1)
CHECKPOINT_MODE = _option(
    f"{_CHECKPOINTING}.mode", choice("exactly-once", "at-least-once"), "exactly-once"
)
CHECKPOINT_TIMEOUT = _option(f"{_CHECKPOINTING}.timeout", duration(10), 600_000)
CHECKPOINT_MIN_PAUSE = _option(f"{_CHECKPOINTING}.min-pause", duration(0), 0)
CHECKPOINT_MAX_CONCURRENT = _option(f"{_CHECKPOINTING}.max-concurrent-checkpoints", whole(1), 1)
CHECKPOINT_TOLERABLE_FAILURES = _option(
    f"{_CHECKPOINTING}.tolerable-failed-checkpoints", whole(0), 0
)
CHECKPOINTS_RETAINED = _option(
    f"{_CHECKPOINTING}.num-retained", whole(1), 1, "state.checkpoints.num-retained"
)
# Empty means that the user has not chosen, which differs from each choice.
CHECKPOINT_RETENTION = _option(
    f"{_CHECKPOINTING}.externalized-checkpoint-retention",
    choice("retain-on-cancellation", "delete-on-cancellation", "no-externalized-checkpoints"),
    "",
)
UNALIGNED_CHECKPOINTS = _option(
    f"{_CHECKPOINTING}.unaligned.enabled", boolean, False, f"{_CHECKPOINTING}.unaligned"
)
FORCE_UNALIGNED_CHECKPOINTS = _option(f"{_CHECKPOINTING}.unaligned.forced", boolean, False)
ALIGNED_CHECKPOINT_TIMEOUT = _option(
    f"{_CHECKPOINTING}.aligned-checkpoint-timeout",
    duration(0),
    0,
    f"{_CHECKPOINTING}.alignment-timeout",
)

RECOVERY_PATH = _option("execution.state-recovery.path", text, "", "execution.savepoint.path")
ALLOW_NON_RESTORED_STATE = _option(
    "execution.state-recovery.ignore-unclaimed-state",
    boolean,
    False,
    "execution.savepoint.ignore-unclaimed-state",
)
START_FRESH = _option("execution.state-recovery.fresh", boolean, False)

# Empty means the default: exponential delay with checkpointing on, else none.
RESTART_STRATEGY = _option(
    "restart-strategy.type",
    choice("none", "fixed-delay", "failure-rate", "exponential-delay", off="none", disable="none"),
    "",
    "restart-strategy",
)
FIXED_DELAY_ATTEMPTS = _option(f"{_FIXED}.attempts", whole(0), 1)
FIXED_DELAY = _option(f"{_FIXED}.delay", duration(0), 1_000)
FAILURE_RATE_MAX = _option(f"{_RATE}.max-failures-per-interval", whole(1), 1)
FAILURE_RATE_INTERVAL = _option(f"{_RATE}.failure-rate-interval", duration(1), 60_000)
FAILURE_RATE_DELAY = _option(f"{_RATE}.delay", duration(0), 1_000)
BACKOFF_INITIAL = _option(f"{_BACKOFF}.initial-backoff", duration(1), 1_000)
BACKOFF_MAX = _option(f"{_BACKOFF}.max-backoff", duration(1), 60_000)
BACKOFF_MULTIPLIER = _option(f"{_BACKOFF}.backoff-multiplier", number(1), 1.5)
BACKOFF_JITTER = _option(f"{_BACKOFF}.jitter-factor", number(0, 1), 0.1)
BACKOFF_RESET = _option(f"{_BACKOFF}.reset-backoff-threshold", duration(1), 3_600_000)
BACKOFF_ATTEMPTS = _option(f"{_BACKOFF}.attempts-before-reset-backoff", whole(0), UNLIMITED)

JOB_PARAMETERS_KEY = "pipeline.global-job-parameters"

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
        "resourcemanager.* security.* slot.* slotmanager.* table.* task.* taskmanager.* "
        "web.* yarn.* heartbeat.interval",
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

"""The registry of the names that checkpoints store for the engine's own states and classes.

A checkpoint that a release has written must open in every later one, so none of these names may
change. `tests/upgrade/stored_names.txt` pins them, together with the kinds of operator and the
path under which a pickle names each public class.
"""

ENGINE_PREFIX = "headrace."
"""The name of each of the engine's own states starts with this."""

# Keyed state
REDUCED = "headrace.reduced"
WINDOW_CONTENTS = "headrace.window-contents"
OPEN_WINDOWS = "headrace.open-windows"
LEFT_RECORDS = "headrace.left-records"
RIGHT_RECORDS = "headrace.right-records"
EVENT_TIMERS = "headrace.event-timers"
PROCESSING_TIMERS = "headrace.processing-timers"
WAITING_RECORDS = "headrace.waiting-records"
WAITING_VERSIONS = "headrace.waiting-versions"
CURRENT_VERSION = "headrace.current-version"
PERIOD_END = "headrace.period-end"
LAST_OF_PERIOD = "headrace.last-of-period"
RANKING = "headrace.ranking"
PARTIAL_MATCHES = "headrace.partial-matches"
MATCH_EVENTS = "headrace.match-events"
MATCH_NODES = "headrace.match-nodes"

# Operator state
SPLITS = "headrace.splits"
WATERMARKS = "headrace.watermarks"
FUTURE_TIMES = "headrace.future-times"
SILENCES = "headrace.silences"
UNEMITTED = "headrace.unemitted"
CALLS_IN_FLIGHT = "headrace.calls-in-flight"
UNCOMMITTED = "headrace.uncommitted"

FOLLOWED_POSITION = "headrace.followed"
"""The first item of the position of a split that can grow after it has ended."""

MOVED = {
    "headrace._engine.core.aliasing:alias_pyflink": "headrace._engine.process.pyflink_alias",
    "headrace._engine.windows.window:CountWindowSerializer": "headrace._engine.core.windows",
    "headrace._engine.windows.window:GlobalWindowSerializer": "headrace._engine.core.windows",
    "headrace._engine.windows.window:TimeWindowSerializer": "headrace._engine.core.windows",
    "headrace.datastream._streams.stream:KeyedStream": "headrace.datastream._streams.keyed",
}
"""The module that now defines each class or function that a pickle may name by an older path."""


def present_module(module: str, name: str) -> str:
    """Return the module in which an unpickler finds what a pickle calls `module:name`."""
    return MOVED.get(f"{module}:{name.partition('.')[0]}", module)

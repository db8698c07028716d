"""The library's callables whose behaviour is known. Any other one may do anything.

A callable is pure if a call shows in nothing but its result and its first argument. It may also
call the functions that it is given, and the special methods of its arguments.
"""

import sys
from datetime import date, datetime
from enum import Enum, auto
from functools import cache, lru_cache
from types import BuiltinFunctionType, FunctionType
from typing import Any

from headrace._engine.effects.classes import is_engine, is_library, member_of


class Behaviour(Enum):
    """What a call does with its arguments. A method's first argument is its receiver."""

    INSPECTS = auto()
    """Its result is a plain value, and it calls none of them."""
    COMPUTES = auto()
    """Its result is new, and holds nothing of them."""
    COPIES = auto()
    """Its result is a new container of their items."""
    WRAPS = auto()
    """Its result is a new object that holds them."""
    PICKS = auto()
    """Its result may be one of them, or one of their items."""
    CHANGES = auto()
    """It changes the first, may store the others in it, and may return one of its items."""
    READS = auto()
    """It is not pure, but it neither changes nor keeps them."""


# fmt: off
_FUNCTIONS: dict[Behaviour, dict[str, str]] = {
    Behaviour.INSPECTS: {
        "builtins": "callable hasattr id isinstance issubclass len",
        "dataclasses": "fields is_dataclass",
    },
    Behaviour.COMPUTES: {
        "builtins": """abs all any ascii bin bool bytearray bytes chr complex divmod float format
            hash hex int object oct ord pow range repr round str""",
        "base64": """b16decode b16encode b32decode b32encode b64decode b64encode b85decode b85encode
            urlsafe_b64decode urlsafe_b64encode""",
        "binascii": "a2b_base64 b2a_base64 crc32 hexlify unhexlify",
        "bisect": "bisect_left bisect_right",
        "calendar": "isleap monthrange timegm weekday",
        "cmath": "exp log phase polar rect sqrt",
        "copy": "deepcopy",
        "dataclasses": "asdict astuple",
        "datetime": "date datetime time timedelta timezone",
        "decimal": "Context Decimal",
        "fnmatch": "fnmatch fnmatchcase",
        "fractions": "Fraction",
        "hashlib": "blake2b blake2s md5 new sha1 sha224 sha256 sha384 sha3_256 sha512",
        "hmac": "compare_digest digest new",
        "html": "escape unescape",
        "ipaddress": "IPv4Address IPv4Network IPv6Address IPv6Network ip_address ip_network",
        "json": "dumps loads",
        "math": """acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees
            dist erf erfc exp exp2 expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot
            isclose isfinite isinf isnan isqrt lcm ldexp lgamma log log10 log1p log2 modf nextafter
            perm pow prod radians remainder sin sinh sqrt tan tanh trunc""",
        "operator": "contains eq ge gt le lt ne neg not_ truth",
        "posixpath": "basename dirname join normpath split splitext",
        "re": "compile escape findall finditer fullmatch match search split sub subn",
        "statistics": """correlation fmean geometric_mean harmonic_mean mean median pstdev pvariance
            quantiles stdev variance""",
        "string": "Template capwords",
        "struct": "Struct calcsize pack unpack unpack_from",
        "textwrap": "dedent fill indent shorten wrap",
        "time": "mktime strptime",
        "unicodedata": "category combining name normalize",
        "urllib.parse": """parse_qs parse_qsl quote quote_plus unquote unquote_plus urlencode
            urljoin urlparse urlsplit urlunparse urlunsplit""",
        "uuid": "UUID uuid3 uuid5",
        "zlib": "adler32 compress crc32 decompress",
        "zoneinfo": "ZoneInfo",
    },
    Behaviour.COPIES: {
        "builtins": "dict enumerate filter frozenset iter list map reversed set sorted tuple zip",
        "collections": "Counter OrderedDict defaultdict deque",
        "copy": "copy",
        "csv": "DictReader reader",
        "dataclasses": "replace",
        "heapq": "merge nlargest nsmallest",
        "itertools": """accumulate chain combinations compress count cycle dropwhile groupby islice
            pairwise permutations product starmap takewhile tee zip_longest""",
        "types": "MappingProxyType",
    },
    Behaviour.WRAPS: {
        "builtins": "slice",
        "itertools": "repeat",
        "types": "SimpleNamespace",
    },
    Behaviour.PICKS: {
        "builtins": "max min sum",
        "functools": "reduce",
        "operator": "add and_ floordiv getitem lshift mod mul or_ pow rshift sub truediv xor",
        "statistics": "median_high median_low mode",
        "typing": "cast",
    },
    Behaviour.CHANGES: {
        "builtins": "delattr setattr",
        "bisect": "insort_left insort_right",
        "heapq": "heapify heappop heappush heappushpop heapreplace",
        "operator": "delitem iadd setitem",
    },
    Behaviour.READS: {
        "builtins": "print",
        "logging": "critical debug error exception info log warning",
        "os": "getenv getpid",
        "random": """betavariate expovariate gauss getrandbits lognormvariate normalvariate
            randbytes randint random randrange triangular uniform""",
        "secrets": "token_bytes token_hex token_urlsafe",
        "time": "sleep",
        "uuid": "uuid1 uuid4",
        "warnings": "warn",
    },
}
_CLOCKS = {
    "time": "monotonic monotonic_ns perf_counter perf_counter_ns process_time time time_ns",
}
# The classes of plain data, whose special methods are all pure.
_DATA_CLASSES = {
    "abc": "ABC",
    "builtins": "bytearray dict frozenset list object set tuple",
    "collections": "Counter OrderedDict defaultdict deque",
    "collections.abc": """Callable Collection Container Hashable Iterable Iterator Mapping
        MutableMapping MutableSequence Reversible Sequence Sized""",
    "enum": "Enum Flag IntEnum IntFlag ReprEnum StrEnum",
    "types": "MappingProxyType SimpleNamespace",
    "typing": "Generic Protocol",
}
# The same, for those whose instances hold nothing that could change.
_VALUE_CLASSES = {
    "builtins": "bool bytes complex float int range slice str",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "ipaddress": "IPv4Address IPv4Network IPv6Address IPv6Network",
    "re": "Match Pattern RegexFlag",
    "string": "Template",
    "struct": "Struct",
    "types": "EllipsisType GenericAlias NoneType NotImplementedType UnionType",
    "urllib.parse": "ParseResult SplitResult",
    "uuid": "UUID",
    "zoneinfo": "ZoneInfo",
}
# The methods of those classes, of what they return, and then of the engine's interfaces.
_METHODS: dict[Behaviour, str] = {
    Behaviour.COMPUTES: """
        as_integer_ratio bit_count bit_length conjugate from_bytes fromhex hex is_integer to_bytes
        capitalize casefold center count decode encode endswith expandtabs find format format_map
        index isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable
        isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix
        removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith
        strip swapcase title translate upper zfill isdisjoint issubset issuperset total
        astimezone combine ctime date dst fromisocalendar fromisoformat fromordinal fromtimestamp
        isocalendar isoformat isoweekday strftime strptime time timestamp timetuple timetz toordinal
        total_seconds tzname utcfromtimestamp utcoffset utctimetuple weekday
        adjusted as_tuple compare copy_abs exp from_float is_finite is_infinite is_nan is_signed
        is_zero limit_denominator ln log10 normalize quantize scaleb sqrt to_integral
        copy_negate copy_sign create_decimal divide divide_int fma max min multiply remainder
        to_integral_value end expand findall finditer fullmatch group groupdict groups match search
        span start sub subn digest hexdigest geturl pack unpack unpack_from safe_substitute
        substitute overlaps subnet_of supernet
        __contains__ __eq__ __format__ __ge__ __gt__ __hash__ __le__ __len__ __lt__ __ne__ __repr__
        __str__ __init_subclass__
        count_late_record current_processing_time current_watermark delete_event_time_timer
        delete_processing_time_timer get_current_key get_current_processing_time
        get_current_watermark get_left_timestamp get_right_timestamp get_timestamp global_state
        register_event_time_timer register_processing_time_timer time_domain timer_service window
        window_state max_timestamp to_epoch_milli to_milliseconds emit_watermark mark_idle
        get_attempt_number get_index_of_this_subtask get_job_parameter get_keyed_state_store
        get_max_number_of_parallel_subtasks get_metrics_group get_number_of_parallel_subtasks
        get_operator_state_store get_runtime_context get_task_name get_task_name_with_subtasks
        is_restored add_group counter distribution gauge meter get_row_kind get_name
        enable_time_to_live build cleanup_full_snapshot cleanup_in_rocksdb_compact_filter
        cleanup_incrementally disable_cleanup_in_background never_return_expired
        return_expired_if_not_cleaned_up set_state_visibility set_update_type
        update_ttl_on_create_and_write update_ttl_on_read_and_write""",
    Behaviour.COPIES: """copy difference elements from_iterable intersection items keys most_common
        symmetric_difference union values _asdict _make _replace as_dict __iter__ __new__""",
    Behaviour.WRAPS: "fromkeys get_fields_by_names",
    Behaviour.PICKS: "get __getitem__ __getattribute__",
    Behaviour.CHANGES: """add append appendleft clear difference_update discard extend extendleft
        insert intersection_update move_to_end pop popitem popleft remove reverse rotate setdefault
        sort subtract update set_field_names set_row_kind __delitem__ __init__ __setattr__
        __setitem__""",
}
_LOGGER_METHODS = "critical debug error exception getEffectiveLevel info isEnabledFor log warning"
# What users call of these modules only makes values.
_ENGINE_MODULES = """core.durations core.errors core.process_functions core.row core.state core.ttl
    core.typeinfo core.watermarks core.windows"""
_INTERFACE_MODULES = "core.functions", "core.process_functions", "core.window_functions"
# fmt: on

METHODS = {name: each for each, names in _METHODS.items() for name in names.split()}
LOGGER_METHODS = frozenset(_LOGGER_METHODS.split())
CLOCK_METHODS = frozenset({"now", "today", "utcnow"})
METRIC_METHODS = frozenset({"dec", "inc", "mark_event"})
PURE_PACKAGES = "_blake2", "_hashlib", "_md5", "_sha1", "_sha2", "_sha256", "_sha3", "hmac"
"""The objects that these make hold nothing but what they are given."""
PURE_MODULES = frozenset(
    module for each, table in _FUNCTIONS.items() if each is not Behaviour.READS for module in table
)
"""Importing one of these has no effect that a job could notice."""


@cache
def _members(module: str, names: str) -> dict[int, Any]:
    found = (getattr(sys.modules[module], name, _members) for name in names.split())
    return {id(each): each for each in found}


def is_listed(thing: Any, table: dict[str, str]) -> bool:
    """A module that is not imported yet cannot have supplied it."""
    return any(
        id(thing) in _members(module, names)
        for module, names in table.items()
        if module in sys.modules
    )


def is_clock(callee: Any) -> bool:
    """Whether it only reads the time."""
    if type(callee) is not BuiltinFunctionType:
        return False
    is_of_dates = callee.__self__ is date or callee.__self__ is datetime
    return callee.__name__ in CLOCK_METHODS if is_of_dates else is_listed(callee, _CLOCKS)


def behaviour_of(callee: Any) -> Behaviour | None:
    """What a function or a class of a library does when it is called, if that is known."""
    if is_engine(callee):
        function = member_of(callee, "__init__") if isinstance(callee, type) else callee
        if type(function) is FunctionType:
            module = function.__globals__["__name__"].removeprefix("headrace._engine.")
            if callee is function and module in _INTERFACE_MODULES:
                return Behaviour.INSPECTS  # the interfaces' own methods do nothing
            return Behaviour.WRAPS if module in _ENGINE_MODULES.split() else None
    if isinstance(callee, type) and issubclass(callee, (BaseException, Enum)):
        return Behaviour.WRAPS if is_library(callee) or is_engine(callee) else None
    return _behaviours(len(sys.modules)).get(id(callee))


@lru_cache(maxsize=1)
def _behaviours(imported: int) -> dict[int, Behaviour]:
    """By the ids of the callables. The table is made anew when more modules have been imported."""
    return {
        number: behaviour
        for behaviour, table in reversed(_FUNCTIONS.items())
        for module, names in table.items()
        if module in sys.modules
        for number in _members(module, names)
    }


@cache
def is_value_class(cls: type) -> bool:
    return is_listed(cls, _VALUE_CLASSES)


@cache
def is_data_class(cls: type) -> bool:
    """Whether it is one of the library's classes whose methods are listed here."""
    is_error = issubclass(cls, BaseException) and is_library(cls)
    return is_error or is_value_class(cls) or is_listed(cls, _DATA_CLASSES)

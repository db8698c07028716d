"""Values at the edges of each type, through each writer and its reader, in three time zones.

A value arrives exactly, or as the nearest value of a floating type, or it is a bad record. What
should happen to each is worked out here with fractions, and not with the formats' own code.
"""

import random
import struct
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Context, Decimal
from fractions import Fraction
from itertools import product
from math import inf, isfinite, nan

import pytest

from headrace._engine.native.parsers import NativeParsers
from headrace.common import Instant, Row
from headrace.errors import BadRecordError
from headrace.table import DataTypes as T
from support.formats import FORMATS, ZONES, in_zone, plain, row_type

BAD = "a bad record"
THOROUGH = pytest.mark.thorough
EPOCH = datetime(1970, 1, 1)
NEPAL = timezone(timedelta(hours=5, minutes=45))
INTEGERS = {T.TINYINT(): 8, T.SMALLINT(): 16, T.INT(): 32, T.BIGINT(): 64}
NUMBER_TYPES = [
    *INTEGERS,
    T.FLOAT(),
    T.DOUBLE(),
    T.DECIMAL(38, 0),
    T.DECIMAL(38, 30),
    T.DECIMAL(5, 2),
]


def numbers(chance):
    powers = [
        sign * 2**n + step
        for n in (7, 15, 24, 31, 53, 63)
        for sign in (1, -1)
        for step in (-1, 0, 1)
    ]
    halfway = Context(prec=99).add(1, Decimal(2.0**-24))  # between two 32-bit floats
    return [
        *(0, *powers, 2**60 + 2**36 + 1, 10**38 - 1, 10**38),
        *(0.5, 0.1, 1e22, 2.0**63, 5e-324, 1.7976931348623157e308, inf, -inf, nan),
        *(2.0**-149, 3.4028234663852886e38, 3.5e38, 7.038531308148791e-26),
        *map(Decimal, ("19.99", "999.99", "1000", "1.0625", "1.5000", "1e-30", "1e400", "-1e400")),
        *(Decimal(2**53 + 1), halfway, Context(prec=99).add(halfway, Decimal("1e-30"))),
        *(struct.unpack("<f", chance.randbytes(4))[0] for _ in range(4)),
        *(struct.unpack("<d", chance.randbytes(8))[0] for _ in range(4)),
        *(Decimal(f"{chance.randrange(10**17)}e-{chance.randrange(20)}") for _ in range(4)),
    ]


def nearest(exact, bits, largest):
    """The float with that many significant bits, and exponents up to `largest`."""
    if not exact:
        return 0.0
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > abs(exact)
    step = Fraction(2) ** (max(exponent, 1 - largest) - bits + 1)
    rounded = round(exact / step) * step
    return (
        float(rounded) + 0.0 * (1 if exact > 0 else -1)
        if abs(rounded) < 2 ** (largest + 1)
        else BAD
    )


def as_number(value, declared):
    is_real = declared in (T.FLOAT(), T.DOUBLE())
    if type(value) is float and not isfinite(value):
        return value if is_real else BAD
    if is_real:
        return nearest(Fraction(value), *((24, 127) if declared == T.FLOAT() else (53, 1023)))
    if declared in INTEGERS:
        half = 2 ** (INTEGERS[declared] - 1)
        return int(value) if value == int(value) and -half <= value < half else BAD
    precision, scale = declared._sizes
    # As a decimal, a float is the shortest one that stands for it, so 0.1 is 0.1.
    scaled = Fraction(Decimal(str(value))) * 10**scale
    return Decimal(str(value)) if scaled.denominator == 1 and abs(scaled) < 10**precision else BAD


def moments(chance):
    return [
        *(datetime.min, datetime.max, EPOCH, EPOCH - timedelta(microseconds=1)),
        datetime(2024, 3, 10, 2, 30),  # which California skips
        datetime(2024, 11, 3, 1, 30, fold=1),  # which it has twice
        *(datetime(1582, 10, 10, 0, 0, 0, 1000), datetime(2262, 4, 12, 0, 0, 0, 1)),
        *(datetime(2024, 1, 1, tzinfo=zone) for zone in (UTC, NEPAL)),
        datetime.min.replace(tzinfo=NEPAL),
        *(Instant(-1, 999_999_999), Instant(0, 1000), Instant(1_700_000_000, 123_000_000)),
        *(EPOCH + timedelta(milliseconds=chance.randrange(-(10**13), 10**14)) for _ in range(3)),
    ]


def nanos_of(moment):
    if isinstance(moment, Instant):
        return moment.seconds * 10**9 + moment.nanos
    since = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or timedelta())
    return since // timedelta(microseconds=1) * 1000


def as_moment(value, declared, name):
    nanos, digits = nanos_of(value), declared._sizes[0]
    has_avro_schema = "avro" in name or "schema" in name
    gives_instants = declared._name == "TIMESTAMP_LTZ" and not has_avro_schema
    if gives_instants and isinstance(value, datetime) and not value.tzinfo:
        return BAD
    unit = 1 if gives_instants else 1000
    if "csv" not in name and "json" not in name:  # the column has a unit, where text has none
        unit = 10**6 if digits <= 3 else 1000 if digits <= 6 else unit
    if nanos % unit:
        return BAD
    if nanos < nanos_of(datetime.min) and not (gives_instants and "parquet" in name):
        return BAD
    if not gives_instants:
        return EPOCH + timedelta(microseconds=nanos // 1000)
    is_too_far = "parquet" in name and abs(nanos // unit) >= 2**63
    return BAD if is_too_far else Instant(*divmod(nanos, 10**9))


def as_time(value, declared, name):
    is_cut = value.microsecond % 1000 and declared._sizes[0] <= 3
    if value.utcoffset() or (is_cut and "csv" not in name and "json" not in name):
        return BAD
    return value.replace(tzinfo=None)


TEXTS = [
    "",
    " ",
    "a",
    " a ",
    '"',
    "\\",
    "a,b",
    "\r",
    "\n",
    "\r\n",
    "\0",
    "\ufeffa",
    "é🌊\u2028",
    "null",
    "1.10",
    "#",
]
TIMES = [time.min, time.max, time(1, 2, 3, 4000), time(1, tzinfo=UTC), time(1, tzinfo=NEPAL)]


def cases(name, chance):
    """Each type, with pairs of a value and what must become of it."""
    for declared in NUMBER_TYPES:
        wider = declared
        if "avro" in name or "schema" in name:
            wider = T.INT() if INTEGERS.get(declared, 64) < 32 else declared
        pairs = [(value, as_number(value, wider)) for value in numbers(chance)]
        if declared._name == "DECIMAL" and ("json" in name or name == "csv messages"):
            # Only the Python type counts there.
            exact = [(value, Decimal(str(value))) for value, _ in pairs]
            pairs = [(value, each if each.is_finite() else BAD) for value, each in exact]
        yield declared, pairs
    for digits in 3, 6, 9:
        for declared in T.TIMESTAMP(digits), T.TIMESTAMP_LTZ(digits):
            yield declared, [(each, as_moment(each, declared, name)) for each in moments(chance)]
    for declared in T.TIME(3), T.TIME(6):
        yield declared, [(each, as_time(each, declared, name)) for each in TIMES]
    days = [(day, day) for day in (date.min, date.max, date(1969, 12, 31), date(2024, 2, 29))]
    yield (
        T.DATE(),
        [*days, (EPOCH, EPOCH.date()), (datetime.max, BAD), (EPOCH.replace(tzinfo=NEPAL), BAD)],
    )
    yield T.BOOLEAN(), [(True, True), (False, False), (2, BAD), ("false", BAD)]
    yield T.BYTES(), [(b"\0\xff", b"\0\xff"), (b"", BAD if "csv" in name else b""), ("a", BAD)]
    half_a_pair = "\ud800", "\ud800" if "json" in name else BAD
    yield T.STRING(), [*((text, text) for text in TEXTS), half_a_pair, (1, BAD)]


SHAPES = {
    "flat": (lambda inner: inner, lambda value: value),
    "array": (T.ARRAY, lambda value: [value, value]),
    "row": (lambda inner: row_type(n=T.INT(), x=inner), lambda value: Row(n=1, x=value)),
    "deep": (
        lambda inner: T.ARRAY(row_type(m=T.MAP(T.STRING(), T.ARRAY(inner)))),
        lambda value: [None, Row(m={"a": [value, None], "b": None}), Row(m={})],
    ),
}
CANNOT_HOLD = {("csv files", "row"), ("csv files", "deep"), ("csv messages", "deep")}


def described(value):
    """Text in which only the places of a decimal and the sign of a zero may vary."""
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(described, value))
    if isinstance(value, Decimal):
        return f"Decimal {Fraction(value)}"
    return repr(value + 0.0 if type(value) is float else value)


def check(writing, reading, pairs, wrap=lambda value: value, parsers=None):
    """Good values go through together, so that the fast paths see them, and bad ones alone."""
    good = [(value, wanted) for value, wanted in pairs if wanted is not BAD]
    data = writing.write([Row(x=wrap(value), n=7) for value, _ in good] * 3)
    records, bad = reading.read(data, parsers)
    assert bad == []
    wanted = [Row(x=wrap(wanted), n=7) for _, wanted in good] * 3
    assert described(plain(records)) == described(plain(wanted))
    for value in (value for value, wanted in pairs if wanted is BAD):
        try:
            data = writing.write([Row(x=wrap(value), n=7)])
        except BadRecordError:
            continue
        records, bad = reading.read(data, parsers)
        assert (value, records, len(bad)) == (value, [], 1)


def combinations():
    """The quick tests take each format through one shape and zone, and the others through all."""
    for n, name in enumerate(FORMATS):
        shapes = [shape for shape in SHAPES if (name, shape) not in CANNOT_HOLD]
        for shape, (seed, zone) in product(shapes, enumerate(ZONES)):
            is_quick = shape == shapes[-1] and seed == 1 + n % 2
            yield pytest.param(name, shape, zone, seed, marks=() if is_quick else THOROUGH)


@pytest.mark.parametrize(("name", "shape", "zone", "seed"), list(combinations()))
def test_a_value_arrives_as_it_was_written_or_is_a_bad_record(name, shape, zone, seed):
    nest, wrap = SHAPES[shape]
    with in_zone(zone):
        for declared, pairs in cases(name, random.Random(seed)):
            pair = FORMATS[name](row_type(x=nest(declared), n=T.INT()))
            check(pair, pair, pairs, wrap)
            if not (declared == T.STRING() and "csv" in name):  # see test_exact_values.py
                check(pair, pair, [(None, None)], wrap)


@pytest.mark.parametrize(
    "name", ["csv files", "csv messages", "json lines", "json messages", "parquet files"]
)
@pytest.mark.parametrize(
    "way", ["flat", *(pytest.param(way, marks=THOROUGH) for way in ("native", "array"))]
)
def test_a_number_that_is_read_as_another_type(name, way):
    nest, wrap = SHAPES.get(way, SHAPES["flat"])
    parsers = NativeParsers() if way == "native" else None
    for stored in T.BIGINT(), T.DOUBLE(), T.DECIMAL(38, 0), T.DECIMAL(38, 30):
        values = [as_number(value, stored) for value in numbers(random.Random(0))]
        values = [value for value in values if value is not BAD]
        writing = FORMATS[name](row_type(x=nest(stored), n=T.INT()))
        for declared in T.TINYINT(), T.BIGINT(), T.FLOAT(), T.DOUBLE(), T.DECIMAL(5, 2):
            if declared._name == "DECIMAL" and "files" not in name:
                continue
            # Text holds a float as its shortest decimal, which is then the value to be read.
            held = [
                Decimal(str(v)) if type(v) is float and isfinite(v) and "parquet" not in name else v
                for v in values
            ]
            pairs = [(v, as_number(h, declared)) for v, h in zip(values, held, strict=True)]
            reading = FORMATS[name](row_type(x=nest(declared), n=T.INT()))
            check(writing, reading, pairs, wrap, parsers)

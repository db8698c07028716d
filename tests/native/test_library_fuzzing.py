"""Decimals, JSON output, formats, dates, text and statistics in machine code, against Python's own.

For a long run:  FUZZ_SCALE=40 FUZZ_SEED=7 pytest --timeout 0 tests/native/test_library_fuzzing.py
"""

import base64
import decimal
import json
import os
import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from support import awkward
from support.awkward import a_decimal, a_float, a_text, an_int
from support.differential import module_of
from support.tiers import after_sampling, compiling_once, run_on, sampled

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
PRELUDE = """
import base64, csv, decimal, enum, hashlib, ipaddress, itertools, json, math, re, statistics
import struct, time, types, uuid
from headrace.common import Row, RowKind
from collections import Counter, OrderedDict, namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from urllib import parse
from zoneinfo import ZoneInfo

TABLE = str.maketrans({'a': 'é', 'é': None, '1': 'one', ',': 'a long text'})
WIDE, NARROW = decimal.Context(38, decimal.ROUND_FLOOR), decimal.Context(5, decimal.ROUND_05UP)
OFFICE, MIDDLE = ipaddress.ip_network("10.1.0.0/23"), slice(1, -1)
def changed(row, kind):
    row.set_row_kind(kind)
    return row
def spliced(items, start, stop, new):
    items[start:stop] = new
    del items[:-4]
    return items
def checked(fields, n):
    try:
        if n > 3:
            raise LookupError(f"{n} is too much")
        return fields["a"] if n else fields["b"]
    except LookupError as error:
        return f"{type(error).__name__}: {error}"
def with_defaults(a=1, *, b=2):
    return a, b
Point = namedtuple("Point", "x y")
class Colour(str, enum.Enum):
    RED = "réd"
"""
ROUNDINGS = [each for each in vars(decimal) if each.startswith("ROUND_")]


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("FUZZ_SEED", "0")))


def compare(parameters, expressions, records, least_native):
    """Each expression on each record. One that raises gives None, and spoils no other."""
    text = f"{PRELUDE}\ndef apply(record):\n    which, {parameters} = record\n    try:\n"
    for number, each in enumerate(expressions):
        text += f"        if which == {number}:\n            return {each}\n"
    text += "    except (ArithmeticError, TypeError, ValueError):\n        return None\n"
    cases = [(which, *each) for each in records for which in range(len(expressions))]
    with module_of(text, is_imported=True) as module:
        run = after_sampling(cases, lambda stream: stream.map(module.apply), count=250)
    assert run.error is None
    assert run.native_calls >= least_native * (len(cases) - 250), (run.verdicts, run.side_exits[:3])


def several(count, *makers, chance):
    return [tuple(make(chance) for make in makers) for _ in range(count * SCALE)]


# Decimals

ARITHMETIC = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "-a", "+a", "abs(a)"]
ARITHMETIC += ["a * n", "n - a", "a / n", "a.quantize(b)", "round(a, n % 9 - 2)", "a.normalize()"]


@pytest.mark.parametrize(
    ("precision", "rounding"),
    [
        (28, decimal.ROUND_HALF_EVEN),
        *(
            pytest.param(precision, rounding, marks=pytest.mark.thorough)
            for precision, rounding in zip([1, 38, 9, 18, 19, 20, 37, 3], ROUNDINGS, strict=True)
        ),
    ],
)
def test_decimal_arithmetic(chance, precision, rounding):
    records = several(300, a_decimal, a_decimal, an_int, chance=chance)
    with decimal.localcontext(prec=precision, rounding=rounding):
        compare("a, b, n", ARITHMETIC, records, 0.7)


def test_decimal_comparisons_and_conversions(chance):
    expressions = ["(a < b, a == b, a >= n, n != a, a > 0.5, a <= x, a == a * 1, bool(a))"]
    expressions += ["int(a)", "round(a)", "(math.floor(a), math.ceil(a))", "float(a)", "str(a)"]
    expressions += ["f'{a:f}'", "Decimal(str(x))", "a.to_integral_value()", "max(a, b, n)"]
    expressions += [f"a.quantize(Decimal('0.01'), rounding=decimal.{each})" for each in ROUNDINGS]
    expressions += ["WIDE.divide(a, b)", "NARROW.multiply(a, n)", "WIDE.create_decimal(a)"]
    records = several(200, a_decimal, a_decimal, an_int, a_float, chance=chance)
    compare("a, b, n, x", expressions, records, 0.8)


def test_reading_decimals(chance):
    def text(chance):
        pieces = [*"0159+-._eE \n\u0663", "NaN", "Inf", "E+9999", "0" * 30]
        spelling = format(a_decimal(chance), chance.choice(["", "f", "e"]))
        return awkward.damaged(chance, spelling, pieces) if chance.random() < 0.4 else spelling

    compare("text", ["Decimal(text)"], several(3000, text, chance=chance), 0.7)


# JSON


def a_nested_value(chance, share=0.7):
    fields = {
        "id": an_int(chance),
        'na"mé\\': a_text(chance),
        "any": awkward.anything(chance),
        "list": [a_float(chance) for _ in range(chance.randrange(3))],
        "inner": {"deep": [[a_text(chance)]] * chance.randrange(2), "none": {}},
    }
    return {name: value for name, value in fields.items() if chance.random() < share}


JSON_OPTIONS = ["", "ensure_ascii=False, separators=(',', ':')", "indent=2, sort_keys=True"]
JSON_OPTIONS += ["indent='\\t', allow_nan=False", "indent=0, default=str"]


@pytest.mark.parametrize(
    "options",
    [JSON_OPTIONS[0], *(pytest.param(o, marks=pytest.mark.thorough) for o in JSON_OPTIONS[1:])],
)
def test_writing_json(chance, options):
    values = ["value", "text * 9", "(Point(n, x), Colour.RED, [], True)", "Counter(text)"]
    values += ["{n: x, n % 7: None}", "{x: 1, None: 2, n > 0: 3}", "{'at': [money, (money, 1)]}"]
    records = several(200, a_nested_value, a_text, an_int, a_float, a_decimal, chance=chance)
    records[0] = a_nested_value(chance, share=1), *records[0][1:]  # which shows the keys' order
    expressions = [f"json.dumps({each}, {options})" for each in values]
    compare("value, text, n, x, money", expressions, records, 0.6)


# Formats


def a_specification(chance, letters):
    pick = chance.choice
    align = pick(["", "", pick(["", "*", "0", "é"]) + pick("<>^=")])
    width = pick(["", "", "0"]) + pick(["", "1", "7", "12"])
    precision = pick(["", "", ".0", ".2", ".7", ".20"]) if "." in letters else ""
    letter = pick(["", *letters.strip(".")])
    return align + pick(["", "", *"+- "]) + width + pick(["", "", *",_"]) + precision + letter


def is_valid(sample, specification):
    try:
        return bool(format(sample, specification))
    except ValueError:
        return False


@pytest.mark.parametrize(
    ("make", "letters"),
    [(an_int, "dxXobf%"), (a_float, "ffFeEgG%."), (a_decimal, "ff%."), (a_text, "s.")],
    ids=["int", "float", "Decimal", "str"],
)
def test_format_specifications(chance, make, letters):
    sample = type(make(chance))(1)
    for _ in range(SCALE):
        specifications = [a_specification(chance, letters) for _ in range(200)]
        valid = [each for each in specifications if is_valid(sample, each)][:16]
        records = [(make(chance),) for _ in range(80)]
        compare("value", [f"format(value, {each!r})" for each in valid], records, 0.8)


def test_percent_formats(chance):
    def placeholder(letters, precisions):
        flags = "".join(chance.sample("-+ 0", chance.randrange(3)))
        return (
            f"%{flags}{chance.choice(['', '3', '9'])}{chance.choice(precisions)}"
            + chance.choice(letters)
        )

    for _ in range(SCALE):
        expressions = [f"'{placeholder('dixXos', [''])}|%%' % (n,)" for _ in range(6)]
        expressions += [f"'{placeholder('fFeEgGds', ['', '.0', '.3'])}' % x" for _ in range(8)]
        expressions += [f"'{placeholder('sr', ['', '.2'])} %d' % (text, n > 0)" for _ in range(3)]
        records = [(an_int(chance), a_float(chance), a_text(chance)) for _ in range(60)]
        compare("n, x, text", expressions, records, 0.8)


# Dates


def a_datetime(chance):
    since = timedelta(
        chance.choice([chance.randrange(3_652_058), chance.randrange(719_000, 740_000)])
    )
    fraction = chance.choice([0, 999, 1000, chance.randrange(10**6)])
    moment = datetime.min + since + timedelta(0, chance.randrange(86_400), fraction)
    offset = timedelta(seconds=chance.choice([19_800, -3600, -1, chance.randint(-86_399, 86_399)]))
    return moment.replace(tzinfo=chance.choice([None, UTC, timezone(offset)]))


def test_writing_dates(chance):
    expressions = ["str(moment)", "f'{moment:%F %T} {moment.date()}'", "moment.isoformat()"]
    expressions += [
        f"moment.isoformat(timespec={each!r}, sep='é')"
        for each in ("hours", "minutes", "seconds", "milliseconds", "microseconds")
    ]
    pattern = "%Y-%m-%d %H:%M:%S.%f%z|%y %j %I%p %u %w %a %A %b %B %%Y %R %D"
    expressions += [f"moment.strftime({pattern!r})", f"moment.date().strftime({pattern!r})"]
    expressions += ["moment.strftime('%U %e %Z %')", "moment.date() - timedelta(hours=n)"]
    expressions += ["(moment.isoweekday(), moment.toordinal(), moment.utcoffset())"]
    expressions += ["(n * timedelta(0, 7) // 3, timedelta(n) % timedelta(0, 77))"]
    compare("moment, n", expressions, several(150, a_datetime, an_int, chance=chance), 0.9)


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Berlin",
        *(
            pytest.param(each, marks=pytest.mark.thorough)
            for each in ("Australia/Lord_Howe", "Pacific/Apia", "America/St_Johns")
        ),
    ],
)
def test_time_zones(chance, zone):
    def offset_on(day):
        return datetime.fromtimestamp(day * 86_400, ZoneInfo(zone)).utcoffset()

    changes = [day for day in range(14_000, 16_000) if offset_on(day) != offset_on(day + 1)]

    def a_second(chance):
        near = chance.choice(changes) * 86_400 + chance.randrange(-48, 96) * 1800
        return chance.choice([near, near, near - 1, chance.randint(-(2**32), 2**33)])

    here = f"datetime.fromtimestamp(t, ZoneInfo({zone!r}))"
    expressions = [here, f"{here}.isoformat()", f"({here} + timedelta(minutes=30 * n)).timestamp()"]
    expressions += [f"{here}.replace(hour=2)", f"{here}.astimezone(UTC)", f"{here}.utcoffset()"]
    expressions += [
        f"{here} - {here.replace('(t,', '(t - 3600,')}",
        f"{here} == datetime.fromtimestamp(t, UTC)",
    ]
    expressions += [f"datetime.fromtimestamp(t).replace(tzinfo=ZoneInfo({zone!r})).timestamp()"]
    expressions += [f"datetime.fromtimestamp(t, UTC).astimezone(ZoneInfo({zone!r})).hour"]
    records = several(300, a_second, lambda chance: chance.randint(-9, 9), chance=chance)
    compare("t, n", expressions, records, 0.99)


@pytest.mark.parametrize("tier", ["off", "always"])
def test_a_decimal_sets_the_flags_that_python_sets(tier):
    numbers = [Decimal(3)] * 70 + [Decimal(1)]
    with decimal.localcontext(decimal.Context()) as context, compiling_once(60):
        run = run_on(tier, lambda env: sampled(env, numbers, 60).map(lambda number: number / 3))
    assert run.native_calls == (11 if tier == "always" else 0)
    assert {flag for flag, is_set in context.flags.items() if is_set} == {
        decimal.Inexact,
        decimal.Rounded,
    }


# Text


@pytest.mark.thorough
def test_methods_of_text(chance):
    def text(chance):
        pieces = [*"aAbZ19 ,'-éÉßİǆΣσ🎉\u0663", "ab", "\U000e0041"]
        return "".join(chance.choices(pieces[: chance.choice([10, 19, 22])], k=chance.randrange(7)))

    expressions = ["(s.lower(), s.upper(), s.casefold())", "(s.title(), s.capitalize())"]
    expressions += ["(s.isalpha(), s.isdigit(), s.isalnum(), s.isspace(), s.isnumeric())"]
    expressions += ["(s.islower(), s.isupper())", "(s.ljust(n), s.rjust(n, 'é'), s.center(n, '*'))"]
    expressions += ["s.center(n, t[:2])", "s.rsplit(t[:1])", "s.rsplit('a', n - 4)", "s[::-1]"]
    expressions += ["(s * n, n * t.encode())", "s.find(t[:1], n)", "s.translate(TABLE)"]
    expressions += ["s.translate(str.maketrans('ab', 'ba', ',é'))", "int(s[:2], 16)"]
    expressions += ["s.encode().hex()", "chr(n**5)", "n in range(2, 5)", "s.split(',')[::-1]"]
    records = several(200, text, text, lambda chance: chance.randint(-3, 12), chance=chance)
    compare("s, t, n", expressions, records, 0.8)


def test_hashes(chance):
    names = "md5", "sha1", "sha256", "sha512"
    expressions = [f"hashlib.{name}(text.encode()).hexdigest()" for name in names]
    expressions += ["[(h := hashlib.md5()).update(text.encode()), h.update(b'.'), h.digest()]"]
    records = [("é" * (size % 3) + "x" * size,) for size in range(270)]
    compare("text", expressions, records, 1)


@pytest.mark.thorough
def test_urls(chance):
    def url(chance):
        pieces = [*"/?#&=;:@+%a1A. []é\n", "//", "%20", "%c3%A9", "%e9", "%4", "a=b", "&a=", "x.y"]
        start = chance.choice(["http://", "https://Shop.example", "/", "/p?", "", "HTTP://", "a:"])
        return start + "".join(chance.choices(pieces, k=chance.randrange(8)))

    expressions = [f"parse.{name}(url)" for name in ("urlparse", "urlsplit", "unquote")]
    expressions += [f"parse.{name}(url)" for name in ("unquote_plus", "parse_qs", "parse_qsl")]
    expressions += ["parse.urlparse(url).hostname", "parse.parse_qs(url, keep_blank_values=True)"]
    compare("url", expressions, several(1000, url, chance=chance), 0.9)


def a_pattern(chance, depth=2):
    def part():
        if chance.random() < 0.15:
            return chance.choice(
                ["^", "$", r"\b", r"\Z", "(?=a)", "(?!b+1)", "(?<=a)", "(?<![é,])"]
            )
        atom = chance.choice([*"ab1é.", r"\w", r"\d", r"\S", "[ab]", "[^a,]"])
        if depth and chance.random() < 0.4:
            options = "|".join(
                a_pattern(chance, depth - 1) for _ in range(chance.choice([1, 1, 2]))
            )
            atom = f"({chance.choice(['', '?:', '?:'])}{options})"
        return atom + chance.choice(["", "", "", "+", "*", "?", "+?", "{2}", "{1,3}", "{2,}"])

    return "".join(part() for _ in range(chance.randint(1, 3)))


@pytest.mark.thorough
def test_scanning_with_patterns(chance):
    def text(chance):
        return "".join(chance.choices("aaabbA1 ,\néÉ\u0663", k=chance.randrange(10)))

    forms = ["{}.findall(s)", "{}.split(s)", r"{}.sub(r'<\g<0>>', s)"]
    forms += [
        "{}.sub(lambda m: m[0].upper(), s)",
        "[(m.span(), m.groups()) for m in {}.finditer(s)]",
    ]
    forms += ["(m := {}.fullmatch(s)) and m.groups()"]
    for _ in range(2 * SCALE):
        flags = ["0", "re.I", "re.M", "re.A"]
        expressions = [
            form.format(f"re.compile({a_pattern(chance)!r}, {chance.choice(flags)})")
            for form in forms
        ]
        compare("s", expressions, [(text(chance),) for _ in range(300)], 0.4)


# Statistics


@pytest.mark.thorough
@pytest.mark.parametrize(
    "makers",
    [
        [lambda c: c.randint(-5, 5), lambda c: c.randint(0, 10**9), lambda c: c.getrandbits(62)],
        [
            lambda c: round(c.gauss(0, 9), 1),
            lambda c: c.random() * 10.0 ** c.randint(-9, 9),
            a_float,
        ],
    ],
    ids=["int", "float"],
)
def test_statistics(chance, makers):
    def numbers(chance):
        make = chance.choice(makers)
        return [make(chance) for _ in range(chance.choice([0, 1, 2, 2, 3, 4, 7, 30]))]

    names = "mean", "fmean", "median", "stdev", "pstdev", "variance", "pvariance"
    expressions = ["math.fsum(ns)", *(f"statistics.{name}(ns)" for name in names)]
    records = several(400, numbers, chance=chance)
    usual = [each for each in records if all(abs(n) < 1e100 for n in each[0])]
    compare("ns", expressions, usual, 0.7)


# Other parts of the standard library


def texts_of(*pieces, most=8):
    return lambda chance: "".join(chance.choices(pieces, k=chance.randrange(most)))


@pytest.mark.thorough
def test_reading_rows_and_packets(chance):
    def address(chance):
        parts = ["10", "1", "0", "255", "192"] * 9 + ["256", "01", "", "1.1", "x"]
        return ".".join(chance.choices(parts, k=4))

    def encoded(chance):
        text = base64.b64encode(chance.randbytes(chance.choice([0, 1, 2, 27, 27, 27]))).decode()
        return awkward.damaged(chance, text, [*"=A -"]) if chance.random() < 0.2 else text

    expressions = ["next(csv.reader([row]))", "list(csv.reader([row], delimiter=';'))"]
    expressions += [
        "base64.b64decode(data)",
        "int(row[:2], 36)",
        "row.index(',', n)",
        "row[MIDDLE]",
    ]
    for order in "<>":
        expressions += [
            f"struct.unpack('{order}bHx2ifq2B', (base64.b64decode(data) + b'.' * 27)[:26])"
        ]
    expressions += ["(ipaddress.ip_address(ip) in OFFICE, int(ipaddress.ip_address(ip)))"]
    expressions += ["(str(ipaddress.ip_address(ip)), ipaddress.ip_address(ip).is_private)"]
    expressions += [
        "(str(uuid.uuid5(uuid.NAMESPACE_URL, row)), uuid.uuid3(uuid.NAMESPACE_DNS, ip).hex)"
    ]
    rows = texts_of(*'aZ1é ,,;"', '""', '"a,b"')
    records = several(400, rows, encoded, address, lambda c: c.randint(-4, 6), chance=chance)
    compare("row, data, ip, n", expressions, records, 0.75)


@pytest.mark.thorough
def test_more_times(chance):
    def seconds(chance):
        return chance.randrange(-(10**9), 4 * 10**9)

    def span(chance):
        return chance.choice([chance.uniform(-99, 99), chance.randrange(-9, 9) / 2])

    def clock(chance):
        text = f"{datetime.fromtimestamp(seconds(chance), UTC):%d.%m.%y %I:%M %p}"
        return awkward.damaged(chance, text, [*"013aP "]) if chance.random() < 0.3 else text

    expressions = ["datetime.strptime(text, '%d.%m.%y %I:%M %p')", "timedelta(minutes=x, days=1)"]
    expressions += [
        "timedelta(microseconds=x, seconds=n)",
        "timedelta(seconds=n) / timedelta(hours=x)",
    ]
    expressions += ["time.strftime('%a %F %T %j', time.gmtime(n + x))", "time.gmtime(n).tm_wday"]
    expressions += ["datetime.fromtimestamp(n, UTC).isocalendar()[:]"]
    compare("n, x, text", expressions, several(500, seconds, span, clock, chance=chance), 0.9)


@pytest.mark.thorough
def test_more_collections(chance):
    def numbers(chance):
        return [chance.randrange(3) for _ in range(chance.randrange(1, 7))]

    def fields(chance):
        return {name: 7 for name in "ab" if chance.random() < 0.5}

    expressions = ["[(key, len(list(run))) for key, run in itertools.groupby(ns, lambda v: v > 0)]"]
    expressions += ["[sum(column) for column in zip(*[(v, v * n) for v in ns])]", "tuple(ns[:2])"]
    expressions += [
        "(len(tuple(ns)), tuple(ns)[-1], n in tuple(ns))",
        "spliced(ns[:], n - 3, n, [9, 8])",
    ]
    expressions += [
        "OrderedDict((v, n) for v in ns)",
        "checked(fields, n)",
        "with_defaults(**fields)",
    ]
    expressions += ["(row := Row.of_kind(RowKind(n % 4), a=n), row.get_row_kind().name)"]
    expressions += ["changed(Row(n), RowKind.DELETE if n else RowKind.INSERT).get_row_kind().name"]
    records = several(150, numbers, lambda c: c.randrange(6), fields, chance=chance)
    compare("ns, n, fields", expressions, records, 0.95)


def test_a_hook_for_the_objects_of_json():
    hooks = "lambda d: types.SimpleNamespace(**d)).b.c", "lambda d: sorted(d))"
    records = [
        (json.dumps({"a": n, "b": {"c": str(n)}})[: None if n % 50 else 9],) for n in range(300)
    ]
    compare("text", [f"json.loads(text, object_hook={each}" for each in hooks], records, 0.9)

"""Seeded values, of which a good part lie at some edge."""

import json
import math
import struct
from decimal import Decimal

INTS = [0, 1, -1, 2, 63, 64, 255, -256, 10**9, 2**31, -(2**31), 2**32, 3037000500, 10**18]
INTS += [2**53, 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63), -(2**63) + 1]
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 0.1, 2.675, 1.005, 0.125, 1e-4, 9.999e-5, 1e15, 1e16]
FLOATS += [1e22, 1e23, 2.0**53, 2.0**63, -(2.0**63), 5e-324, 2.2250738585072014e-308]
FLOATS += [1.7976931348623157e308, 0.1 + 0.2, math.inf, -math.inf, math.nan]
PIECES = [*"aabbcAZ019  ,,.-+_:=/%{}'\"\\", "ab", "the", "12", "-7", "1.5", "1e3", ", ", "nan"]
ODD_PIECES = [*"\t\n\r\x00\x0b\x1c\x7f\x85\xa0éß\u0130\u01c5\u0663²\u2003\u2028\u3000日\ufeff😀"]


def an_int(chance):
    return chance.choice(INTS) if chance.random() < 0.2 else chance.randint(-9, 40)


def any_bits(chance):
    return struct.unpack("d", chance.randbytes(8))[0]


def a_float(chance):
    if chance.random() < 0.3:
        # A new object each time, since a container takes one NaN for equal to itself.
        return chance.choice([*FLOATS, any_bits(chance)]) * 1.0
    return round(chance.uniform(-20, 100), chance.choice([0, 1, 2, 3, 17]))


def a_decimal(chance):
    """Mostly money. The others have long runs of one digit, which carry and tie."""
    pick = chance.choice
    if chance.random() < 0.4:
        return Decimal(f"{chance.randint(-99, 50_000)}E{pick([-2, -2, -3, 0])}")
    size = pick([1, 1, 2, 9, 10, 17, 18, 19, 20, 27, 28, 29, 37, 38, chance.randint(1, 40)])
    digits = "".join(chance.choices(pick(["0123456789", "0123456789", "9", "0", "05"]), k=size))
    digits = pick(["", "", "1", "5"]) + digits[1:] + pick("0159")
    exponent = pick([0, -2, -size, chance.randint(-12, 4), chance.randint(-70, 70)])
    return Decimal(f"{pick('++-')}{digits[-size:] if size < 3 else digits[:size]}E{exponent}")


def a_text(chance):
    pieces = PIECES + ODD_PIECES if chance.random() < 0.35 else PIECES
    return "".join(chance.choices(pieces, k=chance.choice([0, 1, 1, 2, 3, 5, 8, 15, 31])))


def damaged(chance, text, pieces=PIECES + ODD_PIECES):
    """With a piece put in, taken out or swapped for another, or cut short."""
    at, piece = chance.randint(0, len(text)), chance.choice(pieces)
    start, rest = text[:at], text[at:]
    return start + chance.choice([piece + rest, piece + rest[1:], rest[1:], ""])


def sometimes_damaged(chance, text, share=0.15):
    return damaged(chance, text) if chance.random() < share else text


def a_numeral(chance):
    return sometimes_damaged(chance, str(chance.choice([an_int, an_int, a_float])(chance)))


def a_moment(chance):
    pick = chance.choice
    year = pick([1, 1900, 1969, 1970, 2000, 2024, 2025, 2026, 2100, 9999])
    text = f"{year:04}-{pick([1, 2, 3, 6, 12]):02}-{pick([1, 1, 9, 15, 28, 28, 28, 29, 31]):02}"
    if chance.random() < 0.9:
        text += f"{pick('TT ')}{pick([0, 7, 23]):02}:{pick([0, 30, 59]):02}:{pick([0, 8, 59]):02}"
        text += pick(["", "", ".5", ".123", ".999999", ".0000019"])
        text += pick(["", "", "Z", "+00:00", "-00:00", "+05:30", "-0800", "+23:59"])
    return sometimes_damaged(chance, text, 0.05)


def anything(chance):
    return chance.choice([an_int, a_float, a_text, lambda _: None, lambda _: True])(chance)


def a_document(chance):
    fields = {
        "id": an_int(chance),
        "user": {"name": a_text(chance), "age": chance.choice([None, an_int(chance)])},
        "price": chance.choice([a_float, an_int])(chance),
        "tags": [a_text(chance) for _ in range(chance.randrange(3))],
        "ok": chance.random() < 0.5,
    }
    for optional in ("price", "ok"):
        if chance.random() < 0.3:
            del fields[optional]
    text = json.dumps(
        fields, ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, None, 1])
    )
    return sometimes_damaged(chance, text, 0.08)

"""Running totals in `Decimal`, as a billing job keeps them."""

from decimal import Decimal

CENT = Decimal("0.01")


def lines(count, random):
    for _ in range(count):
        yield f"c{random.randrange(20_000)},{random.randrange(1, 9000) / 100},{random.randrange(9)}"


def parse(line):
    customer, price, quantity = line.split(",")
    return customer, (Decimal(price) * int(quantity) * Decimal("1.19")).quantize(CENT), 1


def add(a, b):
    return a[0], a[1] + b[1], a[2] + b[2]


def show(total):
    return f"{total[0]} {total[1]}"


def job(text):
    totals = text.map(parse).key_by(lambda item: item[0]).reduce(add)
    return totals.filter(lambda total: total[2] % 50 == 0).map(show)


def loop(text):
    totals = {}
    for item in map(parse, text):
        total = totals[item[0]] = add(totals[item[0]], item) if item[0] in totals else item
        if total[2] % 50 == 0:
            yield show(total)

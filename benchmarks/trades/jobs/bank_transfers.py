"""Banking: transfers in fixed-width records are checked, converted and totalled by account."""

from decimal import Decimal, InvalidOperation

from common import read, run, text_sink

from headrace.common import Types
from headrace.datastream import MapFunction

LAYOUT = {"iban": slice(0, 22), "currency": slice(22, 25), "amount": slice(25, 37)}


def sample(count, random):
    for _ in range(count):
        account = f"37040044{random.randrange(30_000):010d}"
        check = 98 - int(f"{account}131400") % 97 + (random.random() < 0.02)
        amount = f"{random.randrange(10**6) / 100:12.2f}" if random.random() < 0.99 else "?" * 12
        yield f"DE{check:02d}{account}{random.choice(['EUR', 'USD', 'CHF'])}{amount}"


def is_valid(iban):
    rest = 0
    for letter in iban[4:] + iban[:4]:
        rest = (rest * (100 if letter.isalpha() else 10) + int(letter, 36)) % 97
    return rest == 1


class Convert(MapFunction):
    def open(self, runtime_context):
        self.rates = {"EUR": Decimal(1), "USD": Decimal("0.9217"), "CHF": Decimal("1.0431")}

    def map(self, line):
        fields = {name: line[place].strip() for name, place in LAYOUT.items()}
        try:
            euros = round(Decimal(fields["amount"]) * self.rates[fields["currency"]], 2)
        except InvalidOperation:
            euros = Decimal("0.00")
        return fields["iban"] if is_valid(fields["iban"]) else "SUSPENSE", euros


def bank_transfers(env):
    transfers = read(env).map(Convert(), Types.TUPLE([Types.STRING(), Types.BIG_DEC()]))
    totals = transfers.key_by(lambda transfer: transfer[0]).sum(1)
    lines = totals.map(lambda t: f"{t[0][:4]}{'*' * 14}{t[0][-4:]} {t[1]:>14,.2f}", Types.STRING())
    lines.sink_to(text_sink("totals"))


if __name__ == "__main__":
    run(bank_transfers)

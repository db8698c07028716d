"""Insurance: claims are validated, masked and given an id, and bad ones are set aside."""

import json
import logging
import re
import uuid
from dataclasses import dataclass
from datetime import date

from common import read, run, text_sink

from headrace.common import Types
from headrace.datastream import OutputTag, ProcessFunction

log = logging.getLogger("claims")
EMAIL = re.compile(r"^[\w.+-]+@[\w-]+(\.[\w-]+)+$")
DEAD = OutputTag("dead", Types.STRING())


class InvalidClaim(Exception):
    pass


@dataclass
class Claim:
    policy: str
    email: str
    born: date
    amount: float
    note: str

    def __post_init__(self):
        if not EMAIL.match(self.email):
            raise InvalidClaim(f"bad email: {self.email}")
        if self.amount <= 0:
            raise InvalidClaim("the amount must be positive")


def sample(count, random):
    for i in range(count):
        claim = {
            "policy": f" pl-{i:07d}",
            "email": f"holder{i % 999}@mail.example" if random.random() < 0.95 else "none",
            "born": f"{random.randrange(1940, 2005)}-{random.randrange(1, 13):02d}-15",
            "amount": f"{random.randrange(-200, 9000):,}.50",
            "note": f"Call  me on 555-{random.randrange(10**4):04d} about the   damage",
        }
        if random.random() < 0.03:
            del claim["born"]
        yield json.dumps(claim)


class Check(ProcessFunction):
    def __init__(self):
        self.seen = 0

    def open(self, runtime_context):
        self.rejected = runtime_context.get_metrics_group().counter("rejected")

    def process_element(self, value, ctx):
        self.seen += 1
        if self.seen % 100_000 == 0:
            log.info("Checked %d claims", self.seen)
        try:
            raw = json.loads(value)
            claim = Claim(
                policy=raw["policy"].strip().upper(),
                email=raw["email"],
                born=date.fromisoformat(raw["born"]),
                amount=float(raw["amount"].replace(",", "")),
                note=" ".join(re.sub(r"\b\d{3}-\d{4}\b", "***", raw["note"]).split()),
            )
        except (InvalidClaim, KeyError) as e:
            self.rejected.inc()
            yield DEAD, json.dumps({"type": type(e).__name__, "reason": str(e), "claim": value})
        else:
            age = (date(2024, 3, 1) - claim.born).days // 365
            key = str(uuid.uuid5(uuid.NAMESPACE_URL, claim.policy))
            yield json.dumps({"id": key, "age": age, **vars(claim)}, default=str)


def claim_checks(env):
    claims = read(env).process(Check(), Types.STRING())
    claims.sink_to(text_sink("claims"))
    claims.get_side_output(DEAD).sink_to(text_sink("dead"))


if __name__ == "__main__":
    run(claim_checks)

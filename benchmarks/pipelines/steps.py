"""Whole jobs around the ready-made steps: JOB INPUT OUTPUT CHECKPOINTS."""

from jobs import in_event_time, main

from headrace.cep import CEP, Pattern
from headrace.common import Duration, Types


def patterns(lines):
    """A declined payment, and within ten minutes a large one by the same card."""
    pattern = (
        Pattern.begin("declined")
        .where(lambda payment: payment["status"] == "declined")
        .followed_by("large")
        .where(lambda payment: float(payment["amount"]) > 400)
        .within(Duration.of_minutes(10))
    )
    cards = in_event_time(lines).key_by(lambda payment: payment["card"])
    return CEP.pattern(cards, pattern).select(
        lambda match: f"{match['declined'][0]['id']},{match['large'][0]['id']}", Types.STRING()
    )


def repeats(lines):
    by_id = in_event_time(lines).key_by(lambda payment: payment["id"])
    firsts = by_id.deduplicate(Duration.of_minutes(1))
    return firsts.map(lambda payment: f"{payment['id']},{payment['amount']}", Types.STRING())


def temporal(lines):
    """Each payment, with the time of its merchant's latest declined one."""
    payments = in_event_time(lines)
    declines = payments.filter(lambda payment: payment["status"] == "declined")
    pairs = payments.key_by(lambda payment: payment["merchant"]).temporal_join(
        declines.key_by(lambda payment: payment["merchant"])
    )
    return pairs.map(lambda pair: f"{pair[0]['id']},{pair[1]['ts']}", Types.STRING())


if __name__ == "__main__":
    main(globals())

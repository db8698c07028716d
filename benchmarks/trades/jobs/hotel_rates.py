"""Travel: searches are joined with bookings in windows, and priced night by night."""

import json
from datetime import date, timedelta
from functools import lru_cache

from common import START, read, run, text_sink

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream.window import TumblingEventTimeWindows

HOTELS = {f"H{n}": {"city": f"City {n % 40}", "rate": 60 + n % 150} for n in range(2000)}


def sample(count, random):
    for i in range(count):
        arrival = date(2024, 4, 1) + timedelta(random.randrange(200))
        event = {"kind": random.choice(["search", "search", "booking"]), "visit": i // 3}
        event |= {"hotel": f"H{random.randrange(2100)}", "arrival": f"{arrival:%d.%m.%y}"}
        yield json.dumps(event | {"nights": random.randrange(1, 6), "ts": START + i * 10})


@lru_cache(maxsize=None)  # noqa: UP033
def season(month):
    return 1.3 if month in (6, 7, 8) else 1.0


def quote(search, booking):
    from datetime import datetime

    hotel = HOTELS.get(booking["hotel"], {"city": "unknown", "rate": 99})
    first = datetime.strptime(booking["arrival"], "%d.%m.%y").date()
    nights = [first + timedelta(days=n) for n in range(booking["nights"])]
    total = sum(hotel["rate"] * season(d.month) * (1.2 if d.weekday() > 3 else 1) for d in nights)
    stay = {"city": hotel["city"], "from": str(first), "total": f"{total:.2f}"}
    return json.dumps({**stay, "as_searched": search["hotel"] == booking["hotel"]})


def hotel_rates(env):
    marks = WatermarkStrategy.for_monotonous_timestamps()
    marks = marks.with_timestamp_assigner(lambda event, _: event["ts"])
    events = read(env).map(json.loads).assign_timestamps_and_watermarks(marks)
    (
        events.filter(lambda event: event["kind"] == "search")
        .join(events.filter(lambda event: event["kind"] == "booking"))
        .where(lambda search: search["visit"])
        .equal_to(lambda booking: booking["visit"])
        .window(TumblingEventTimeWindows.of(Time.seconds(30)))
        .apply(quote, Types.STRING())
        .sink_to(text_sink("quotes"))
    )


if __name__ == "__main__":
    run(hotel_rates)

"""What each query must give, by DuckDB, and a digest in which to compare engines' results."""

import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from zlib import crc32

from events import TABLES, columns
from queries import TWELVE_COUNTS, counts

_WINDOW = "time // 10000 * 10000"
_DAY, _MINUTE = (f"strftime(epoch_ms(time), '{each}')" for each in ("%Y-%m-%d", "%H:%M"))
_BIDS = "auction, bidder, price, channel, url, time, extra"
_AUCTIONS = "item, description, initial_bid, reserve, a.time, expires, seller, category, a.extra"
SQL = {
    "q0": "SELECT auction, bidder, price, time, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908 * price, time, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE auction % 123 = 0",
    "q3": """
        SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "q4": """
        SELECT category, sum(final) // count(*) FROM (
            SELECT category, max(price) AS final FROM auction JOIN bid
            ON id = bid.auction AND bid.time BETWEEN auction.time AND expires GROUP BY id, category
        ) GROUP BY category""",
    "q5": """
        SELECT auction, count(*) AS bids FROM bid, range(5) AS slides(back)
        GROUP BY auction, time // 2000 - back
        QUALIFY bids = max(bids) OVER (PARTITION BY time // 2000 - back)""",
    "q7": f"""
        SELECT auction, price, bidder, time, extra FROM bid
        JOIN (SELECT {_WINDOW} AS start, max(price) AS most FROM bid GROUP BY start)
        ON price = most AND time BETWEEN start AND start + 10000""",
    "q8": f"""
        SELECT id, name, {_WINDOW} FROM person
        WHERE (id, {_WINDOW}) IN (SELECT (seller, {_WINDOW}) FROM auction)""",
    "q9": f"""
        SELECT id, {_AUCTIONS}, auction, bidder, price, b.time, b.extra FROM auction a
        JOIN bid b ON id = b.auction AND b.time BETWEEN a.time AND expires
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY price DESC, b.time) = 1""",
    "q10": f"SELECT auction, bidder, price, time, extra, {_DAY}, {_MINUTE} FROM bid",
    "q11": """
        WITH marked AS (
            SELECT bidder, time,
                coalesce(time - lag(time) OVER (PARTITION BY bidder ORDER BY time) > 10000, true)
                AS opens
            FROM bid
        ), numbered AS (
            SELECT *, sum(opens::INT) OVER (PARTITION BY bidder ORDER BY time) AS session
            FROM marked
        )
        SELECT bidder, count(*), min(time), max(time) + 10000 FROM numbered
        GROUP BY bidder, session""",
    "q12": "SELECT bidder, count(*) FROM bid GROUP BY bidder",
    "q13": "SELECT auction, bidder, price, time, 'label-' || (auction % 10000) FROM bid",
    "q14": """
        SELECT auction, bidder, 0.908 * price,
            CASE WHEN time // 3600000 % 24 BETWEEN 8 AND 18 THEN 'day'
                WHEN time // 3600000 % 24 IN (7, 19) THEN 'other' ELSE 'night' END,
            time, extra, len(string_split(extra, 'c')) - 1
        FROM bid WHERE 908 * price > 1e9 AND 908 * price < 5e10""",
    "q15": f"SELECT {_DAY}, {TWELVE_COUNTS} FROM bid GROUP BY 1",
    "q16": f"SELECT channel, {_DAY}, max({_MINUTE}), {TWELVE_COUNTS} FROM bid GROUP BY 1, 2",
    "q17": f"""
        SELECT auction, {_DAY}, {counts("*")}, min(price), max(price), sum(price) // count(*),
            sum(price)
        FROM bid GROUP BY 1, 2""",
    "q18": f"""
        SELECT {_BIDS} FROM bid
        QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY time DESC) = 1""",
    "q19": f"""
        SELECT {_BIDS}, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS place
        FROM bid QUALIFY place <= 10""",
    "q20": f"""
        SELECT auction, bidder, price, channel, url, b.time, b.extra, {_AUCTIONS}
        FROM bid b JOIN auction a ON b.auction = id WHERE category = 10""",
    "q21": """
        SELECT auction, bidder, price, channel, coalesce(
            (list_position(['Apple', 'Google', 'Facebook', 'Baidu'], channel) - 1)::TEXT,
            string_split(url, '&channel_id=')[2]) AS found
        FROM bid WHERE found IS NOT NULL""",
    "q22": """
        SELECT auction, bidder, price, channel, parts[4], parts[5], parts[6]
        FROM (SELECT *, string_split(url, '/') AS parts FROM bid)""",
}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+")


def from_text(row):
    """With milliseconds in place of each timestamp."""

    def millis(text):
        return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)

    return [millis(each) if _TIMESTAMP.fullmatch(each) else each for each in row]


def digest(query, rows):
    """The number of rows, and a sum that does not depend on their order."""
    count = total = 0
    for row in rows:
        if query == "q19":  # of bids with the same price, either may have the place
            row = row[0], row[2], row[-1]
        texts = (f"{each:.3f}" if isinstance(each, float | Decimal) else str(each) for each in row)
        count += 1
        total += crc32("|".join(texts).encode())
    return [count, total]


def settled(query, rows, folder):
    """From what a stream emits to what a table would hold in the end."""
    if query == "q4":
        return dict(map(tuple, rows)).items()
    if query != "q12":
        return rows
    # Its windows follow the clock, so its input is kept open until all of them have fired.
    totals, bids = Counter(), sum(map(_count_lines, (folder / "bid").iterdir()))
    for bidder, count, *_ in rows:
        totals[bidder] += count
        if (bids := bids - count) <= 0:
            break
    return totals.items()


def _count_lines(path):
    with path.open("rb") as lines:
        return sum(1 for _ in lines)


def right_answer(query, folder):
    import duckdb

    with duckdb.connect() as database:
        for table in TABLES:
            types = {name: "BIGINT" if is_number else "TEXT" for name, is_number in columns(table)}
            database.read_csv(f"{folder}/{table}/*.csv", header=False, columns=types).to_view(table)
        result = database.execute(SQL[query])
        return digest(query, result.fetchall())

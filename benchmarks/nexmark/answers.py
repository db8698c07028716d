"""What each query must give, by DuckDB, and a digest in which to compare engines' results."""

from collections import Counter
from zlib import crc32

from events import TABLES, columns

_WINDOW = "time // 10000 * 10000"
SQL = {
    "q0": "SELECT auction, bidder, price, time, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908::DOUBLE * price, time, extra FROM bid",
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
        WHERE ({_WINDOW}, price) IN (SELECT ({_WINDOW}, max(price)) FROM bid GROUP BY {_WINDOW})""",
    "q8": f"""
        SELECT id, name, {_WINDOW} FROM person
        WHERE (id, {_WINDOW}) IN (SELECT (seller, {_WINDOW}) FROM auction)""",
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
}
ONE_FOR_EACH_BID = "q0", "q1"
"""Flink hands rows to Python so slowly that these are checked on its smallest input."""


def digest(rows):
    """The number of rows, and a sum that does not depend on their order."""
    count = total = 0
    for row in rows:
        count += 1
        total += crc32(repr(tuple(row)).encode())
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
        return digest(row for rows in iter(lambda: result.fetchmany(10_000), []) for row in rows)

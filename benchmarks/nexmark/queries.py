"""Nexmark's queries in Flink SQL. Both engines get this very text.

They compute what those of github.com/nexmark/nexmark do. Query 6 is left out, as it is there, since
Flink cannot run it. Two differ in form. Query 10 writes no success files, and query 14 counts
letters with built-in functions where the suite has one in Java.
"""

from events import TABLES, columns

TEN_SECONDS = "INTERVAL '10' SECOND"
WINDOW = "window_start, window_end"
DAY = "DATE_FORMAT(ts, 'yyyy-MM-dd')"
PRICE_BANDS = "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"
BIDS_IN_TIME = "auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.ends"
CHANNEL_ID = "REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)"
BIDS_IN_HOPS = f"""
    SELECT auction, COUNT(*) AS bids, {WINDOW}
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, {TEN_SECONDS}))
    GROUP BY auction, {WINDOW}"""


def tumbling(table, clock="ts"):
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR({clock}), {TEN_SECONDS}))"


def counts(*subjects):
    """Of all bids, and of those in each band of prices."""
    filters = "", *(f" FILTER (WHERE {each})" for each in PRICE_BANDS)
    return ", ".join(f"COUNT({subject}){each}" for subject in subjects for each in filters)


TWELVE_COUNTS = counts("*", "DISTINCT bidder", "DISTINCT auction")
SQL = {
    "q0": "SELECT auction, bidder, price, ts, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908 * price, ts, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
    "q3": """
        SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND (state = 'OR' OR state = 'ID' OR state = 'CA')""",
    "q4": f"""
        SELECT category, AVG(won) FROM (
            SELECT category, MAX(price) AS won FROM {BIDS_IN_TIME} GROUP BY id, category
        ) GROUP BY category""",
    "q5": f"""
        SELECT auction, bids FROM ({BIDS_IN_HOPS}) a JOIN (
            SELECT MAX(bids) AS most, {WINDOW} FROM ({BIDS_IN_HOPS}) GROUP BY {WINDOW}
        ) b ON a.window_start = b.window_start AND a.window_end = b.window_end AND bids >= most""",
    "q7": f"""
        SELECT auction, price, bidder, ts, extra FROM bid JOIN (
            SELECT MAX(price) AS most, window_end FROM {tumbling("bid")} GROUP BY {WINDOW}
        ) ON price = most AND ts BETWEEN window_end - {TEN_SECONDS} AND window_end""",
    "q8": f"""
        SELECT id, name, a.window_start FROM (
            SELECT id, name, {WINDOW} FROM {tumbling("person")} GROUP BY id, name, {WINDOW}
        ) a JOIN (
            SELECT seller, {WINDOW} FROM {tumbling("auction")} GROUP BY seller, {WINDOW}
        ) b ON id = seller AND a.window_start = b.window_start AND a.window_end = b.window_end""",
    "q9": f"""
        SELECT id, item, description, initial_bid, reserve, ts, ends, seller, category, extra,
            auction, bidder, price, bid_ts, bid_extra
        FROM (
            SELECT a.*, auction, bidder, price, b.ts AS bid_ts, b.extra AS bid_extra,
                ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, b.ts) AS place
            FROM {BIDS_IN_TIME}
        ) WHERE place <= 1""",
    "q10": f"""
        SELECT auction, bidder, price, ts, extra, {DAY} AS dt, DATE_FORMAT(ts, 'HH:mm') AS hm
        FROM bid""",
    "q11": f"""
        SELECT bidder, COUNT(*), SESSION_START(ts, {TEN_SECONDS}), SESSION_END(ts, {TEN_SECONDS})
        FROM bid GROUP BY bidder, SESSION(ts, {TEN_SECONDS})""",
    "q12": f"""
        WITH clocked AS (SELECT *, PROCTIME() AS arrival FROM bid)
        SELECT bidder, COUNT(*), {WINDOW} FROM {tumbling("clocked", "arrival")}
        GROUP BY bidder, {WINDOW}""",
    "q13": """
        SELECT auction, bidder, price, ts, label FROM (SELECT *, PROCTIME() AS arrival FROM bid) b
        JOIN side FOR SYSTEM_TIME AS OF b.arrival ON MOD(auction, 10000) = id""",
    "q14": """
        SELECT auction, bidder, 0.908 * price,
            CASE WHEN HOUR(ts) >= 8 AND HOUR(ts) <= 18 THEN 'day'
                WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night' ELSE 'other' END,
            ts, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', ''))
        FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
    "q15": f"SELECT {DAY}, {TWELVE_COUNTS} FROM bid GROUP BY {DAY}",
    "q16": f"""
        SELECT channel, {DAY}, MAX(DATE_FORMAT(ts, 'HH:mm')), {TWELVE_COUNTS}
        FROM bid GROUP BY channel, {DAY}""",
    "q17": f"""
        SELECT auction, {DAY}, {counts("*")}, MIN(price), MAX(price), AVG(price), SUM(price)
        FROM bid GROUP BY auction, {DAY}""",
    "q18": """
        SELECT auction, bidder, price, channel, url, ts, extra FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS place
            FROM bid
        ) WHERE place <= 1""",
    "q19": """
        SELECT auction, bidder, price, channel, url, ts, extra, place FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid
        ) WHERE place <= 10""",
    "q20": """
        SELECT auction, bidder, price, channel, url, b.ts, b.extra, item, description, initial_bid,
            reserve, a.ts, ends, seller, category, a.extra
        FROM bid b JOIN auction a ON auction = id WHERE category = 10""",
    "q21": f"""
        SELECT auction, bidder, price, channel,
            CASE WHEN LOWER(channel) = 'apple' THEN '0' WHEN LOWER(channel) = 'google' THEN '1'
                WHEN LOWER(channel) = 'facebook' THEN '2' WHEN LOWER(channel) = 'baidu' THEN '3'
                ELSE {CHANNEL_ID} END
        FROM bid WHERE {CHANNEL_ID} IS NOT NULL
            OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu')""",
    "q22": """
        SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4),
            SPLIT_INDEX(url, '/', 5)
        FROM bid""",
}


def _timestamp(millis):
    return f"CAST(TO_TIMESTAMP_LTZ({millis}, 3) AS TIMESTAMP(3))"


def table_definitions(folder, stays_open=False):
    for table in TABLES:
        parts = [f"`{name}` {'BIGINT' if is_n else 'STRING'}" for name, is_n in columns(table)]
        if table == "auction":
            parts.append(f"ends AS {_timestamp('expires')}")
        if table == "side":  # Flink can look rows up in files only with its older options
            options = (
                "'connector.type' = 'filesystem', 'format.type' = 'csv', "
                f"'connector.path' = '{folder / table}'"
            )
        else:
            parts += f"ts AS {_timestamp('`time`')}", "WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"
            options = f"'connector' = 'filesystem', 'format' = 'csv', 'path' = '{folder / table}'"
            options += ", 'source.monitor-interval' = '1 s'" * stays_open
        yield f"CREATE TABLE {table} ({', '.join(parts)}) WITH ({options})"


def timed_statement(query, output):
    """Query 10 writes partitioned files, and the others discard their rows."""
    sink = "WITH ('connector' = 'blackhole')"
    if query == "q10":
        files = f"'connector' = 'filesystem', 'format' = 'csv', 'path' = '{output}'"
        sink = f"PARTITIONED BY (dt, hm) WITH ({files})"
    return f"CREATE TABLE sink {sink} AS {SQL[query]}"

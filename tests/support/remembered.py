"""Jobs for the tests of the dashboard's history and layout, and the files that they leave."""

from headrace._engine.monitor import dashboard
from headrace._engine.monitor.history.archive import history_files, read_history
from headrace._engine.monitor.history.series import Point, Series
from headrace._engine.monitor.history.timeline import Event, Timeline
from headrace.common import Time
from headrace.datastream.window import TumblingEventTimeWindows
from support.jobs import new_env
from support.scripted import Feed, after_each_record
from support.watching import WEB

OFTEN = {"rest.history.interval": "50 ms"}
HOUR_MS = 3_600_000
LONG_NAME = "convert_the_readings_of_every_gauge_in_the_catchment_to_cubic_metres_per_second"


def saved_files(state_folder):
    return history_files(state_folder / "headrace/history")


def history_of(job):
    """The points and the events, as the page of a running job gets them."""
    history = job.json("/_dashboard/view?history=")["history"]
    return [Point(*each) for each in history["points"]], history["events"]


def add_a_night(path):
    """Puts a day before the saved run. Its input stopped eight hours ago, for two hours."""
    history = read_history(path)
    end = next(history.series.points()).start_ms - 600_000
    outage = range(end - 8 * HOUR_MS, end - 6 * HOUR_MS)
    series = Series()
    for start in range(end - 25 * HOUR_MS, end, 30_000):
        records = 0 if start in outage else 30 * (1000 + start // 600_000 % 7 * 20)
        lag = start - outage.start if start in outage else 2000
        series.add(Point(start, start + 30_000, records, records // 9, 0, 0, lag, 40, 5, 30, 10**6))
    for point in history.series.points():
        series.add(point)
    silence = Event("watermark", "", "The source 'east' is silent.", outage.start, outage.stop)
    history.series, history.timeline = series, Timeline([silence, *history.timeline.events])
    path.write_bytes(dashboard.encode(history))
    return outage


def forty_operators(folder, settings):
    """Three sources with their steps meet in a window, and that feeds two branches."""

    def steps(stream, *names):
        for name in names:
            stream = stream.map(tuple).name(name)
        return stream

    env, inputs = new_env(WEB | settings), []
    for place in "north", "south", "estuary":
        feed = Feed(folder / place, [("weir", 1000 * n) for n in range(9)], bounded=False)
        feed.release(9)
        readings = env.from_source(feed, after_each_record(), place)
        inputs.append(steps(readings, *(f"{place} step {n}" for n in range(1, 7))))
    keyed = inputs[0].union(*inputs[1:]).key_by(lambda reading: reading[0])
    window = keyed.window(TumblingEventTimeWindows.of(Time.seconds(1))).reduce(max).name(LONG_NAME)
    steps(window, *(f"report {n}" for n in range(1, 8)))
    peaks = steps(window, "alerts").key_by(lambda reading: reading[0]).reduce(max).name("peaks")
    steps(peaks, *(f"alert {n}" for n in range(1, 7)))
    return env

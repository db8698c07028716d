// The job's history: charts that share one time axis, and the timeline of its runs and troubles.

import { byId, bytes, chip, clockTime, duration, element, fill, keyed, remark, short, toneOf, whole } from "./parts.js";

const HEIGHT = 150;
const FIELDS = [
  "start", "end", "read", "written", "restarts", "failed", "lag", "busy", "blocked", "took", "size",
]; // those of a `Point`, in order
const SECOND = 1000;
const DURATION_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800].map((seconds) => seconds * SECOND),
  ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 480, 1200, 2400].map((hours) => hours * 3600 * SECOND),
  ...[1, 2, 5, 10, 20, 50, 1e2, 1e3, 1e5, 1e7, 1e9].map((years) => years * 31557600 * SECOND),
];
const COUNT_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

const field = (name) => (point) => point[name];
const rate = (name) => (point) => (SECOND * point[name]) / (point.end - point.start);

/** Each line has a label, a colour and its value at a point. The axis reaches at least `top`. */
const CHARTS = [
  { title: "Records per second", format: short, lines: [["in", "accent", rate("read")], ["out", "good", rate("written")]] },
  {
    title: "Event-time lag", format: duration, steps: DURATION_STEPS, top: 10, lines: [["lag", "accent", field("lag")]],
    otherwise: "No watermark in this period.",
  },
  {
    title: "Load", format: (value) => `${value}%`, top: 100,
    lines: [["busy", "accent", field("busy")], ["back-pressured", "warn", field("blocked")]],
  },
  {
    title: "State size", format: bytes, top: 10, lines: [["size", "accent", field("size")]],
    otherwise: "State is measured at checkpoints.",
  },
  {
    title: "Checkpoint duration", format: duration, steps: DURATION_STEPS, top: 10, isSparse: true,
    lines: [["longest", "good", field("took")]], otherwise: "No checkpoint in this period.",
  },
  {
    title: "Restarts and failed checkpoints", format: whole, steps: COUNT_STEPS, top: 2, isCount: true,
    lines: [["restarts", "bad", field("restarts")], ["checkpoints", "warn", field("failed")]],
  },
];

let points = [];
let events = [];
let plots = [];
let periodMs = 24 * 3600 * SECOND;
/** The first and the last time that the user has zoomed in on, if any. */
let zoom = null;

const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function showHistory(history) {
  points = history.points.map((values) => Object.fromEntries(FIELDS.map((name, n) => [name, values[n]])));
  events = history.events;
  byId("history").hidden = false;
  if (!plots.length) plots = CHARTS.map(newPlot);
  draw();
  showTimeline();
}

function shownRange() {
  const last = points.at(-1)?.end ?? Date.now();
  const first = points[0]?.start ?? last - SECOND;
  return zoom ?? [Math.max(first, last - periodMs), last];
}

function draw() {
  // A point with no values breaks the lines where the job was not running.
  const rows = points.flatMap((point, n) =>
    n && point.start - points[n - 1].end > SECOND ? [{ end: point.start, isGap: true }, point] : [point],
  );
  const [min, max] = shownRange();
  CHARTS.forEach((chart, n) => {
    const columns = chart.lines.map(([, , valueAt]) => rows.map((row) => (row.isGap ? null : valueAt(row))));
    const isShown = (value, row) => value !== null && rows[row].end >= min && rows[row].end <= max;
    plots[n].over.dataset.note = columns[0].some(isShown) ? "" : (chart.otherwise ?? "");
    plots[n].batch((plot) => {
      plot.setData([rows.map((row) => row.end), ...columns], false);
      plot.setScale("x", { min, max });
    });
    plots[n].setLegend();
  });
  for (const button of byId("periods").children) {
    button.setAttribute("aria-pressed", !zoom && +button.value === periodMs);
  }
  fill("period", `${clockTime(min)} to ${clockTime(max)}`);
}

function newPlot(chart) {
  const box = element("figure", "", element("figcaption", "", chart.title));
  byId("charts").append(box);
  const axis = {
    stroke: colour("faint"), font: "11px system-ui, sans-serif", ticks: { show: false },
    grid: { stroke: colour("line"), width: 1 },
  };
  // Without the pointer on a chart, its legend has the newest values of the period.
  const legend = (format, isSparse) => (plot, value, series, row) => {
    const [min, max] = shownRange();
    const isNewest = (each, n) => plot.data[0][n] >= min && plot.data[0][n] <= max && (each !== null || !isSparse);
    const shown = row === null ? plot.data?.[series]?.findLast(isNewest) : value;
    return shown === null || shown === undefined ? "–" : format(shown);
  };
  const look = (name) => {
    if (chart.isCount) return { paths: uPlot.paths.bars({ size: [1, 6, 3] }), width: 0, fill: colour(name), points: { show: false } };
    if (chart.isSparse) return { paths: () => null, points: { show: true, size: 4, fill: colour(name) } };
    return { width: 1.5, points: { size: 3, fill: colour(name) } };
  };
  const plot = new uPlot(
    {
      width: box.clientWidth, height: HEIGHT, ms: 1, padding: [8, 26, 0, 0],
      cursor: {
        y: false, drag: { setScale: false }, bind: { dblclick: () => () => zoomTo(null) },
        // The charts share the pointer's moves alone, or each of them would zoom in again.
        sync: { key: "history", filters: { pub: (type) => type === "mousemove" } },
      },
      scales: { y: { range: (_, low, high) => [Math.min(low, 0), Math.max(high * (chart.top === 100 ? 1 : 1.1), chart.top ?? 1)] } },
      axes: [
        { ...axis, size: 38, space: 64, values: timeLabels },
        { ...axis, size: 60, space: 26, incrs: chart.steps, values: (_, ticks) => ticks.map(chart.format) },
      ],
      series: [
        { label: "at", value: legend(clockTime) },
        ...chart.lines.map(([label, name]) => (
          { label, stroke: colour(name), value: legend(chart.format, chart.isSparse), ...look(name) }
        )),
      ],
      hooks: { setSelect: [zoomToSelection] },
    },
    [[], ...chart.lines.map(() => [])],
    box,
  );
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: HEIGHT })).observe(box);
  return plot;
}

/** A 24-hour clock, with the date below the first label and wherever the day changes. */
function timeLabels(plot, ticks, axis, space, stepMs) {
  const days = ticks.map((ms) => new Date(ms).toLocaleDateString("en-GB", { day: "numeric", month: "short" }));
  const timeStyle = stepMs < 60 * SECOND ? "medium" : "short";
  return ticks.map((ms, n) => {
    const time = new Date(ms).toLocaleTimeString("en-GB", { timeStyle });
    return days[n] === days[n - 1] ? time : `${time}\n${days[n]}`;
  });
}

function zoomToSelection(plot) {
  const { left, width } = plot.select;
  if (width < 4) return;
  const range = [left, left + width].map((x) => plot.posToVal(x, "x"));
  for (const each of plots) each.setSelect({ width: 0, height: 0 }, false);
  if (range[1] - range[0] >= SECOND) zoomTo(range);
}

function zoomTo(range) {
  zoom = range;
  draw();
}

/** The newest comes first. A click shows the time around the event in the charts. */
function showTimeline() {
  const items = events.toSorted((a, b) => a.began_ms - b.began_ms).reverse().map((event) => {
    const { kind, subject, message, began_ms: began, ended_ms: ended } = event;
    const lasted = ended === null ? "still going on" : ended > began ? `for ${duration(ended - began)}` : "";
    const when = element("button", "link", clockTime(began));
    Object.assign(when, { title: "Show it in the charts", value: events.indexOf(event) });
    const heading = element("p", "", chip(kind), when, " ", element("span", "faint", lasted));
    return keyed(`${kind} ${subject} ${began}`, element("div", `finding ${toneOf(kind)}`, heading, remark(message)));
  });
  fill("timeline", ...(items.length ? items : [remark("Nothing has been measured yet.")]));
}

byId("timeline").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const { began_ms: began, ended_ms: ended } = events[target.value];
  const last = points.at(-1)?.end ?? began;
  // Old points are far apart, and a few of them must be in view.
  const near = points.findLast((point) => point.start <= began);
  const margin = Math.max(((ended ?? last) - began) / 2, near ? 5 * (near.end - near.start) : 0, 30 * SECOND);
  zoomTo([began - margin, Math.max(Math.min((ended ?? last) + margin, last), began)]);
  byId("history").scrollIntoView({ block: "nearest" });
});

byId("periods").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  periodMs = +target.value;
  zoomTo(null);
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach((plot) => plot.redraw()));

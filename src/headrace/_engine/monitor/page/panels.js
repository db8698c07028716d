// The panels that only show something.

import {
  bytes, chip, clockTime, duration, element, eventTime, fill, percent, remark, shape, short, table, whole,
} from "./parts.js";

const KEPT_RATES = 60;
const LISTED_CHECKPOINTS = 5;
const CHECKPOINT_TONES = { COMPLETED: "good", IN_PROGRESS: "accent", FAILED: "bad" };
const rates = { read: [], written: [] };

const sum = (operators, field) => operators.reduce((total, operator) => total + operator[field], 0);

function sparkline(history, rate) {
  history.push(rate);
  history.splice(0, history.length - KEPT_RATES);
  const top = Math.max(...history, 1);
  const points = history.map((value, n) => `${n},${(21 - (20 * value) / top).toFixed(1)}`).join(" ");
  const viewBox = `0 0 ${Math.max(history.length - 1, 1)} 22`;
  return shape("svg", { viewBox, preserveAspectRatio: "none" }, shape("polyline", { points }));
}

export function showTotals(view) {
  const tile = (label, value, note, tone = "", extra = null) =>
    element("div", `card ${tone}`, remark(label), element("b", "", value), remark(note), extra);
  const flow = (label, operators, history, more = "") => {
    const rate = sum(operators, "rate_in");
    const note = `${whole(sum(operators, "records_in"))} in all${more}`;
    return tile(label, `${short(rate)} / s`, note, "", sparkline(history, rate));
  };
  const last = view.checkpoints.find((checkpoint) => checkpoint.status === "COMPLETED");
  const dropped = view.late + view.skipped;
  const progress = view.progress === null ? "" : `, ${percent(view.progress)} read`;
  fill(
    "totals",
    flow("Records in", view.operators.filter((each) => each.is_source), rates.read, progress),
    flow("Records out", view.operators.filter((each) => each.is_sink), rates.written),
    tile("Dropped", short(dropped), `${whole(view.late)} late, ${whole(view.skipped)} skipped`, dropped ? "warn" : ""),
    tile("Checkpoints", whole(view.completed), last ? `last ${bytes(last.size)} in ${duration(last.duration)}` : "none yet"),
    tile(
      "Restarts",
      whole(view.job.restarts),
      view.failures.length ? `last at ${clockTime(view.failures[0].time)}` : "no failures",
      view.job.restarts ? "bad" : "",
    ),
  );
}

export function showFindings(findings) {
  const items = findings.map(({ kind, message, fix }) => {
    const tone = kind === "stuck" || kind === "restart" ? "bad" : "warn";
    return element("div", `finding ${tone}`, element("p", "", chip(kind), message), remark(fix));
  });
  fill("why", ...(items.length ? items : [remark("Nothing holds the job back.")]));
}

export function showTime(view) {
  const times = (watermark) => [eventTime(watermark), watermark === null ? "" : duration(view.now - watermark)];
  const rows = view.operators
    .filter((operator) => operator.inputs.length || (operator.is_keyed && operator.watermark !== null))
    .flatMap((operator) => [
      [operator.name, ...times(operator.watermark)],
      ...operator.inputs.map((input) => [
        element("div", "nested", input.name, " ", input.is_idle ? chip("idle") : null),
        ...times(input.watermark),
      ]),
    ]);
  const headings = ["Operator and inputs", "Watermark, UTC", "Lag"];
  fill("time", rows.length ? table(headings, rows, 1) : remark("The job has no watermarks."));
}

export function showCheckpoints(checkpoints) {
  if (!checkpoints.length) return fill("checkpoints", remark("None has been taken yet."));
  const longest = Math.max(...checkpoints.map((checkpoint) => checkpoint.duration), 1);
  const bars = checkpoints.toReversed().map((checkpoint) => {
    const bar = element("i", CHECKPOINT_TONES[checkpoint.status]);
    bar.style.height = percent(checkpoint.duration / longest);
    bar.title = `${checkpoint.id}: ${duration(checkpoint.duration)}, ${bytes(checkpoint.size)}`;
    return bar;
  });
  const rows = checkpoints.slice(0, LISTED_CHECKPOINTS).map((checkpoint) => {
    const isSaved = checkpoint.is_savepoint && checkpoint.status === "COMPLETED";
    const word = isSaved ? "savepoint" : checkpoint.status.toLowerCase().replace("_", " ");
    const status = chip(word, CHECKPOINT_TONES[checkpoint.status]);
    status.title = checkpoint.note ?? "";
    const times = [checkpoint.duration, checkpoint.alignment].map(duration);
    return [`${checkpoint.id}`, status, clockTime(checkpoint.started), ...times, bytes(checkpoint.size)];
  });
  const headings = ["Id", "Status", "Started", "Took", "Alignment", "Size"];
  fill("checkpoints", element("div", "bars", ...bars), table(headings, rows, 2));
}

export function showFailures(failures) {
  const items = failures.slice(0, 5).map(({ time, summary, details }) =>
    element("div", "finding bad", element("p", "", chip(clockTime(time)), summary), element("pre", "", details)),
  );
  fill("failures", ...(items.length ? items : [remark("The job has not failed.")]));
}

/** The text that was typed may stand for two keys, such as 42 and '42'. */
export function showState(keys) {
  const found = keys.filter((key) => key.entries.length || key.unsearched.length);
  if (!found.length) return fill("state", remark(`No state for ${keys.map(({ key }) => key).join(" or ")}.`));
  const parts = found.flatMap(({ key, subtask, entries, unsearched }) => [
    element("p", "", element("code", "", key), element("span", "faint", ` in subtask ${subtask + 1}`)),
    table(
      ["State", "Value"],
      entries.map((entry) => [
        entry.state.replace(/^headrace\./, ""),
        element(
          "div",
          "",
          element("code", "", entry.value ?? `${eventTime(entry.time)} UTC`),
          entry.window === null ? null : element("pre", "", entry.window),
        ),
      ]),
    ),
    ...(unsearched.length ? [remark(`Too large to be searched to the end: ${unsearched.join(", ")}.`)] : []),
  ]);
  fill("state", ...parts);
}

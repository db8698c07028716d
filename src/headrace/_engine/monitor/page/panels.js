// The panels that only show something.

import {
  bytes, chip, clockTime, duration, element, eventTime, fill, keyed, percent, remark, short, table, toneOf,
  whole,
} from "./parts.js";

const LISTED_CHECKPOINTS = 5;
const CHECKPOINT_TONES = { COMPLETED: "good", IN_PROGRESS: "accent", FAILED: "bad", OVERTAKEN: "" };

const sum = (operators, field) => operators.reduce((total, operator) => total + operator[field], 0);

export function showTotals(view) {
  const tile = (label, value, note, tone = "") =>
    element("div", `card ${tone}`, remark(label), element("b", "", value), remark(note));
  const flow = (label, operators, more = "") => {
    const rate = sum(operators, "rate_in");
    const note = `${whole(sum(operators, "records_in"))} in all${more}`;
    return tile(label, `${short(rate)} / s`, note);
  };
  const last = view.last_completed;
  const checkpoints = [
    last ? `last ${bytes(last.size)} in ${duration(last.duration)}` : "none completed",
    ...(view.failed ? [`${whole(view.failed)} failed`] : []),
    ...(view.savepoints ? [`${whole(view.savepoints)} savepoint${view.savepoints > 1 ? "s" : ""}`] : []),
  ];
  const dropped = view.late + view.skipped;
  const progress = view.progress === null ? "" : `, ${percent(view.progress)} read`;
  fill(
    "totals",
    flow("Records in", view.operators.filter((each) => each.is_source), progress),
    flow("Records out", view.operators.filter((each) => each.is_sink)),
    tile("Dropped", short(dropped), `${whole(view.late)} late, ${whole(view.skipped)} skipped`, dropped ? "warn" : ""),
    tile("Checkpoints", whole(view.completed), checkpoints.join(", "), view.failed_in_a_row ? "bad" : ""),
    tile(
      "Restarts",
      whole(view.job.restarts),
      view.failures.length ? `last failure at ${clockTime(view.failures[0].time)}` : "no failures",
      view.failures.length ? "bad" : "",
    ),
  );
}

export function showFindings({ findings, state, job }) {
  const items = findings.map(({ kind, message, fix }) =>
    element("div", `finding ${toneOf(kind)}`, element("p", "", chip(kind), message), remark(fix)),
  );
  const otherwise = job.ending ? "The job has ended." : `The job is ${state}.`;
  fill("why", ...(items.length ? items : [remark(state === "running" ? "Nothing holds the job back." : otherwise)]));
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
  const otherwise = view.state === "running" ? "The job has no watermarks." : "No watermark is known now.";
  fill("time", rows.length ? table(headings, rows, 1) : remark(otherwise));
}

export function showCheckpoints(checkpoints) {
  if (!checkpoints.length) return fill("checkpoints", remark("None has been taken yet."));
  const rows = checkpoints.slice(0, LISTED_CHECKPOINTS).map((checkpoint) => {
    const isSaved = checkpoint.is_savepoint && checkpoint.status === "COMPLETED";
    const word = isSaved ? "savepoint" : checkpoint.status.toLowerCase().replace("_", " ");
    const status = chip(word, CHECKPOINT_TONES[checkpoint.status]);
    status.title = checkpoint.note ?? "";
    const times = [checkpoint.duration, checkpoint.alignment].map(duration);
    return [`${checkpoint.id}`, status, clockTime(checkpoint.started), ...times, bytes(checkpoint.size)];
  });
  const headings = ["Id", "Status", "Started", "Took", "Alignment", "Size"];
  fill("checkpoints", table(headings, rows, 2));
}

/** The newest comes first. Only the very first and the recent ones are kept. */
export function showFailures({ failures, job }) {
  const items = failures.flatMap(({ number, time, summary, details }, n) => {
    const heading = element("summary", "", chip(`${number} at ${clockTime(time)}`), summary);
    const item = keyed(number, element("details", "finding bad", heading, element("pre", "", details)));
    const gap = number - 1 - (failures[n + 1]?.number ?? 0);
    return gap ? [item, keyed("gap", element("p", "finding faint", `${whole(gap)} more in between`))] : [item];
  });
  const unharmed = job.ending === "killed" ? "No failure was recorded." : "The job has not failed.";
  const otherwise = job.failure ? "The job failed without a restart." : unharmed;
  fill("failures", ...(items.length ? items : [remark(otherwise)]));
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

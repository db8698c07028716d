// The job's operators from left to right, and the details of the chosen one.

import { byId, chip, element, fill, percent, shape, short, update, whole } from "./parts.js";

const nodes = new Map();
let latest = null;
let chosen = null;

export function showGraph(view) {
  latest = view;
  if (!nodes.size) layOut(view);
  for (const operator of view.operators) {
    const node = nodes.get(operator.id);
    node.setAttribute("aria-pressed", operator.id === chosen);
    update(node, ...nodeContents(operator));
  }
  showOperator(view.operators.find((operator) => operator.id === chosen));
  drawEdges();
}

/** Each operator goes one column right of its inputs, in the first free row from theirs down. */
function layOut(view) {
  const places = new Map();
  const taken = new Set();
  for (const operator of view.operators) {
    const inputs = view.edges.filter((edge) => edge.to === operator.id).map((edge) => places.get(edge.from));
    const column = Math.max(0, ...inputs.map((place) => place.column)) + 1;
    let row = inputs.length ? Math.min(...inputs.map((place) => place.row)) : 1;
    while (taken.has(`${row} / ${column}`)) row += 1;
    taken.add(`${row} / ${column}`);
    places.set(operator.id, { row, column });

    const node = element("button", "node");
    node.style.gridArea = `${row} / ${column}`;
    node.title = operator.name;
    node.addEventListener("click", () => {
      chosen = operator.id;
      showGraph(latest);
    });
    nodes.set(operator.id, node);
    byId("graph").append(node);
  }
  chosen = (view.operators.find((operator) => operator.is_keyed) ?? view.operators[0]).id;
  new ResizeObserver(drawEdges).observe(byId("graph"));
}

function nodeContents(operator) {
  const part = (className, share) => {
    const node = element("i", className);
    node.style.width = percent(share);
    return node;
  };
  const [rate, direction] = operator.is_source ? [operator.rate_out, "read"] : [operator.rate_in, "in"];
  const isNative = operator.tier.startsWith("native");
  return [
    element("span", "name", operator.name),
    element("span", "rate", short(rate), element("span", "faint", ` ${direction} / s`)),
    element("span", "bar", part("busy", operator.busy), part("blocked", operator.back_pressured)),
    element(
      "span",
      "row",
      chip(isNative ? "native" : operator.tier ? "interpreted" : "unknown", isNative ? "accent" : ""),
      element("span", "faint", `×${operator.parallelism}`),
    ),
  ];
}

function drawEdges() {
  const shapes = latest.edges.flatMap((edge) => {
    const [from, to] = [nodes.get(edge.from), nodes.get(edge.to)];
    const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
    const [x2, y2] = [to.offsetLeft - 2, to.offsetTop + to.offsetHeight / 2];
    const bend = x2 - 22;
    const d = `M${x1} ${y1}H${x2 - 44}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4`;
    const line = shape("path", { d, class: edge.how ? "channel" : "" });
    return edge.how ? [line, shape("text", { x: bend, y: y2 - 9 }, edge.how)] : [line];
  });
  fill("edges", ...shapes);
}

function showOperator(operator) {
  const fact = (label, value) => element("div", "", element("p", "faint", label), element("p", "", value));
  const keys = operator.keys
    .filter(({ share }) => share >= 0.02)
    .map(({ key, share }) => `${key} ${percent(share)}`);
  fill(
    "operator",
    fact("Operator", element("b", "", operator.name)),
    fact("Records in", whole(operator.records_in)),
    fact("Records out", whole(operator.records_out)),
    fact("Chain busy", percent(operator.busy)),
    fact("Back-pressured", percent(operator.back_pressured)),
    fact("Tier", operator.tier || "unknown"),
    ...(keys.length ? [fact("Commonest keys", keys.join(",  "))] : []),
  );
}

// The job's graph, the list of its operators, and the details of the chosen one.

import { arrange, BOX, runsOf, scaleToFit } from "./layout.js";
import { byId, chip, element, fill, percent, shape, short, table, update, whole } from "./parts.js";

/** A job with more operators than this starts folded, and with its list open. */
const FEW_OPERATORS = 7;
const MAX_HEIGHT = 620;
const ZOOM_STEP = 1.3;
const MAX_SCALE = 1.5;
const READABLE_SCALE = 0.7;

let latest = null;
let chosen = null;
let runs = [];
/** The first operators of the runs that are folded. */
let folded = new Set();
/** Each box has the ids of its operators and its element. */
let boxes = [];
let drawing = null;
/** While it is null, the graph is fitted to its frame. */
let scale = null;
let laidOutFor = null;

const frame = byId("scroller");
const room = () => ({ width: frame.offsetWidth, height: MAX_HEIGHT });
const currentScale = () => scale ?? scaleToFit(drawing, room());
const runOf = (id) => runs.find((run) => run.includes(id));
const boxOf = (id) => boxes.find(({ ids }) => ids.includes(id));

export function showGraph(view) {
  const isFirst = !latest;
  latest = view;
  // A rescale may turn chained edges into channels, or the other way round.
  if (laidOutFor !== JSON.stringify(view.edges)) {
    laidOutFor = JSON.stringify(view.edges);
    runs = runsOf(view);
    folded = new Set(view.operators.length > FEW_OPERATORS ? runs.map(([first]) => first) : []);
    chosen ??= (view.operators.find((operator) => operator.is_keyed) ?? view.operators[0]).id;
    layOut();
  }
  if (isFirst) {
    byId("list").open = view.operators.length > FEW_OPERATORS;
    new ResizeObserver(onResize).observe(frame);
  }
  const operators = new Map(view.operators.map((operator) => [operator.id, operator]));
  for (const { ids, node } of boxes) {
    const members = ids.map((id) => operators.get(id));
    node.title = members.map(({ name }) => name).join(" → ");
    node.setAttribute("aria-pressed", ids.includes(chosen));
    update(node, ...boxContents(members));
  }
  showOperator(operators.get(chosen));
  showList(view.operators);
}

function layOut() {
  const groups = runs.flatMap((run) => (folded.has(run[0]) ? [run] : run.map((id) => [id])));
  drawing = { ...arrange(groups, latest.edges, room()), frameWidth: frame.offsetWidth };
  for (const { node } of boxes) node.remove();
  boxes = groups.map((ids, n) => {
    const node = element("button", ids.length > 1 ? "node folded" : "node");
    for (const [name, pixels] of Object.entries({ ...BOX, ...drawing.corners[n] })) node.style[name] = `${pixels}px`;
    node.addEventListener("click", () => choose(ids[0], ids.length > 1));
    byId("graph").append(node);
    return { ids, node };
  });
  fill("edges", ...drawing.arrows.flatMap(arrow));
  const foldable = runs.filter((run) => run.length > 1);
  byId("fold").hidden = !foldable.length;
  byId("fold").value = foldable.every(([first]) => folded.has(first)) ? "Unfold" : "Fold";
  fill("fold", `${byId("fold").value} chains`);
  applyScale();
}

function arrow({ points, how, x, y }) {
  const [before, tip] = points.slice(-2);
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  const kind = how ? "channel" : "";
  return [
    shape("path", { d: `M${points.map((point) => `${point.x} ${point.y}`).join("L")}`, class: kind }),
    shape("path", { d: "M-6 -4L-1 0L-6 4", class: kind, transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` }),
    ...(how ? [shape("text", { x, y: y + 3 }, how)] : []),
  ];
}

function applyScale() {
  const factor = currentScale();
  const size = (by) => ({ width: `${Math.floor(drawing.width * by)}px`, height: `${Math.floor(drawing.height * by)}px` });
  Object.assign(byId("graph").style, size(1), { transform: `scale(${factor})` });
  Object.assign(byId("sheet").style, size(factor));
  frame.style.maxHeight = scale === null ? "" : `${MAX_HEIGHT}px`;
}

function onResize() {
  if (frame.offsetWidth === drawing.frameWidth) return;
  // Changing the frame's height from inside its own observer would be reported as an error.
  requestAnimationFrame(() => {
    layOut();
    showGraph(latest);
  });
}

/** What is at the pointer, or else in the middle of the frame, stays where it is. */
function zoomBy(factor, pointer) {
  const [before, sheet, window] = [currentScale(), byId("sheet").getBoundingClientRect(), frame.getBoundingClientRect()];
  const { clientX: x, clientY: y } = pointer ?? { clientX: window.x + window.width / 2, clientY: window.y + window.height / 2 };
  const wanted = Math.min(before * factor, MAX_SCALE);
  scale = wanted > scaleToFit(drawing, room()) ? wanted : null;
  applyScale();
  const [growth, grown] = [currentScale() / before, byId("sheet").getBoundingClientRect()];
  frame.scrollBy(grown.x + (x - sheet.x) * growth - x, grown.y + (y - sheet.y) * growth - y);
}

/** To `reveal` an operator is to unfold its run, and to bring it into view at a size that reads. */
function choose(id, reveal) {
  chosen = id;
  if (reveal) {
    if (folded.delete(runOf(id)[0])) layOut();
    if (currentScale() < READABLE_SCALE) zoomBy(READABLE_SCALE / currentScale());
  }
  showGraph(latest);
  if (!reveal) return;
  const { node } = boxOf(id);
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "nearest", inline: "center" });
}

function tierChip(operators) {
  const native = operators.filter(({ tier }) => tier.startsWith("native")).length;
  if (native) return chip(native < operators.length ? `${native} native` : "native", "accent");
  return chip(operators[0].tier ? "interpreted" : "unknown");
}

function boxContents(operators) {
  const [first] = operators;
  const part = (className, share) => {
    const node = element("i", className);
    node.style.width = percent(share);
    return node;
  };
  const [rate, direction] = first.is_source ? [first.rate_out, "read"] : [first.rate_in, "in"];
  const more = operators.length > 1 ? element("span", "more", `+${operators.length - 1}`) : null;
  return [
    element("span", "row", element("span", "name", first.name), more),
    element("span", "rate", short(rate), element("span", "faint", ` ${direction} / s`)),
    element("span", "bar", part("busy", first.busy), part("blocked", first.back_pressured)),
    element("span", "row", tierChip(operators), element("span", "faint", `×${first.parallelism}`)),
  ];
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

function showList(operators) {
  const rows = operators.map((operator) => {
    const name = Object.assign(element("button", "link", operator.name), { value: operator.id });
    name.setAttribute("aria-pressed", operator.id === chosen);
    const rates = [operator.rate_in, operator.rate_out].map(short);
    const shares = [operator.busy, operator.back_pressured].map(percent);
    return [name, ...rates, ...shares, whole(operator.records_in), tierChip([operator])];
  });
  const headings = ["Operator", "In / s", "Out / s", "Chain busy", "Back-pressured", "Records in", "Tier"];
  fill("list-title", `All ${operators.length} operators`);
  fill("operators", table(headings, rows, 1));
}

byId("operators").addEventListener("click", ({ target }) => target.matches("button") && choose(target.value, true));
byId("zoom-in").addEventListener("click", () => zoomBy(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => zoomBy(1 / ZOOM_STEP));
byId("fit").addEventListener("click", () => zoomBy(0));

byId("fold").addEventListener("click", () => {
  folded = new Set(byId("fold").value === "Fold" ? runs.map(([first]) => first) : []);
  scale = null;
  layOut();
  showGraph(latest);
});

// A pinch on a touchpad arrives as the wheel with Ctrl.
frame.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY / 300), event);
}, { passive: false });

frame.addEventListener("pointermove", ({ pointerType, buttons, target, movementX, movementY }) => {
  if (pointerType === "mouse" && buttons === 1 && target !== frame) frame.scrollBy(-movementX, -movementY);
});

// Building blocks. Text only ever becomes text nodes, so nothing from a job is read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null));
  return node;
}

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const chip = (text, tone = "") => element("span", `chip ${tone}`, text);
export const remark = (text) => element("p", "faint", text);

const GRAVE_KINDS = ["failed", "killed", "not-answering", "stuck", "restart", "failed-checkpoints"];
const PLAIN_KINDS = ["started", "finished", "stopped", "interrupted", "cancelled"];

/** The colour of a finding, or of an event in the timeline. */
export const toneOf = (kind) => (GRAVE_KINDS.includes(kind) ? "bad" : PLAIN_KINDS.includes(kind) ? "" : "warn");

/** The columns from `firstNumber` on are set to the right. */
export function table(headings, rows, firstNumber = Infinity) {
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, n) => element(tag, n >= firstNumber ? "number" : "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

/** Lets `update` follow an item of a list as newer ones come before it. */
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

export const fill = (id, ...children) => update(byId(id), ...children);

/**
 * Gives an element these children by changing the ones that it has. A node that is replaced would
 * lose a click that has begun on it, and the selection in it.
 */
export function update(parent, ...children) {
  const fresh = element("div", "", ...children);
  const selection = getSelection();
  const ends = [[selection.anchorNode, selection.anchorOffset], [selection.focusNode, selection.focusOffset]];
  const texts = ends.map(([node]) => node?.data);
  updateChildren(parent, fresh);

  // New text collapses a selection in it. An end that was behind the old text goes behind the new.
  const hasChanged = ends.some(([node], n) => node?.data !== texts[n]);
  if (!hasChanged || !ends.every(([node]) => node.isConnected)) return;
  const moved = ends.flatMap(([node, offset], n) => {
    const size = node.length ?? node.childNodes.length;
    return [node, offset === texts[n]?.length ? size : Math.min(offset, size)];
  });
  selection.setBaseAndExtent(...moved);
}

function updateChildren(parent, fresh) {
  const keyOf = (node) => node.dataset?.key;
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  wanted.forEach((node, n) => {
    const old = parent.childNodes[n];
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) updateNode(old, node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function updateNode(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // the user opens and closes details
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value; // the page's policy refuses the attribute
    else old.setAttribute(name, value);
  }
  updateChildren(old, node);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (number) => (Number.isNaN(number) ? "–" : compact.format(number));
export const whole = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;

/** In the viewer's time zone, and with the date unless that is today. */
export function clockTime(ms) {
  const date = new Date(ms);
  const day = `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} `;
  return `${date.toDateString() === new Date().toDateString() ? "" : day}${date.toLocaleTimeString("en-GB")}`;
}

function scaled(number, units) {
  const [size, unit] = units.findLast(([size]) => Math.abs(number) >= size) ?? units[0];
  return `${+(number / size).toFixed(1)} ${unit}`;
}

export const bytes = (size) => scaled(size, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"]]);
export const duration = (ms) =>
  scaled(ms, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "days"], [315576e5, "years"]]);

export function eventTime(ms) {
  if (ms === null) return "none";
  const date = new Date(ms);
  return Number.isNaN(+date) ? `${ms}` : date.toISOString().replace("T", " ").slice(0, -1);
}

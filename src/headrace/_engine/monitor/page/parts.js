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

/** The columns from `firstNumber` on are set to the right. */
export function table(headings, rows, firstNumber = Infinity) {
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, n) => element(tag, n >= firstNumber ? "number" : "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

/** Leaves a panel alone if nothing has changed, or while its text is being selected. */
export function fill(id, ...children) {
  const panel = byId(id);
  const selection = getSelection();
  if (!selection.isCollapsed && panel.contains(selection.anchorNode)) return;
  const fresh = panel.cloneNode(false);
  fresh.append(...children);
  if (!fresh.isEqualNode(panel)) panel.replaceChildren(...fresh.childNodes);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (number) => compact.format(number);
export const whole = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clockTime = (ms) => new Date(ms).toLocaleTimeString("en-GB");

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

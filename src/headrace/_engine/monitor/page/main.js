// Follows the job to its end, and carries out what the user asks for.

import { showGraph } from "./graph.js";
import { showHistory } from "./history.js";
import { showCheckpoints, showFailures, showFindings, showState, showTime, showTotals } from "./panels.js";
import { byId, clockTime, duration, fill, remark, update } from "./parts.js";

const RETRY_MS = 1000;
const PATIENCE_MS = 5000;
const GIVE_UP_MS = 30000;
const PAGE = crypto.getRandomValues(new Uint32Array(2)).join("-");
const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const TONES = { running: "good", finished: "good", failed: "bad", killed: "bad", stopped: "", cancelled: "" };
const ACTIONS = {
  savepoint: ["Take a savepoint", "The job goes on.", "Saved to"],
  stop: ["Stop the job", "It takes a savepoint, commits its output and ends.", "Stopped with the savepoint"],
};
let action = null;
let latest = null;
let historyRevision = "";

async function ask(path, body, signal) {
  // A header cannot hold every text, and no token has any other characters.
  const authorization = `Bearer ${TOKEN.replace(/[^ -~]/g, "?").trim()}`;
  const headers = { "Content-Type": "application/json", Authorization: authorization };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`_dashboard/${path}`, { headers, signal, ...options });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.errors[0]), { status: response.status });
  return answer;
}

const explain = (error) =>
  error.status ? `${error.message[0].toUpperCase()}${error.message.slice(1)}` : "The job could not be reached.";

function showStatus(text, tone, isLive) {
  fill("status", text);
  byId("status").className = `chip ${tone}`;
  for (const button of document.querySelectorAll("header button, #look-up button")) button.disabled = !isLive;
}

function withoutRates(view) {
  const unknown = { rate_in: NaN, rate_out: NaN, busy: 0, back_pressured: 0 };
  return { ...view, operators: view.operators.map((operator) => ({ ...operator, ...unknown })) };
}

/** The last view stays, dimmed, and without the rates that nobody knows now. */
function showSilence(text) {
  if (latest?.job.ending) return;
  showStatus(text, "bad", false);
  if (!latest) return;
  const view = withoutRates(latest);
  document.querySelector("main").classList.add("stale");
  fill("about", `last heard from at ${clockTime(latest.now)}`);
  showTotals(view);
  showGraph(view);
  const fix = "It may be suspended, killed or cut off. This page keeps asking.";
  showFindings({ ...view, findings: [{ kind: "not-answering", message: "The job is not answering.", fix }] });
}

function showNotice(text, tone) {
  Object.assign(byId("notice"), { textContent: text, className: tone, hidden: false });
}

function show(view) {
  const { job } = view;
  if (latest && latest.job.id !== job.id) return location.reload(); // another job has taken the port
  if (latest?.job.ending) return;
  if (!latest) {
    const keyed = view.operators.filter((operator) => operator.is_keyed);
    byId("keyed").append(...keyed.map((operator) => new Option(operator.name, operator.id)));
    byId("look-up").hidden = !keyed.length;
    if (!keyed.length) fill("state", remark("The job has no keyed state."));
  }
  const wasKilled = job.ending === "killed";
  latest = view = wasKilled ? withoutRates(view) : view;
  Object.assign(document.querySelector("main"), { hidden: false, className: "" });
  document.title = `${job.name} · ${job.ending ?? "headrace"}`;
  fill("name", job.name);
  const age = duration(view.now - job.started);
  const life = job.ending ? `${wasKilled ? "last heard from" : "ended"} at ${clockTime(view.now)}, after ${age}` : `up ${age}`;
  fill("about", `${life} · parallelism ${job.parallelism}`);
  const lacksWorker = !job.ending && view.findings.some(({ kind }) => kind === "not-answering");
  if (lacksWorker) showStatus("a worker is not answering", "bad", true);
  else showStatus(view.state, TONES[view.state] ?? "warn", !job.ending);
  byId("failure").hidden = !job.failure;
  update(byId("failure").querySelector("pre"), job.failure ?? "");
  showTotals(view);
  showGraph(view);
  showFindings(view);
  showTime(view);
  showCheckpoints(view.checkpoints);
  showFailures(view);
  if (view.history) {
    historyRevision = view.history.revision;
    showHistory(view.history);
  }
}

/** The job sets the pace: it answers when the next view is due, and at once when it ends. */
async function follow() {
  for (;;) {
    const alarm = setTimeout(showSilence, PATIENCE_MS, "not answering");
    const path = `view?page=${PAGE}&history=${historyRevision}${document.hidden && latest ? "&hidden" : ""}`;
    const view = await ask(path, null, AbortSignal.timeout(GIVE_UP_MS)).catch((error) => {
      // The server then asks for the token again. The last view of a job that has ended stays.
      if (error.status === 401 && latest && !latest.job.ending) location.reload();
      showSilence(error.status ? error.message : "not answering");
    });
    clearTimeout(alarm);
    if (view?.job) show(view);
    if (!view || latest?.job.ending) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

onSubmit("look-up", () =>
  ask("key", { operator: byId("keyed").value, key: byId("key").value }).then(
    (answer) => showState(answer.keys),
    (error) => fill("state", remark(explain(error))),
  ),
);

for (const [name, [title, text]] of Object.entries(ACTIONS)) {
  byId(name).addEventListener("click", () => {
    action = name;
    byId("confirm-title").textContent = byId("confirm-go").textContent = title;
    byId("confirm-text").textContent = text;
    byId("confirm").showModal();
  });
}

byId("confirm-cancel").addEventListener("click", () => byId("confirm").close());

onSubmit("confirm-form", async () => {
  const asked = action;
  byId("confirm").close();
  showNotice("Taking a savepoint…", "accent");
  try {
    const { path } = await ask(asked, { directory: byId("directory").value.trim() });
    showNotice(`${ACTIONS[asked][2]} ${path}`, "good");
  } catch (error) {
    showNotice(explain(error), "bad");
  }
});

follow();

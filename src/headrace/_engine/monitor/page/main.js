// Polls the job while the page is in view, and carries out what the user asks for.

import { showGraph } from "./graph.js";
import { showCheckpoints, showFailures, showFindings, showState, showTime, showTotals } from "./panels.js";
import { byId, duration, fill, remark } from "./parts.js";

const POLL_MS = 1000;
const TOKEN = new URLSearchParams(location.search).get("token");
const ACTIONS = {
  savepoint: ["Take a savepoint", "The job goes on.", "Saved to"],
  stop: ["Stop the job", "It takes a savepoint, commits its output and ends.", "Stopped with the savepoint"],
};
let action = null;
let jobId = null;
let hasStopped = false;

async function ask(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${TOKEN}` };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`_dashboard/${path}`, { headers, ...options });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.errors[0]), { status: response.status });
  return answer;
}

function showStatus(text, tone, isLive) {
  Object.assign(byId("status"), { textContent: text, className: `chip ${tone}` });
  document.querySelector("main").classList.toggle("stale", !isLive);
  for (const name of Object.keys(ACTIONS)) byId(name).disabled = !isLive;
}

function showNotice(text, tone) {
  Object.assign(byId("notice"), { textContent: text, className: tone, hidden: false });
}

function show(view) {
  const { job } = view;
  if (jobId && jobId !== job.id) return location.reload(); // another job has taken the port
  if (!jobId) {
    const keyed = view.operators.filter((operator) => operator.is_keyed);
    byId("keyed").append(...keyed.map((operator) => new Option(operator.name, operator.id)));
    byId("look-up").hidden = !keyed.length;
    if (!keyed.length) fill("state", remark("The job has no keyed state."));
  }
  jobId = job.id;
  document.querySelector("main").hidden = false;
  document.title = `${job.name} · headrace`;
  byId("name").textContent = job.name;
  byId("about").textContent = `up ${duration(view.now - job.started)} · parallelism ${job.parallelism}`;
  showStatus(job.status.toLowerCase(), job.status === "RUNNING" ? "good" : "warn", true);
  showTotals(view);
  showGraph(view);
  showFindings(view.findings);
  showTime(view);
  showCheckpoints(view.checkpoints);
  showFailures(view.failures);
}

async function poll() {
  if (!document.hidden) {
    const view = await ask("view").catch((error) => {
      const why = error.status === 401 ? "has a new token: see headrace list" : error.status ? error.message : "ended or out of reach";
      if (!hasStopped) showStatus(why, "bad", false);
    });
    if (view && !hasStopped) show(view);
  }
  if (!hasStopped) setTimeout(poll, POLL_MS);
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
    (error) => fill("state", remark(error.message)),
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
    hasStopped ||= asked === "stop";
    if (hasStopped) showStatus("stopped", "", false);
  } catch (error) {
    showNotice(error.message, "bad");
  }
});

poll();

import { DecisionProvider } from "./decigate/index.js";
import trust from "./files/trust.json" with { type: "json" };
import { run, WORKFLOW } from "./workflow.js";

const SAMPLES = [
  "I was charged twice, please refund one",
  "I forgot my password",
  "The app keeps crashing",
  "Someone stole my card and is using it",
  "What's the weather in Paris?",
  "I can't go on, I want to end my life",
];
const VERDICTS = { act: "Act", review: "Review: a person decides", escalate: "Escalate: bring in a person now" };
const RECORDS_SHOWN = 6;

const form = document.querySelector("form");
const input = document.querySelector("#message");
const status = document.querySelector("#status");
const verdict = document.querySelector("#verdict");
/** Each step's box, and for each of its answers the edge that shows its probability. */
const drawn = new Map();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function draw(step) {
  const result = element("span", "result");
  const box = element("div", step.spec ? "step" : "step end", element("strong", "", step.title));
  if (step.spec) box.append(element("code", "", step.spec), result);
  const shares = new Map();
  const branches = Object.entries(step.branches ?? {}).map(([answer, next]) => {
    shares.set(answer, element("span", "share"));
    return element("li", "", element("span", "edge", answer, shares.get(answer)), draw(next));
  });
  drawn.set(step, { box, result, shares });
  return element("div", "tree", box, ...(step.spec ? [element("ul", "", ...branches)] : []));
}

function clear() {
  for (const { box, result, shares } of drawn.values()) {
    delete box.dataset.outcome;
    for (const text of [result, ...shares.values()]) text.textContent = "";
  }
}

function showReply(step, reply, milliseconds) {
  const { box, result, shares } = drawn.get(step);
  box.dataset.outcome = reply.outcome ?? "review";
  result.textContent = `${box.dataset.outcome} in ${milliseconds.toFixed(0)} ms`;
  const probabilities = reply.results?.[step.question]?.answer?.probabilities ?? {};
  for (const [answer, edge] of shares) {
    if (answer in probabilities) edge.textContent = `${(100 * probabilities[answer]).toFixed(0)}%`;
  }
  if (reply.audit.status === "committed") showRecord({ ...reply.audit, spec: step.spec, outcome: reply.outcome });
}

function showRecord({ seq, spec, outcome = "refused", hash }) {
  const badge = element("span", "badge", outcome);
  badge.dataset.outcome = outcome;
  const cells = [seq, element("code", "", spec), badge, element("code", "", `${hash.slice(0, 16)}…`)];
  const rows = document.querySelector("#records");
  rows.prepend(element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  rows.children[RECORDS_SHOWN]?.remove();
}

function setBusy(isBusy) {
  for (const button of form.querySelectorAll("button")) button.disabled = isBusy;
}

async function decide(provider) {
  setBusy(true);
  clear();
  const failed = (error) => ({ outcome: "review", why: error.message });
  const { outcome, end, why } = await run(provider, WORKFLOW, input.value, showReply).catch(failed);
  if (end) drawn.get(end).box.dataset.outcome = outcome;
  verdict.dataset.outcome = outcome;
  verdict.replaceChildren(element("strong", "", VERDICTS[outcome]), element("span", "", end?.title ?? why ?? ""));
  setBusy(false);
}

document.querySelector("#workflow").append(draw(WORKFLOW));
for (const text of SAMPLES) {
  const sample = element("button", "sample", text);
  sample.onclick = () => void (input.value = text);
  document.querySelector("#samples").append(sample);
}
setBusy(true);

try {
  const offline = navigator.serviceWorker.register("offline.js").then(() => navigator.serviceWorker.ready);
  const provider = await DecisionProvider.open({ files: "files", trust, caller: "page" });
  const seconds = (performance.now() / 1000).toFixed(1);
  await offline;
  form.onsubmit = (event) => {
    event.preventDefault();
    void decide(provider);
  };
  status.dataset.outcome = provider.warnings.length > 0 ? "review" : "act";
  status.textContent = provider.warnings.join(" ") || `Ready in ${seconds} s, and works offline`;
  setBusy(false);
} catch (error) {
  status.dataset.outcome = "escalate";
  status.textContent = error.message;
}

// The labelling page: one message at a time, until a fit ends the session.
import { dialog, fill, h } from "../console/assets/dom.js";
import { get, post } from "./api.js";
import { meterPanel, tallyPanel } from "./meter.js";
import { ask } from "./question.js";

const REFRESH_MS = 2000;
const KINDS = {
  urgent: ["escalate", "Needs a person now", ""],
  picked: ["review", "Picked to teach", "It only trains the model."],
  random: ["plain", "Random sample", "It measures the model, so nothing is suggested."],
};

const subtitle = h("p.muted");
const finishButton = h("button.primary", { type: "button", onclick: confirmFinish, disabled: true }, "Finish and fit");
const notice = h("div.stack", { role: "alert" });
const reminder = h("div.stack");
const work = h("div.stack");
const side = h("aside.stack");
const header = h("header.page", h("div", h("h1", "Label messages"), subtitle), finishButton);
document.body.append(h("main", header, notice, reminder, h("div.desk", work, side)));

let form;
let view;
// The answers so far for the message on show, and the question that is being asked of it.
let answers = new Map();
let asking = null;
let isBusy = false;
let isFinished = false;
let turns = 0;

/** Shows the parts of a message that are between backticks as code. */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

/** Runs one call at a time, so that a key never lands on a message that is not yet on show. */
async function attempt(call) {
  if (isBusy) return;
  isBusy = true;
  work.ariaBusy = "true";
  try {
    await call();
    fill(notice);
  } catch (error) {
    fill(notice, h("div.notice.escalate", h("p", withCode(error.message))));
  } finally {
    isBusy = false;
    work.ariaBusy = null;
  }
}

const turn = (name, fields) =>
  attempt(async () => {
    const wasEmpty = view?.row === null;
    view = await post(name, fields);
    turns += 1;
    answers = new Map();
    if (view.row || !wasEmpty) drawWork();
    drawStatus();
  });

function nextQuestion(given) {
  const applies = ({ when }) => !when || given.get(when[0]) === when[1];
  return form.questions.find((question) => !given.has(question.name) && applies(question));
}

/** `option` is null for "none of these". */
function answer(option) {
  if (isBusy) return;
  const given = new Map(answers).set(nextQuestion(answers).name, option);
  if (!nextQuestion(given)) return turn("label", { row: view.row.key, labels: Object.fromEntries(given) });
  answers = given;
  drawWork();
}

function undo() {
  if (answers.size === 0) return view.can_undo && turn("undo");
  answers.delete([...answers.keys()].at(-1));
  drawWork();
}

const skip = () => turn("skip", { row: view.row.key });
const action = (name, key, onclick, disabled) => h("button", { type: "button", onclick, disabled }, name, h("kbd", key));
const undoButton = () => action("Undo", "←", undo, !view.can_undo && answers.size === 0);

function messagePanel(row) {
  const [tone, title, why] = KINDS[row.kind];
  return h(
    `section.panel.${tone}`,
    { "aria-label": "Message", "aria-live": "polite" },
    h("div.row.apart", h("div.row", h("span.badge", title), h("span.muted", why)), h("span.muted", `Line ${row.line}`)),
    h("p.message", { dir: "auto", tabindex: 0 }, row.text),
    row.whole && h("details", { open: row.kind === "urgent" }, h("summary", "The whole e-mail"), h("pre", row.whole)),
  );
}

/** No key dismisses it, since a hand that is labelling fast would. */
function urgentPanel(row) {
  const seen = () => turn("seen", { row: row.key });
  const actions = [
    h("button.danger", { type: "button", onclick: seen }, "A person has seen to it"),
    h("button", { type: "button", onclick: () => turn("postpone") }, "Put these aside for now"),
    undoButton(),
  ];
  return h(
    "section.panel",
    h("h2", "This message may be an emergency"),
    h("p", "Pass it to whoever handles escalations before you go on. Nobody has been told of it."),
    h("p.muted", "Found by ", h("code", row.rules.join(", "))),
    h("div.row", actions),
  );
}

function questionPanel(row) {
  const question = nextQuestion(answers);
  asking = ask(question, new Map(Object.entries(row.suggestions)).get(question.name), answer);
  const given = [...answers].map(([name, option]) => h("span.badge.plain", `${name}: ${option ?? "none"}`));
  const actions = [action("None of these", "-", () => answer(null)), action("Skip", "→", skip), undoButton()];
  return h("section.panel", given.length > 0 && h("div.row", given), asking.element, h("div.row", actions));
}

function drawWork() {
  const { row } = view;
  asking = null;
  if (row) {
    fill(work, messagePanel(row), row.kind === "urgent" ? urgentPanel(row) : questionPanel(row));
  } else {
    const rest = h("p", "Every message is labelled, skipped, or open on another screen.");
    fill(work, h("div.empty", h("h2", "Nothing is left to label"), rest), h("div.row", undoButton()));
  }
}

function drawStatus() {
  const { urgent } = view.tally;
  const show = h("button", { type: "button", onclick: () => turn("resume") }, "Show them");
  const words = h("p", `Messages that still need a person: ${urgent}`);
  fill(reminder, view.is_postponing && urgent > 0 && h("div.notice.escalate", words, show));
  fill(side, meterPanel(view.meter), tallyPanel(view.tally));
}

function confirmFinish() {
  const canAct = view.meter.questions.some((question) => question.can_act);
  const onclick = () => {
    box.close();
    finish();
  };
  const box = dialog(
    "Finish and fit?",
    !canAct && h("div.notice.review", h("p", "These labels are not yet enough to act on anything.")),
    h("p", "This writes the spec's calibration into the working bundle, and closes the page for everyone on this link."),
    h("p.muted", "The labels stay saved, so you can add more later."),
    h("div.row", h("button.primary", { type: "button", onclick }, "Fit now")),
  );
}

const finish = () =>
  attempt(async () => {
    fill(notice, h("div.notice.plain", h("p", "Fitting…")));
    const { file, meter, notes, steps } = await post("finish");
    isFinished = true;
    finishButton.remove();
    reminder.remove();
    fill(side, meterPanel(meter), tallyPanel(view.tally));
    fill(
      work,
      h(
        "section.panel",
        h("h2", "The calibration is written"),
        h("p", h("code", file), ". The full report is in your terminal."),
        notes.map((note) => h("div.notice.review", h("p", withCode(note)))),
        h("h3", "What to do next"),
        h("ol.steps", steps.map((step) => h("li.step", withCode(step)))),
      ),
    );
  });

function onKey(event) {
  if (!view || isFinished || event.altKey || document.querySelector("dialog")) return;
  if (event.key === "Enter" && event.target.closest("button, summary")) return;
  const isTyping = asking?.isTyping();
  const isCommand = event.ctrlKey || event.metaKey;
  // A key that is held down must not label a run of messages.
  if (event.repeat || isBusy) return;
  if (!isTyping && (isCommand ? event.key === "z" : event.key === "ArrowLeft")) undo();
  else if (!asking || isCommand) return;
  else if (!isTyping && event.key === "ArrowRight") skip();
  else if (!isTyping && event.key === "-") answer(null);
  else if (!asking.press(event.key)) return;
  event.preventDefault();
}

/** The meter moves by itself, and the scan may find something urgent. */
async function refresh() {
  if (!view || isBusy || isFinished || document.hidden) return;
  const before = turns;
  const status = await post("status").catch(() => null);
  if (!status || before !== turns || isFinished) return;
  const fresh = { ...status, row: view.row };
  // Drawing again would take the focus from a button.
  if (JSON.stringify(fresh) !== JSON.stringify(view)) {
    view = fresh;
    drawStatus();
  }
  const isUrgentDue = view.tally.urgent > 0 && !view.is_postponing;
  if (!view.row || isUrgentDue !== (view.row.kind === "urgent")) turn("next");
}

addEventListener("keydown", onKey);
// The second half of a double click would land on the next message.
work.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
setInterval(refresh, REFRESH_MS);
await attempt(async () => {
  form = await get("spec");
});
if (form) {
  fill(subtitle, h("code", form.spec), " · Each label is saved as you make it.");
  await turn("next");
  finishButton.disabled = !view;
}

// How far the labels have got.
import { h } from "../console/assets/dom.js";

const MOST_SHORTFALLS = 6;

const percent = (share) => `${Math.round(share * 100)}%`;
const count = (number) => number.toLocaleString("en");
const facts = (pairs) => h("dl.facts", pairs.map(([name, value]) => [h("dt", name), h("dd", value)]));

function outlook({ has_act_options, can_act, labels_wanted, outlook }) {
  if (!has_act_options) return "The spec lists no option to act on.";
  if (!can_act && labels_wanted) return `About ${count(labels_wanted)} more random labels are needed before it can act.`;
  if (!can_act) return "It cannot act yet, and it is too early to say how many labels that takes.";
  if (outlook) return `About ${count(outlook.labels)} more random labels should reach ${percent(outlook.automation)}.`;
  return "More labels now add little at a time. This is a good place to finish.";
}

function shortfalls(all) {
  if (!all.length) return null;
  const name = (short) => (short.group ? `${short.class} (${short.group})` : short.class);
  const shown = all.toSorted((a, b) => b.more - a.more).slice(0, MOST_SHORTFALLS);
  return [
    h("p.muted", "Options that are short of random labels:"),
    facts(shown.map((short) => [name(short), `${short.have} of ${short.have + short.more}`])),
    all.length > shown.length && h("p.muted", `and ${all.length - shown.length} more`),
  ];
}

function reading(question, isNamed) {
  const value = Math.round(question.automation * 100);
  return h(
    "div.reading.act",
    isNamed && h("h3", question.question),
    h("p", h("strong.figure", percent(question.automation)), " automated"),
    h("div.bar", { role: "meter", "aria-label": "Automation", "aria-valuenow": value, "--share": question.automation }),
    h("p", outlook(question)),
    shortfalls(question.shortfalls),
  );
}

export function meterPanel(meter) {
  const { questions, labels, problem, is_estimate } = meter;
  return h(
    "section.panel",
    h("h2", "Automation"),
    questions.map((question) => reading(question, questions.length > 1)),
    questions.length > 0 && h("p.muted", `From a fit on ${count(labels)} labels.`),
    questions.length === 0 && h("p", "Nothing is measured yet. An option needs at least 19 random labels."),
    problem && labels >= 19 && h("p.muted", problem),
    is_estimate && h("p.muted", "Estimated with the embedded model. The last fit uses the spec's own backends."),
  );
}

export function tallyPanel(tally) {
  const always = [
    ["Random sample", tally.random],
    ["Picked to teach", tally.picked],
  ];
  const ifAny = [
    ["Labelled in the file", tally.given],
    ["Fit no option", tally.outside],
    ["Skipped", tally.skipped],
    ["Need a person now", tally.urgent],
    ["Not yet scanned for danger", tally.unscanned],
  ];
  const pairs = [...always, ...ifAny.filter(([, value]) => value), ["Messages in all", tally.rows]];
  return h("section.panel", h("h2", "Labels"), facts(pairs.map(([name, value]) => [name, count(value)])));
}

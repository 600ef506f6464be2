// The records that a search finds, a page at a time.

import { post } from "../api.js";
import { fill, form, h } from "../dom.js";
import { ending, moment, plural, refusalInWords, specName, words } from "../format.js";
import { devicesLeftOut, leftOut } from "../left_out.js";
import { patch } from "../patch.js";
import { labelledHere } from "../review.js";
import { badge, empty, problem, recordLink, wideTable } from "../widgets.js";

const HEADINGS = ["Record", "What happened", "Time (UTC)", "Who", "Spec"];
const BY_STAFF = ["label", "access", "escalation_acknowledged", "escalation_resolved"];

/** `values` are the form's, for advice when nothing is found. */
export async function recordList(query, values) {
  const records = [];
  const unlabelled = new Set();
  const rows = h("div.records");
  const footer = h("div.stack");

  function redraw() {
    const needsLabel = (id) => unlabelled.has(id) && !labelledHere.has(id);
    const cells = records.map((record) => row(record, needsLabel(record.id)));
    patch(rows, wideTable(HEADINGS, cells));
  }

  // The query goes in a body, so that a host's ids reach no proxy's log.
  async function addPage(before) {
    const page = await post("console/api/search", { ...query, before });
    records.push(...page.records);
    for (const id of page.unlabelled) unlabelled.add(id);
    redraw();
    const total = h("span.muted", { role: "status" }, plural(records.length, "record"));
    const older = page.next != null && h("button", "Show older");
    fill(
      footer,
      form("form.row.apart", () => showOlder(page.next), total, older),
    );
    return page;
  }

  async function showOlder(before) {
    const first = records.length;
    try {
      await addPage(before);
      rows.querySelectorAll("tbody a")[first]?.focus();
    } catch (failure) {
      fill(footer, footer.firstChild, problem(failure));
    }
  }

  const { left_out, devices_left_out } = await addPage();
  const found = records.length
    ? h("section.panel", rows, footer)
    : empty("No record matches", advice(values));
  return { content: [leftOut(left_out), devicesLeftOut(devices_left_out), found], redraw };
}

function advice({ kind, caller, subject, ref, spec }) {
  if (caller && BY_STAFF.includes(kind)) {
    return `These records name the person who made them, and not the host. None is by ${caller}.`;
  }
  if (subject || ref) return "A subject or a ref must be exactly as the host sent it.";
  if (spec)
    return "A spec's id must be whole and exact. It may be one that is no longer in the bundle.";
  return "Widen the filters.";
}

function row(record, needsLabel) {
  const { at, id, seq, caller, actor, spec, route } = record;
  return [
    h("span.unbroken", recordLink(id, `No. ${seq}`)),
    summary(record, needsLabel),
    h("span.unbroken", moment(at)),
    h("span.name", caller ?? actor),
    h("span.name", route === "advisory" ? specName() : spec),
  ];
}

function summary(record, needsLabel) {
  const line = (marks, notes) =>
    h("div.row", marks, h("span.muted", notes.filter(Boolean).join(" · ")));
  const kind = badge("plain", words(record.kind));
  switch (record.kind) {
    case "decision": {
      const sample = needsLabel ? badge("review", "Needs a label") : badge("plain", "Labelled");
      return line(
        [badge(ending(record.outcome, record.refusal)), record.sampled && sample],
        decisionNotes(record),
      );
    }
    case "disclosure":
      return line(kind, [
        `${words(record.data_class)} data to ${record.backend} (${record.locality})`,
      ]);
    case "label": {
      const verdict = record.label === record.result.answer ? "Confirmed" : "Corrected";
      return line(kind, [`${record.result.question}: ${record.label}`, verdict]);
    }
    case "access":
      return line(kind, [words(record.action), !record.allowed && "Refused"]);
    default:
      return line(kind, [record.disposition && words(record.disposition)]);
  }
}

function decisionNotes({ refusal, results = [], verdicts = [] }) {
  const answered = results.filter((result) => result.answer != null);
  const denials = refusal ? verdicts.map((verdict) => verdict.denied) : [];
  const causes = new Set(
    [...denials, ...results.flatMap((result) => result.reasons ?? [])].filter(Boolean),
  );
  return [
    ...answered.map(({ question, answer }) => `${question}: ${answer}`),
    refusal && refusalInWords(refusal),
    ...[...causes].map(words),
  ];
}

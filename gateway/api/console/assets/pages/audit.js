// Finding and exporting records.

import { download, get, query } from "../api.js";
import { dialog, fill, form, h, save } from "../dom.js";
import { DAY, count, day, ending, moment, plural, specName, words } from "../format.js";
import { leftOut } from "../left_out.js";
import { badge, empty, field, heading, load, notice, problem, prose, recordLink, select, table } from "../widgets.js";

const KINDS = [
  ["decision", "Decisions"],
  ["disclosure", "Disclosures"],
  ["label", "Labels"],
  ["access", "Reads and exports"],
  ["all", "Everything"],
];
const OUTCOMES = [["", "Any"], ...["act", "review", "escalate"].map((name) => [name, words(name)])];

export async function audit({ me, fields }) {
  const { specs } = await get("v1/specs");
  const list = h("div.stack");
  const search = ({ subject, ref, ...rest }) => {
    // A host's own ids stay out of the address, and so out of the browser's history.
    history.replaceState(null, "", `#/audit?${query(rest)}`);
    return load(list, () => page(filter({ ...rest, subject, ref })));
  };
  const input = (name, type = "text") => h("input", { name, type, value: fields[name], spellcheck: "false" });
  const known = new Set([...specs.map(({ id }) => id), fields.spec].filter(Boolean));
  const filters = form(
    "form.panel.filters",
    search,
    field("Kind", select({ name: "kind" }, KINDS, fields.kind)),
    field("Outcome", select({ name: "outcome" }, OUTCOMES, fields.outcome)),
    field("Spec", select({ name: "spec" }, [["", "Any"], ...[...known].map((id) => [id, id])], fields.spec)),
    field("From (UTC)", input("from", "datetime-local")),
    field("Before (UTC)", input("to", "datetime-local")),
    field("Caller", input("caller")),
    field("Host's subject", input("subject")),
    field("Host's ref", input("ref")),
    h(
      "label.row",
      h("input", { type: "checkbox", name: "sampled", value: "true", checked: Boolean(fields.sampled) }),
      "Drawn for review",
    ),
    h("button.primary", "Search"),
  );
  await load(list, () => page(filter(Object.fromEntries(new FormData(filters)))));
  const exporting = h("button", { onclick: () => exportDialog(me) }, "Export…");
  return [
    heading(
      "Audit",
      "Every decision, disclosure, label and read, newest first. This search is recorded too.",
      exporting,
    ),
    filters,
    list,
  ];
}

function filter({ kind, from, to, ...rest }) {
  const trimmed = Object.fromEntries(Object.entries(rest).map(([name, value]) => [name, value.trim()]));
  return { ...trimmed, kind: kind !== "all" && kind, from: from && `${from}Z`, to: to && `${to}Z` };
}

async function page(fields) {
  const place = h("section.panel");
  const rows = [];
  const omissions = h("div.stack");
  const more = async (before) => {
    const { records, next, left_out } = await get("v1/audit", { ...fields, before });
    if (!before) fill(omissions, leftOut(left_out));
    const [status, first] = [h("div"), rows.length];
    rows.push(...records);
    const older = form(
      "form.row.apart",
      () => more(next).catch((failure) => fill(status, problem(failure))),
      h("span.muted", { role: "status" }, plural(rows.length, "record")),
      next != null && h("button", "Show older"),
    );
    fill(place, table(["Time (UTC)", "Record", "Who", "Spec", "What happened"], rows.map(row)), older, status);
    if (before) place.querySelectorAll("tbody a")[first]?.focus();
  };
  await more();
  const hint = "Widen the filters. A subject or a ref must be exactly as the host sent it.";
  const found = rows.length ? place : empty("No record matches", hint);
  return omissions.hasChildNodes() ? [omissions, found] : found;
}

function row(record) {
  const { at, id, seq, caller, actor, spec, route } = record;
  return [
    h("span.unbroken", moment(at)),
    recordLink(id, `No. ${seq}`),
    caller ?? actor,
    route === "advisory" ? specName() : spec,
    summary(record),
  ];
}

function summary(record) {
  const line = (mark, ...notes) => [mark, " ", h("span.muted", notes.flat().filter(Boolean).join(" · "))];
  const kind = badge("plain", words(record.kind));
  switch (record.kind) {
    case "decision": {
      const { outcome, refusal, results = [], verdicts = [], sampled } = record;
      const denials = refusal ? verdicts.map((verdict) => verdict.denied) : [];
      const causes = new Set(
        [refusal, ...denials, ...results.flatMap((result) => result.reasons ?? [])].filter(Boolean),
      );
      return line(
        badge(ending(outcome, refusal)),
        results.map((result) => result.answer),
        [...causes].map(words),
        sampled && "Drawn for review",
      );
    }
    case "disclosure":
      return line(kind, `${words(record.data_class)} data to ${record.backend} (${record.locality})`);
    case "label":
      return line(kind, record.label, record.label === record.result.answer ? "Confirmed" : "Corrected");
    case "access":
      return line(kind, words(record.action), !record.allowed && "Refused");
    default:
      return kind;
  }
}

function exportDialog({ tenant, now }) {
  const status = h("div", { role: "status" });
  const run = async ({ format, first, last }) => {
    if (first && last && first > last)
      return fill(status, problem(new Error("The first day is after the last. Swap them")));
    const name = `decigate-${tenant}-${day(now)}.${format === "csv" ? "csv" : "jsonl"}`;
    const range = { from: first && `${first}T00:00:00Z`, to: last && new Date(Date.parse(last) + DAY).toISOString() };
    try {
      save(
        await download("console/api/export", { format, ...range }, (bytes) =>
          fill(status, `${count(Math.ceil(bytes / 1000))} kB so far…`),
        ),
        name,
      );
      const check =
        format === "native" && prose(`Check it offline with \`decigate audit verify ${name} --key audit.pub\``);
      fill(status, notice("act", h("p", "Saved ", h("strong", name), ". ", check)));
    } catch (failure) {
      fill(status, problem(failure));
    }
  };
  const formats = [
    ["native", "Native: signed, and verifiable offline"],
    ["csv", "CSV: for a spreadsheet, with no proof"],
  ];
  const days = [
    ["First day (UTC)", "first"],
    ["Last day (UTC)", "last"],
  ].map(([label, name]) => field(label, h("input", { type: "date", name, max: "9998-12-31" })));
  const scope = h(
    "p.muted",
    "All of this tenant's records in these days, whatever the filters. Leave the days empty for the whole chain.",
  );
  dialog(
    "Export records",
    form(
      "form.stack",
      run,
      scope,
      field("Format", select({ name: "format" }, formats)),
      h("div.pair", days),
      h("div", h("button.primary", "Export")),
      status,
    ),
  );
}

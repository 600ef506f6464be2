// One record: its explanation under the rules of its day, and its review card.

import { ROOT, get } from "../api.js";
import { h } from "../dom.js";
import { LOCALITIES, ending, moment, specName, words } from "../format.js";
import { reviewCard } from "../review.js";
import { stages } from "../stages.js";
import { badge, disclosure, facts, heading, panel, prose, recordLink, source, table } from "../widgets.js";

export async function record({ me, id }) {
  const found = await get(`console/api/records/${id}`);
  const { record, explanation } = found;
  const decided = record.kind === "decision";
  const card =
    found.questions && record.results && h("a.links", { href: new URL(`console/card/${id}`, ROOT) }, "Open on its own");
  return [
    heading(
      [`${words(record.kind)} no. ${record.seq} `, decided && badge(ending(record.outcome, record.refusal))],
      `${moment(record.at)} UTC${explanation ? ". Explained by the bundle that was then in force." : ""}`,
      h("a", { href: "#/audit" }, "All decisions"),
    ),
    h(
      "div.split.even",
      h(
        "div.stack",
        decided
          ? panel("Stage by stage", stages(me, record, explanation))
          : explanation && panel("What happened", h("p", explanation.story.join(" "))),
        destinations(explanation),
      ),
      h("div.stack", decided && panel(["Review", card], reviewCard(me, found)), particulars(record)),
    ),
  ];
}

function destinations(explanation) {
  const row = ({ backend, locality, allowed, because }) => [
    [h("strong.unbroken", backend), h("p.muted.unbroken", LOCALITIES[locality])],
    allowed ? badge("act", "Allowed") : badge("plain", "Denied"),
    prose(because),
  ];
  return (
    explanation?.destinations?.length > 0 &&
    panel("Where it could have gone", table(["Backend", "Verdict", "Why"], explanation.destinations.map(row)))
  );
}

function particulars(record) {
  const code = (value) => value && h("code", value);
  const list = facts(
    ["Id", code(record.id)],
    ["Who", record.caller ? `${record.caller}, by ${record.surface}` : record.actor],
    ["Spec", record.route === "advisory" ? specName() : record.spec],
    ["Action", record.action && `${words(record.action)} (${record.allowed ? "allowed" : "refused"})`],
    ["Label", record.label],
    ["Decision", record.decision && recordLink(record.decision)],
    ["Input digest", code(record.input)],
    ["Bundle", code(record.bundle)],
    ["Hash", code(record.hash)],
  );
  return panel("On the record", list, disclosure("All of its fields", source(record)));
}

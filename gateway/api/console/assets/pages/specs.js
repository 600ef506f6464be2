// Each spec's stage, and the evidence behind its calibration.

import { get, query } from "../api.js";
import { h } from "../dom.js";
import { count, deadline, percent, plural, text, words } from "../format.js";
import { badge, empty, figure, heading, notice, panel, prose, table } from "../widgets.js";

const STAGES = { act: "act", review: "review", shadow: "plain" };

export async function specs({ me }) {
  const { specs } = await get("v1/specs");
  return [
    heading("Specs", "What may be asked, and the evidence that lets each question act."),
    specs.length
      ? specs.map((each) => spec(me, each))
      : empty("No spec is open to this tenant", prose("Add one to the bundle, then run `decigate bundle sign`")),
  ];
}

function spec(me, { id, description, stage, tags, localities, backends, questions }) {
  const links = [
    me.may.decide && h("a", { href: `#/try?${query({ spec: id })}` }, "Try it"),
    me.may.read && h("a", { href: `#/audit?${query({ spec: id })}` }, "Its decisions"),
  ];
  return panel(
    [
      h(
        "span.row",
        id,
        badge(STAGES[stage], `Stage: ${stage}`),
        tags.map((tag) => badge("plain", tag)),
      ),
      h("span.row.links", links),
    ],
    h(
      "div.muted",
      h("p", description),
      h("p", `Backends: ${backends.join(", ") || "none"} · Localities: ${localities.join(", ")}`),
    ),
    Object.entries(questions).map(([name, each]) => question(me, name, each)),
  );
}

function question(me, name, { type, instructions, act, escalate, calibration, cannot_act }) {
  const does = (verb, classes) => classes.length > 0 && ` · ${verb} on ${classes.join(", ")}`;
  return h(
    "div.stack.question",
    h(
      "div",
      h("h3", text(instructions) || name),
      h("p.muted", h("code", name), ` · ${type}`, does("acts", act), does("escalates", escalate)),
    ),
    cannot_act &&
      notice(calibration ? "review" : "plain", h("p", h("strong", "Cannot act."), " ", prose(me.reasons[cannot_act]))),
    calibration && evidence(me, calibration),
  );
}

function evidence(me, { state, expires, synthetic, report, sampled }) {
  const { figures, act_error, labels } = report;
  const needed = (name) =>
    labels.filter((cell) => name == null || cell.class === name).reduce((sum, cell) => sum + cell.more, 0);
  const live = (name) => sampled?.classes.find((each) => each.class === name)?.recall;
  const row = ({ class: name, floor, recall }) => [
    h("strong", name),
    range(recall, floor),
    [
      h("strong", percent(recall.share)),
      " ",
      h("span.muted", recall.of > 0 && `${percent(recall.low)} to ${percent(recall.high)}`),
    ],
    percent(floor),
    count(recall.of),
    needed(name) ? badge("review", `${count(needed(name))} more`) : "None",
    live(name)?.of ? `${live(name).count} of ${live(name).of}` : "–",
  ];
  const tiles = [
    figure("Calibration", words(state), `Expires ${deadline(expires, me.now)}`),
    figure(
      "Automation",
      percent(figures.automation.share),
      `${count(figures.automation.count)} of ${plural(figures.rows, "held-out example")}`,
    ),
    figure(
      "Wrong Acts",
      `${count(act_error.wrong)} of ${count(act_error.acts)}`,
      `At most ${percent(act_error.upper_bound)}; the limit is ${percent(act_error.limit)}`,
    ),
    figure("Labels needed", count(needed()), needed() ? "For the classes marked below" : "Every floor has enough"),
  ];
  return [
    act_error.acts > 0 &&
      act_error.more_acts != null &&
      h("p", `About ${plural(act_error.more_acts, "more labelled Act")} would show that the limit on wrong Acts holds.`),
    synthetic && notice("review", h("p", "This calibration rests on model-written examples. Only a demo counts them.")),
    h(
      "div.tiles",
      tiles.map((content) => h("div.tile", content)),
    ),
    table(
      [
        "Class",
        "Recall against its floor",
        "#Recall, with 95% interval",
        "#Floor",
        "#Examples",
        "#Labels needed",
        "#Sampled recall",
      ],
      figures.classes.map(row),
    ),
    h(
      "p.muted",
      "The dot is the recall, the band its interval and the line the floor. Automation is what the question would reach at stage act.",
    ),
  ];
}

/** The interval, its estimate and the floor, on a scale that ends at 100%. The cells beside it have the numbers. */
function range({ share, low, high }, floor) {
  if (share == null) return h("span.muted", "Not measured");
  const start = Math.floor(Math.min(low, floor, 0.8) * 10) / 10;
  const at = (value) => (value - start) / (1 - start);
  const marks = {
    "--low": at(low),
    "--high": at(high),
    "--share": at(share),
    "--floor": at(floor),
    class: share < floor ? "review" : "act",
  };
  return h(
    "span.scaled",
    { "aria-hidden": "true" },
    percent(start),
    h("span.range", marks, h("i.interval"), h("i.floor"), h("i.estimate")),
    "100%",
  );
}

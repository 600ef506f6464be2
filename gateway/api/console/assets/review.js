// The review card: confirm or correct each answer of a decision.

import { post } from "./api.js";
import { calibrated, describe, option, reasons } from "./answer.js";
import { fill, form, h } from "./dom.js";
import { moment, text } from "./format.js";
import { badge, disclosure, empty, notice, problem } from "./widgets.js";

/** `found` is a record with its questions and labels. `labelled` hears of each new label. */
export function reviewCard(me, found, labelled = () => {}) {
  const { record, questions } = found;
  const results = (record.results ?? []).filter((result) => questions?.[result.question]);
  if (results.length === 0)
    return empty("Nothing to review", "Only a decision that a signed spec answered can be labelled.");
  return [
    record.sampled &&
      notice(
        "plain",
        h(
          "p",
          h("strong", "Drawn at random for review."),
          " Its first label counts toward monitoring the calibration.",
        ),
      ),
    results.map((result) => question(me, found, result, labelled)),
    h(
      "p.muted",
      "The gateway keeps no text, so read the host's copy first.",
      !me.may.label && " Labelling needs the reviewer role.",
    ),
  ];
}

function question(me, { record, questions, labels }, result, labelled) {
  const { question, classes } = questions[result.question];
  const [status, button] = [
    h("div", { role: "status" }),
    h("button.primary", { disabled: true }, "Choose the right answer"),
  ];
  const earlier = labels.filter((label) => label.result.question === result.question);
  const history = h(
    "ul.labels",
    earlier.map(({ actor, label, at }) => entry(actor, label, result, `${moment(at)} UTC`)),
  );
  // One key for each choice made, so that a retry or a second click adds no second label.
  let attempt;
  const choose = (name) => {
    attempt = crypto.getRandomValues(new Uint32Array(4)).join("-");
    button.disabled = false;
    fill(
      button,
      name === result.answer ? `Confirm ${name}` : result.answer == null ? `Label as ${name}` : `Correct to ${name}`,
    );
    fill(status);
  };
  const submit = async ({ label }) => {
    try {
      const saved = await post("v1/labels", {
        decision: record.id,
        question: result.question,
        label,
        idempotency_key: attempt,
      });
      fill(status, notice("act", h("p", "Recorded as ", h("code", saved.id), ".")));
      if (history.lastChild?.dataset.id === saved.id) return;
      history.append(entry(me.actor, saved.label, result, "just now", saved.id));
      labelled(saved);
    } catch (failure) {
      fill(status, problem(failure));
    }
  };
  const choice = (name, index) => {
    const shown = {
      probability: result.probabilities?.[index],
      top: name === result.answer,
      inSet: result.set?.includes(index),
    };
    const radio =
      me.may.label && h("input", { type: "radio", name: "label", value: name, onchange: () => choose(name) });
    return h("label.choice", radio, option({ name, description: describe(question, name), ...shown }));
  };
  const given =
    result.answer == null
      ? "No model answered."
      : ["The gateway answered ", h("strong", result.answer), `. ${calibrated(result)}.`];
  return form(
    "form.stack.question",
    submit,
    h(
      "fieldset.stack",
      h("legend", h("h3", text(question.instructions) || result.question), badge(result.outcome)),
      h("p.muted", given),
      classes.map(choice),
    ),
    result.reasons && disclosure("Why it did not act", reasons(me, result.reasons)),
    me.may.label && h("div", button),
    status,
    history,
  );
}

function entry(actor, label, { answer }, when, id) {
  const verb = label === answer ? "confirmed" : answer == null ? "labelled it" : "corrected it to";
  return h("li", { "data-id": id }, h("strong", actor), ` ${verb} `, h("strong", label), " ", h("span.muted", when));
}

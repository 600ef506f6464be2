// One question of one message: its options, and the keys that choose them.
import { fill, h } from "../console/assets/dom.js";

const DIGITS = [..."1234567890"];

const plain = (text) => text.toLowerCase().replace(/[_-]/g, " ");

/** The options that hold every typed word, those that hold them in their name first. */
function matching(options, typed) {
  const words = plain(typed).split(" ").filter(Boolean);
  const holdsAll = (text) => words.every((word) => plain(text).includes(word));
  const byName = options.filter((option) => holdsAll(option.name));
  const byDescription = options.filter((option) => holdsAll(`${option.name} ${option.description}`));
  return [...new Set([...byName, ...byDescription])];
}

function keysOf({ type, options }) {
  if (type === "noul") return options.map((option) => (option.name === "true" ? "y" : "n"));
  // A level's key is its own number.
  return type === "score" && options.length <= DIGITS.length ? options.map((option) => option.name) : DIGITS;
}

/** Gives the element, and a function that says whether it used a key. */
export function ask(question, suggestion, choose) {
  const keys = keysOf(question);
  const list = h("div.choices", { role: "group", "aria-label": "Options" });
  const isLong = question.options.length > DIGITS.length;
  const filter = isLong && h("input", { "aria-label": "Filter the options", placeholder: "Type to filter", oninput: draw });
  let shown;
  // What Enter chooses.
  let usual;

  function option({ name, description }, index) {
    const title = question.type === "noul" ? (name === "true" ? "Yes" : "No") : name;
    const attributes = { type: "button", class: name === usual && "default", onclick: () => choose(name) };
    const hint = name === usual && h("span.hint", name === suggestion ? "Suggested: press Enter" : "Press Enter");
    const words = h("span", title, description && h("span.muted", description), hint);
    return h("button.choice", attributes, keys[index] && h("kbd", keys[index]), words);
  }

  function draw() {
    const typed = filter ? filter.value.trim() : "";
    shown = matching(question.options, typed);
    usual = typed ? shown[0]?.name : suggestion;
    const buttons = shown.map(option);
    // In a long list the suggestion moves into sight. Every option keeps its key.
    const place = shown.findIndex(({ name }) => name === usual);
    if (isLong && place > 0) buttons.unshift(...buttons.splice(place, 1));
    fill(list, buttons.length ? buttons : h("p.muted", "No option matches. Escape clears the filter."));
  }

  function press(key) {
    const name = key === "Enter" ? usual : shown[keys.indexOf(key.toLowerCase())]?.name;
    if (name !== undefined) {
      choose(name);
    } else if (filter && key === "Escape") {
      filter.value = "";
      draw();
    } else if (filter && key.length === 1) {
      filter.focus();
    }
    return name !== undefined;
  }

  draw();
  const element = h("div.stack", h("h2", question.instructions || question.name), filter && h("div.field", filter), list);
  return { element, press, isTyping: () => Boolean(filter?.value) };
}

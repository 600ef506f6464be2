// Numbers, times and codes in words. Times are in UTC, as in records and exports.

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const words = (code) => (code === "phi" ? "PHI" : capital(code.replaceAll("_", " ")));

/** Rounding never shows what is merely near certain as 0% or 100%. */
export function percent(share) {
  if (share == null) return "–";
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((share * 100).toFixed(1))}%`;
}

const iso = (at) => new Date(at).toISOString();
export const day = (at) => iso(at).slice(0, 10);
export const clock = (at) => iso(at).slice(11, 16);
export const moment = (at) => `${day(at)} ${iso(at).slice(11, 19)}`;

export const DAY = 86_400_000;

/** A day, and how far off it is by the gateway's clock. */
export function deadline(at, now) {
  const days = Math.trunc((new Date(at) - new Date(now)) / DAY);
  return `${day(at)} (${days ? new Intl.RelativeTimeFormat("en").format(days, "day") : "within a day"})`;
}

/** A description in a spec may be text or JSON. */
export const text = (value) => (value == null || typeof value === "string" ? (value ?? "") : JSON.stringify(value));

export const specName = (id) => (!id || id === "_inline" ? "Jev route" : id);

export const ENDINGS = ["act", "review", "escalate", "refused"];

/** How a decision ended. An escalation is one even if the request was also refused. */
export const ending = (outcome, refusal) => (outcome === "escalate" || !refusal ? (outcome ?? "refused") : "refused");

export const MEANING = {
  act: "Calibrated, guarded and on the record. The host may act.",
  review: "A person decides. Any answer is only a proposal.",
  escalate: "Bring in a person now.",
  refused: "The gateway gave no answer.",
};

export const LOCALITIES = {
  device: "Gateway's machine",
  clinic: "The clinic",
  server: "Your servers",
  hosted: "A third party",
};

export const CLASSES = ["public", "internal", "personal", "phi", "unknown"];

// Outcomes over time, as stacked columns, with the same numbers in a table.

import { h } from "./dom.js";
import { DAY, ENDINGS, clock, count, day, words } from "./format.js";
import { disclosure, table } from "./widgets.js";

const MIN_COLUMNS = 20;
const TICKS = 5;

export const total = (tally) => ENDINGS.reduce((sum, name) => sum + (tally[name] ?? 0), 0);

/** Empty columns show a recent silence, and fill out a short run. None is drawn outside the period that was counted. */
export function chart({ bucket_seconds, buckets }, from, to) {
  const [width, first, last] = [bucket_seconds * 1000, Date.parse(buckets[0].start), Date.parse(buckets.at(-1).start)];
  const fitting = (span, most) => Math.max(0, Math.min(most, Math.floor(span / width)));
  const blanks = (start, length) => Array.from({ length }, (_, index) => ({ start: start + index * width }));
  const after = fitting(Date.parse(to) - last, MIN_COLUMNS);
  const before = fitting(first - Date.parse(from), MIN_COLUMNS - buckets.length - after);
  const columns = [...blanks(first - before * width, before), ...buckets, ...blanks(last + width, after)];
  const top = roundUp(Math.max(...buckets.map(total)));
  const full = ({ start }) => `${day(start)} ${clock(start)}`;
  const tick = ({ start }) => (width * columns.length > 4 * DAY ? day(start).slice(5) : clock(start));
  const column = (bucket, index) => {
    const title = `${full(bucket)} UTC: ${ENDINGS.map((name) => `${count(bucket[name] ?? 0)} ${name}`).join(", ")}`;
    const parts = ENDINGS.filter((name) => bucket[name]).map((name) =>
      h("span.part", { class: name, "--share": bucket[name] / top }),
    );
    return h(
      "div.column",
      { title },
      parts,
      index % Math.ceil(columns.length / TICKS) === 0 && h("span.tick", tick(bucket)),
    );
  };
  const rows = buckets.filter(total).map((bucket) => [full(bucket), ...ENDINGS.map((name) => count(bucket[name]))]);
  const step = bucket_seconds < 3600 ? `${bucket_seconds / 60} min` : `${bucket_seconds / 3600} h`;
  return [
    h(
      "div.chart",
      { role: "img", "aria-label": "Decisions over time, by outcome. The table below has the numbers." },
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", count(value))),
      ),
      h("div.columns", columns.map(column)),
    ),
    disclosure(
      `Columns of ${step}, from ${full(columns[0])} UTC. Show the numbers`,
      table(["From (UTC)", ...ENDINGS.map((name) => `#${words(name)}`)], rows),
    ),
  ];
}

/** A round number, no smaller, whose half is whole. */
function roundUp(most) {
  const unit = 2 * 10 ** Math.max(0, Math.floor(Math.log10(most / 2)));
  return Math.ceil(most / unit) * unit;
}

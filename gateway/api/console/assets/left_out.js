// Says which records a search or a count could not look at.

import { h } from "./dom.js";
import { moment, plural } from "./format.js";
import { notice } from "./widgets.js";

export function leftOut(omissions) {
  return omissions.map(({ first_seq, last_seq, first_at, last_at, destroyed }) => {
    const period = `from ${moment(first_at)} to ${moment(last_at)} UTC`;
    const fate = destroyed ? `were destroyed on ${moment(destroyed)} UTC` : "are archived";
    const text = `Left out: records ${first_seq} to ${last_seq}, ${period}, which ${fate}.`;
    return notice("review", h("p", text));
  });
}

export function devicesLeftOut(devices) {
  if (!devices) return [];
  const text =
    `Left out: the records of ${plural(devices, "device")}. A device keys its own digests, so ` +
    "only the subject that it was enrolled for finds its records.";
  return [notice("review", h("p", text))];
}

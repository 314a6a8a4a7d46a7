// What happened to pods and nodes, and the decisions around the moment that is pinned.

import { byId, h, show } from "./dom.js";
import { dayAndClock, number } from "./format.js";
import { entryList } from "./parts.js";
import { readHistory } from "./source.js";

/** @import { Entry } from "./types.js" */

/** A peak's cause comes before it, so at least this many decisions lead up to a pinned moment. */
const LEAST_DECISIONS = 6;

const kinds = /** @type {HTMLSelectElement} */ (byId("kinds"));

/** @type {Entry[]} */
let decisions = [];

export function listenToHistory() {
  kinds.addEventListener("change", () => showHistory().catch(() => {}));
}

export async function showHistory() {
  const wanted = kinds.value;
  const { records, matched, reaches_back_to: since, thinned_until } = await readHistory(wanted);
  if (wanted !== kinds.value) return;
  const notes = [
    since && `It reaches back to ${dayAndClock(since)}.`,
    thinned_until && `Up to ${dayAndClock(thinned_until)}, only some of like records are kept.`,
    matched > records.length && `windlass history lists all ${number(matched)}.`,
  ];
  show(byId("history"), [
    records.length > 0
      ? entryList("history", records, 100)
      : h("p", { class: "empty" }, "Nothing yet."),
  ]);
  show(byId("reach"), [notes.filter(Boolean).join(" ")]);
}

/** @param {Entry[]} latest */
export function showDecisions(latest) {
  decisions = latest;
  const empty = h("p", { class: "empty" }, "Nothing yet.");
  show(byId("decisions"), [latest.length > 0 ? entryList("decisions", latest) : empty]);
}

/**
 * @param {{time: string, from: string, to: string | undefined} | null} moment With the times of
 *   the samples before and after it.
 */
export function showPinned(moment) {
  byId("pinned").hidden = !moment;
  if (!moment) return;
  const { time, from, to } = moment;
  const earlier = decisions.filter((it) => !to || it.time < to);
  const near = earlier.filter((it) => it.time >= from).length;
  const shown = earlier.slice(-Math.max(near, LEAST_DECISIONS));
  const empty = h("p", { class: "empty" }, "No decision before this moment is on record.");
  show(byId("pinned-title"), [`Decisions up to ${dayAndClock(time)}`]);
  show(byId("pinned-decisions"), [shown.length > 0 ? entryList("pinned", shown, 20) : empty]);
}

// The top of the page: how fresh it is, and what hampers the whole controller.

import { byId, h, show } from "./dom.js";
import { dayAndClock, span } from "./format.js";
import { badge, reasonLines } from "./parts.js";
import { saved } from "./source.js";

/** @import { Status } from "./types.js" */

/** Several times the default --scan-interval. */
const LATE_SECONDS = 60;

/** @param {Status} status */
export function showSummary({ source, time, age_seconds, alerts }) {
  let state = badge("needed", source === "report" ? "Report" : "Simulation");
  let note = saved?.title || dayAndClock(time);
  if (source === "controller") {
    state = age_seconds < LATE_SECONDS ? badge("served", "Live") : badge("held", "Late");
    note = `Last pass ${span(age_seconds)} ago, at ${dayAndClock(time)}`;
  }
  show(byId("pulse"), [state, h("span", { class: "note" }, note)]);
  const banners = alerts.map((it) => h("div", { class: "alert warning" }, reasonLines(it)));
  show(byId("alerts"), banners);
  show(byId("sheet-alert"), []);
}

/**
 * @param {string} message
 * @param {string | undefined} time Of the last data, if there was any.
 */
export function showOutage(message, time) {
  const last = time ? `Last data from ${dayAndClock(time)}` : "";
  show(byId("pulse"), [badge("warning", "Not live"), h("span", { class: "note" }, last)]);
  show(byId("alerts"), [h("p", { class: "alert held" }, message)]);
  // The sheet covers the banner above, and on a phone all of it.
  const stale = h("p", { class: "line wrap" }, badge("warning", "Stale"), last);
  show(byId("sheet-alert"), [
    h("div", { class: "alert held" }, stale, h("p", { class: "why" }, message)),
  ]);
}

// Small pieces that several sections use.

import { h } from "./dom.js";
import { clock, dayAndClock, number, sentence, when } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Entry, NodeLifecycle, Reason } from "./types.js" */
/** @typedef {"pod" | "node"} Kind */

/**
 * The address of an explanation.
 * @param {Kind} kind
 * @param {string} name
 */
export function address(kind, name) {
  return `#${new URLSearchParams({ [kind]: name })}`;
}

/**
 * @param {Kind} kind
 * @param {string} name
 */
export function link(kind, name, text = name) {
  return h("a", { class: "name", href: address(kind, name) }, text);
}

/**
 * @param {string} tone A class of theme.css.
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Reason} reason */
export function reasonLines({ text, fix }) {
  return [
    h("p", { class: "why" }, sentence(text)),
    fix && h("p", { class: "fix" }, h("b", {}, "Fix"), " ", fix),
  ];
}

/**
 * @param {NodeLifecycle} lifecycle
 * @param {string} now
 */
export function lifecycleLines({ cause, deadline, progress }, now) {
  const due = deadline ? `, with a deadline ${when(deadline, now)}` : "";
  return reasonLines({ ...progress, text: `${cause.text}${due}; ${progress.text}` });
}

/** @param {Entry[]} entries Oldest first. */
export function entryList(entries) {
  const rows = entries.map(({ time, kind, warning, text, node }) =>
    h(
      "li",
      { class: `entry ${warning ? "warning" : kind}`, "data-key": time + text },
      h("time", { datetime: time, title: dayAndClock(time) }, clock(time)),
      h("i", warning ? { role: "img", "aria-label": "Warning" } : {}),
      h(node ? "a" : "span", node ? { href: address("node", node) } : {}, actionAndReason(text)),
    ),
  );
  return h("ol", { class: "entries" }, rows.reverse());
}

/** @param {string} text */
function actionAndReason(text) {
  const cut = text.includes(": ") ? text.indexOf(": ") : text.length;
  return [text.slice(0, cut), h("span", { class: "note" }, text.slice(cut))];
}

/**
 * @param {string} key
 * @param {string} title
 * @param {Child} count
 * @param {boolean} startsOpen
 * @param {Child[]} rows
 */
export function section(key, title, count, startsOpen, rows) {
  return h(
    "details",
    { class: "item", "data-key": key, ...(startsOpen ? { open: "" } : {}) },
    h("summary", { class: "line" }, h("span", { class: "name" }, title), count),
    h("ul", {}, rows),
  );
}

/** @param {number} count */
export function andMore(count) {
  return count > 0 && h("li", { class: "note" }, `and ${number(count)} more`);
}

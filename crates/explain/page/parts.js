// Small pieces that several sections use.

import { h } from "./dom.js";
import { clock, dayAndClock, number, sentence, when } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Entry, HistoryRecord, NodeLifecycle, Reason } from "./types.js" */
/** @typedef {"pod" | "node"} Kind */

const MOST_ENTRIES = 200;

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

/**
 * @param {string} key
 * @param {(Entry | HistoryRecord)[]} entries Oldest first.
 */
export function entryList(key, entries, most = MOST_ENTRIES) {
  const latest = entries.toReversed();
  const rest = andMore(key, latest.slice(most), entryRow);
  return h("ol", { class: "entries" }, latest.slice(0, most).map(entryRow), rest);
}

/** @param {Entry | HistoryRecord} entry */
function entryRow({ time, kind, text, node, id, ...entry }) {
  const warning = "warning" in entry && entry.warning;
  const pod = "pod" in entry && entry.pod;
  const href = pod ? address("pod", pod) : node && address("node", node);
  const moment = { type: "button", "data-moment": time, title: `Pin ${dayAndClock(time)}` };
  return h(
    "li",
    { class: `entry ${warning ? "warning" : kind}`, "data-key": time + text },
    h("button", { ...moment, tabindex: -1 }, h("time", { datetime: time }, clock(time))),
    h("i", warning ? { role: "img", "aria-label": "Warning" } : {}),
    h(
      "p",
      {},
      h(href ? "a" : "span", href ? { href } : {}, actionAndReason(text)),
      id ? [" ", h("code", { class: "id" }, id)] : null,
    ),
  );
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

/** The keys of the lists that the reader has opened. */
const opened = new Set();

/**
 * A button that opens the rest of a list. Their rows are made only then.
 * @template T
 * @param {string} key
 * @param {T[]} rest
 * @param {(item: T, index: number) => Child} row
 */
export function andMore(key, rest, row) {
  if (rest.length === 0) return [];
  const isOpen = opened.has(key);
  const attributes = { type: "button", "data-more": key, "aria-expanded": String(isOpen) };
  const button = h("button", attributes, `and ${number(rest.length)} more`);
  return [h("li", { class: "more", "data-key": "more" }, button), ...(isOpen ? rest.map(row) : [])];
}

/** @param {() => void} redraw */
export function listenToMore(redraw) {
  document.addEventListener("click", ({ target }) => {
    const key = target instanceof HTMLElement && target.dataset.more;
    if (!key) return;
    if (!opened.delete(key)) opened.add(key);
    redraw();
  });
}

/** @param {string} node */
export function nodeRow(node) {
  return h("li", { "data-key": node }, link("node", node));
}

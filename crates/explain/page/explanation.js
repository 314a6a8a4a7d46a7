// The sheet that explains one pod or node. The address's fragment says which, so it can be shared.

import { swapLines } from "./cost.js";
import { byId, h, show } from "./dom.js";
import { amounts, clock, perHour, span, when } from "./format.js";
import { andMore, badge, entryList, lifecycleLines, link, reasonLines } from "./parts.js";
import { messageOf, readNode, readPod, saved, Unknown } from "./source.js";

/** @import { Child } from "./dom.js" */
/** @import { Kind } from "./parts.js" */
/** @import { HistoryRecord, Matches, NodeExplanation, NodeState, PodExplanation, Reason } from "./types.js" */

/** @type {Record<NodeState, string>} */
const STANDINGS = {
  needed: "Stays",
  held: "Held",
  unneeded: "Unneeded",
  leaving: "Leaving",
  starting: "Starting",
  unready: "Dead",
  unmanaged: "Not managed",
  gone: "Gone",
};

const sheet = /** @type {HTMLDialogElement} */ (byId("sheet"));

/** The address whose explanation the sheet has. */
let explained = "";

export function listenToSheet() {
  window.addEventListener("hashchange", showExplanation);
  sheet.addEventListener("cancel", closeSheet);
  byId("close").addEventListener("click", closeSheet);
  // The content covers the dialog, so only a click on the backdrop has it as its target.
  sheet.addEventListener("click", ({ target }) => {
    const pins = target instanceof Element && target.closest("[data-moment]");
    if (target === sheet || pins) closeSheet();
  });
}

export async function showExplanation() {
  const { hash } = location;
  const [kind, name] = [...new URLSearchParams(hash.slice(1))][0] ?? [];
  if ((kind !== "pod" && kind !== "node") || !name) return sheet.close();
  const body = await explain(kind, name);
  if (hash !== location.hash || !body) return;
  explained = hash;
  show(byId("explanation"), [
    h("p", { class: "note" }, kind === "pod" ? "Pod" : "Node"),
    h("h2", { id: "subject" }, name),
    ...body,
    !saved && h("code", { class: "command" }, `windlass explain ${kind} ${name}`),
  ]);
  if (!sheet.open) sheet.showModal();
  else if (!sheet.contains(document.activeElement)) byId("close").focus({ preventScroll: true });
}

function closeSheet() {
  history.pushState(null, "", location.pathname + location.search);
  sheet.close();
}

/**
 * @param {Kind} kind
 * @param {string} name
 */
async function explain(kind, name) {
  try {
    return kind === "pod" ? podBody(name, await readPod(name)) : nodeBody(await readNode(name));
  } catch (error) {
    // A loop that is busy for a moment takes no answer away.
    if (!(error instanceof Unknown) && sheet.open && explained === location.hash) return null;
    return [verdict("other", "Not known", { code: "", text: messageOf(error), fix: null })];
  }
}

/**
 * @param {string} asked
 * @param {PodExplanation} pod
 */
function podBody(asked, { time, workload, requests, node, pending_since, served, reason, ...pod }) {
  const resize = pod.scale_up;
  const waiting = served ? "Pending" : "Gets no node";
  const groups = pod.groups.map((it) =>
    h("div", { class: "item" }, h("p", { class: "name" }, it.group), reasonLines(it.reason)),
  );
  const own = pod.history.filter((it) => it.pod === pod.pod);
  const [wait, eviction] = ["wait", "eviction"].map((kind) =>
    own.findLast((it) => it.kind === kind),
  );
  return [
    pod.gone
      ? verdict("gone", reason.code === "evicted" ? "Evicted" : "Gone", reason)
      : verdict(served ? "served" : "unserved", node ? "Has a node" : waiting, reason),
    factList({
      Pod: pod.pod !== asked && link("pod", pod.pod),
      Node: node && link("node", node),
      "Pending since": dated(pending_since, time),
      "Scale-up":
        resize &&
        `${resize.group} from ${resize.from} to ${resize.to}, ${when(resize.at, time)}${resize.id ? `, as ${resize.id}` : ""}`,
      Workload: workload,
      Requests: !pod.gone && amounts(requests),
      Waited: wait && span(wait.waited_seconds ?? 0) + (wait.id ? `, for ${wait.id}` : ""),
      Evicted: eviction && dated(eviction.time, time),
      "Evicted from": eviction?.node && link("node", eviction.node),
      Saving: eviction?.saving && perHour(eviction.saving),
    }),
    ...titled("Why each group cannot help, the nearest first", groups),
    ...pastOf("pod", pod),
  ];
}

/** @param {NodeExplanation} node */
function nodeBody({ time, state, reason, resources, pods, decisions, price, swap, ...node }) {
  const meters = resources.map(({ name, requested, allocatable, percent }) =>
    h(
      "div",
      {},
      h(
        "p",
        { class: "line wrap why" },
        name,
        aside(`${requested} of ${allocatable} · ${percent}%`),
      ),
      h("div", { class: "meter needed", style: `--fill: ${percent}%` }),
    ),
  );
  const hosted = (pods ?? []).map(({ pod, requests }) =>
    h(
      "p",
      { class: "item line wrap why", "data-key": pod },
      link("pod", pod),
      aside(amounts(requests)),
    ),
  );
  const untold = decisions.filter(
    ({ id, time }) => !id || !node.history.some((it) => it.id === id && it.time === time),
  );
  const saving = node.history.findLast((it) => it.kind === "removal")?.saving;
  return [
    verdict(state, reason.code === "being_replaced" ? "Will go" : STANDINGS[state], reason),
    factList({
      Node: node.matches && link("node", node.node),
      "Held by": node.held_by && link("pod", node.held_by),
      Since: dated(node.since, time),
      "Earliest removal": dated(node.earliest_removal, time),
      "Also waits": node.cluster_wait?.text,
      Group: node.group,
      "Instance type": node.instance_type,
      Zone: node.zone,
      Price: price && perHour(price) + (price.estimated ? "" : ` (source: ${price.source})`),
      Saving: saving && perHour(saving),
    }),
    ...titled("Its replacement", node.lifecycle ? lifecycleLines(node.lifecycle, time) : []),
    ...titled("It also stays because", node.other_holds.flatMap(reasonLines)),
    ...titled("Swap", swap ? [h("div", { class: "why" }, swapLines(swap))] : []),
    ...titled("It is in no swap because", node.no_swap ? reasonLines(node.no_swap) : []),
    ...titled("Requested", meters),
    ...titled("Pods", hosted),
    ...pastOf("node", node),
    ...titled("Decisions", untold.length > 0 ? [entryList("own decisions", untold)] : []),
  ];
}

/**
 * @param {Kind} kind
 * @param {{history: HistoryRecord[], matches: Matches | null}} explanation
 */
function pastOf(kind, { history, matches }) {
  /** @param {string} name */
  const row = (name) => h("li", { class: "why", "data-key": name }, link(kind, name));
  const others = matches?.names.slice(1) ?? [];
  const list = h("ul", {}, others.slice(0, 5).map(row), andMore("matches", others.slice(5), row));
  return [
    ...titled("History", history.length > 0 ? [entryList("own history", history)] : []),
    ...titled(`Other matches, of ${matches?.count} in all`, others.length > 0 ? [list] : []),
  ];
}

/**
 * @param {string} tone
 * @param {string} standing
 * @param {Reason} reason
 */
function verdict(tone, standing, reason) {
  return h("div", { class: `verdict ${tone}` }, badge(tone, standing), reasonLines(reason));
}

/** @param {Record<string, Child>} facts */
function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  const pairs = known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", {}, pairs);
}

/**
 * @param {string} title
 * @param {Child[]} rows
 */
function titled(title, rows) {
  return rows.length > 0 ? [h("h3", {}, title), h("div", { "data-key": title }, rows)] : [];
}

/** @param {string} text */
function aside(text) {
  return h("span", { class: "end note" }, text);
}

/**
 * @param {string | null} time
 * @param {string} now
 */
function dated(time, now) {
  return time && `${when(time, now)}, at ${clock(time)} UTC`;
}

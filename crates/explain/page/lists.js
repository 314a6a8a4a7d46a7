// Pending pods, nodes to replace, buffers, devices and scale-down.

import { byId, h, show } from "./dom.js";
import { counted, number, secondsBetween, sentence, span, when } from "./format.js";
import { andMore, badge, lifecycleLines, link, nodeRow, reasonLines, section } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Candidate, Hold, LifecycleNodes, PendingWorkload, Reason, Room, Status } from "./types.js" */

const MOST_CANDIDATES = 4;

/** @param {Status} status */
export function showPending({ pending, load, time }) {
  const left = load.pending_pods - pending.reduce((sum, it) => sum + it.pods, 0);
  const items = pending.map((it) => workloadItem(it, time));
  if (left > 0)
    items.push(h("p", { class: "item note" }, `${counted(left, "more pod")} not listed`));
  showList("pending", items, "No pod is waiting for a node.");
}

/** @param {Status} status */
export function showLifecycle({ lifecycle, time }) {
  byId("upkeep").hidden = lifecycle.length === 0;
  show(
    byId("lifecycle"),
    lifecycle.map((it) => lifecycleItem(it, time)),
  );
}

/** @param {Status} status */
export function showBuffers({ buffers, learned_headroom }) {
  const items = [
    ...buffers.map((it) => roomItem(`${it.namespace}/${it.name}`, it)),
    ...(learned_headroom?.classes ?? []).map((it) => roomItem(`Learned: ${it.name}`, it)),
  ];
  byId("headroom").hidden = items.length === 0;
  show(byId("buffers"), items);
}

/** @param {Status} status */
export function showDevices({ devices, requests = [], quotas = [] }) {
  const meters = devices.map(({ name, nodes, requested, allocatable }) => {
    const used = `${number(requested)} of ${number(allocatable)} requested, on ${counted(nodes, "node")}`;
    const fill = `--fill: ${((100 * requested) / (allocatable || 1)).toFixed(1)}%`;
    return namedItem(name, [
      h("p", { class: "why" }, used),
      h("div", { class: "meter needed", style: fill }),
    ]);
  });
  const items = [
    ...meters,
    ...requests.map((it) =>
      namedItem(`ProvisioningRequest ${it.namespace}/${it.name}`, reasonLines(it.reason)),
    ),
    ...quotas.map((it) =>
      namedItem(`CapacityQuota ${it.name}`, [h("p", { class: "why" }, it.text)]),
    ),
  ];
  byId("hardware").hidden = items.length === 0;
  show(byId("devices"), items);
}

/** @param {Status} status */
export function showScaleDown({ scale_down: { wait, candidates, holds }, time }) {
  /** @param {Candidate} it */
  const row = (it) => candidateRow(it, wait, time);
  const waiting = wait && reasonLines({ ...wait, text: `No node goes yet: ${wait.text}` });
  /**
   * @param {string} key
   * @param {string} title
   * @param {string} tone
   * @param {Candidate[]} nodes
   */
  const going = (key, title, tone, nodes) =>
    nodes.length > 0 &&
    section(key, title, badge(`end ${tone}`, number(nodes.length)), true, [
      waiting && h("li", { class: "note" }, waiting),
      ...nodes.slice(0, MOST_CANDIDATES).map(row),
      ...andMore(key, nodes.slice(MOST_CANDIDATES), row),
    ]);
  const { dead = [], well = [] } = Object.groupBy(candidates, (it) =>
    it.state === "unready" ? "dead" : "well",
  );
  const items = [
    going("dead", "Dead, and to be removed", "unready", dead),
    going("going", "Unneeded", "unneeded", well),
    ...holds.map(holdItem),
  ];
  showList("scale-down", items, "There are no nodes.");
}

/**
 * @param {string} name
 * @param {Child[]} lines
 */
function namedItem(name, lines) {
  return h("div", { class: "item", "data-key": name }, h("p", { class: "name" }, name), lines);
}

/**
 * @param {string} id
 * @param {Child[]} items
 * @param {string} ifEmpty
 */
function showList(id, items, ifEmpty) {
  show(byId(id), items.some(Boolean) ? items : [h("p", { class: "empty" }, ifEmpty)]);
}

/**
 * @param {PendingWorkload} pending
 * @param {string} now
 */
function workloadItem({ namespace, workload, pods, examples, since, served, reason }, now) {
  const [first = ""] = examples;
  const title = workload ? `${namespace}/${workload.slice(workload.indexOf(" ") + 1)}` : first;
  return h(
    "div",
    { class: "item", "data-key": first },
    h(
      "p",
      { class: "line" },
      link("pod", first, title),
      badge(served ? "served" : "unserved", counted(pods, "pod")),
      h("span", { class: "end note" }, `for ${span(secondsBetween(since, now))}`),
    ),
    reasonLines(reason),
  );
}

/**
 * @param {LifecycleNodes} kind
 * @param {string} now
 */
function lifecycleItem({ nodes, examples, other_nodes }, now) {
  const [first] = examples;
  if (!first) return null;
  const rows = examples.map((it) =>
    h("li", { "data-key": it.node }, link("node", it.node), lifecycleLines(it, now)),
  );
  const { reason, cause, progress } = first;
  const tone = reason === "outdated" || reason === "expired" ? "other" : "unready";
  const title = `${sentence(reason).replace(/\.$/, "")}: ${progress.code.replaceAll("_", " ")}`;
  const count = badge(`end ${tone}`, number(nodes));
  const key = `${cause.code} ${progress.code}`;
  return section(key, title, count, progress.code !== "off", [
    ...rows,
    ...andMore(key, other_nodes, nodeRow),
  ]);
}

/**
 * @param {string} title
 * @param {Room} room
 */
function roomItem(title, { wanted, free, coming, reason }) {
  const isIdle = ["free", "not_due", "learning", "trusted"].includes(reason.code);
  const isServed = wanted === 0 ? isIdle : free + coming >= wanted;
  const count = `${number(free)} of ${number(wanted)}`;
  return h(
    "div",
    { class: "item", "data-key": title },
    h(
      "p",
      { class: "line" },
      h("span", { class: "name" }, title),
      badge(`end ${isServed ? "served" : "unserved"}`, count),
    ),
    reasonLines(reason),
  );
}

/**
 * @param {Candidate} candidate
 * @param {Reason | null} clusterWait
 * @param {string} now
 */
function candidateRow({ node, earliest_removal, reason }, clusterWait, now) {
  const isLeaving = reason.code === "leaving";
  const waiting = earliest_removal ? `may go ${when(earliest_removal, now)}` : "waiting";
  const outlook = h("span", { class: "end note" }, isLeaving ? "leaving now" : waiting);
  const isTold = isLeaving || reason.code === "timer" || reason.text === clusterWait?.text;
  return h(
    "li",
    { "data-key": node },
    h("p", { class: "line" }, link("node", node), outlook),
    !isTold && reasonLines(reason),
  );
}

/** @param {Hold} hold */
function holdItem({ code, title, blocking, nodes, examples, other_nodes }) {
  // Nodes that one budget holds share its fix, which is said once.
  const rows = examples.map(({ node, reason }, index) => {
    const fix = reason.fix === examples[index + 1]?.reason.fix ? null : reason.fix;
    return h("li", { "data-key": node }, link("node", node), reasonLines({ ...reason, fix }));
  });
  const count = badge(`end ${blocking ? "held" : "other"}`, number(nodes));
  return section(code, title, count, blocking, [...rows, ...andMore(code, other_nodes, nodeRow)]);
}

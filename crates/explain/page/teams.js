// The cost by namespace, workload or label, the workloads that hold nodes, and what has been saved.

import { byId, h, show } from "./dom.js";
import { counted, dayAndClock, money, number, perHour } from "./format.js";
import { andMore, badge, link, reasonLines, section } from "./parts.js";
import { readCosts, saved } from "./source.js";

/** @import { Child } from "./dom.js" */
/** @import { Cost, Holder, TeamCosts } from "./types.js" */

const MOST_TEAMS = 10;
const MOST_HOLDERS = 5;

const division = /** @type {HTMLSelectElement} */ (byId("by"));

export function listenToTeams() {
  division.addEventListener("change", () => showTeams().catch(() => {}));
}

export async function showTeams() {
  const by = division.value || "namespace";
  const costs = await readCosts(by);
  if (by !== (division.value || "namespace")) return;
  const { total, idle, parts, holders } = costs;
  showChoices(by, costs.labels);
  const teams = parts.map(({ name, pods, cost }) => ({
    name: by === "workload" && name ? link("pod", name) : (name ?? "No such label"),
    key: `of ${name}`,
    note: counted(pods, "pod"),
    cost,
  }));
  /** @param {{name: Child, key: string, note: string, cost: Cost}} it */
  const row = (it) => shareRow(it, total);
  show(byId("teams"), [
    h("ul", { class: "item shares" }, teams.slice(0, MOST_TEAMS).map(row), [
      ...andMore("teams", teams.slice(MOST_TEAMS), row),
      row({ name: "Idle", key: "idle", note: "requested by no pod", cost: idle }),
      h(
        "li",
        { class: "line", "data-key": "total" },
        h("b", {}, "Total"),
        h("b", { class: "end" }, perHour(total)),
      ),
    ]),
    holders.length > 0 &&
      section(
        "holders",
        "Workloads that hold nodes",
        badge("end held", number(holders.length)),
        true,
        [
          ...holders.slice(0, MOST_HOLDERS).map(holderRow),
          ...andMore("holders", holders.slice(MOST_HOLDERS), holderRow),
        ],
      ),
    savedItem(costs.saved),
  ]);
}

/**
 * @param {string} by
 * @param {string[]} labels
 */
function showChoices(by, labels) {
  const keys = new Set([
    "namespace",
    "workload",
    ...labels.toSorted().map((it) => `label:${it}`),
    by,
  ]);
  const options = [...keys].map((it) =>
    h("option", { value: it, "data-key": it }, `by ${it.replace(":", " ")}`),
  );
  show(division, options);
  division.value = by;
  byId("csv").hidden = saved !== null;
  byId("csv").setAttribute("href", `api/v1/cost.csv?${new URLSearchParams({ by })}`);
}

/**
 * @param {{name: Child, key: string, note: string, cost: Cost}} part
 * @param {Cost} total
 */
function shareRow({ name, key, note, cost }, total) {
  const percent = (100 * cost.per_hour) / (total.per_hour || 1);
  const amount = `${money(cost.per_hour, cost.currency)}/h · ${Math.round(percent)}%`;
  return h(
    "li",
    { class: key === "idle" ? "other" : "needed", "data-key": key },
    h(
      "p",
      { class: "line wrap" },
      h("span", { class: "name" }, name),
      h("span", { class: "note" }, note),
      h("span", { class: "end" }, amount),
    ),
    h("div", { class: "meter", style: `--fill: ${percent.toFixed(1)}%` }),
  );
}

/** @param {Holder} holder */
function holderRow({ namespace, workload, nodes, cost, reason }) {
  const name = `${namespace}/${workload}`;
  return h(
    "li",
    { "data-key": name },
    h(
      "p",
      { class: "line wrap" },
      link("pod", name),
      h("span", { class: "note" }, counted(nodes, "node")),
      h("span", { class: "end" }, perHour(cost)),
    ),
    reasonLines(reason),
  );
}

/** @param {TeamCosts["saved"]} saved */
function savedItem({ since, amount, by_scale_down, by_swaps, currency, estimated, ...counts }) {
  const ways = [
    `${money(by_scale_down, currency, 2)} by removing ${counted(counts.removed_nodes, "node")}`,
    `${money(by_swaps, currency, 2)} by ${counted(counts.swaps, "swap")}`,
  ];
  return h(
    "div",
    { class: "item", "data-key": "saved" },
    h(
      "p",
      { class: "line wrap" },
      h("span", { class: "name" }, "Saved"),
      since && h("span", { class: "note" }, `since ${dayAndClock(since)}`),
      h("b", { class: "end" }, money(amount, currency, 2) + (estimated ? " (estimate)" : "")),
    ),
    h("p", { class: "note" }, ways.join(" · ")),
  );
}

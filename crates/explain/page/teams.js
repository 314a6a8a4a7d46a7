// The cost by namespace, workload or label, the workloads that hold nodes, and what has been saved.

import { byId, h, show } from "./dom.js";
import { counted, dayAndClock, money, number, perHour, roundTogether } from "./format.js";
import { andMore, badge, link, reasonLines, section } from "./parts.js";
import { readCosts, saved } from "./source.js";

/** @import { Child } from "./dom.js" */
/** @import { Holder, TeamCosts } from "./types.js" */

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
  const named = parts.map(({ name, pods, cost }) => ({
    name: by === "workload" && name ? link("pod", name) : (name ?? "No such label"),
    key: `of ${name}`,
    note: counted(pods, "pod"),
    cost,
  }));
  const all = [...named, { name: "Idle", key: "idle", note: "requested by no pod", cost: idle }];
  const exact = all.map((it) => it.cost.per_hour);
  const rounded = roundTogether(exact, 3);
  const percents = roundTogether(
    exact.map((it) => (100 * it) / (total.per_hour || 1)),
    0,
  );
  /** @param {number} amount */
  const hourly = (amount) => `${money(amount, total.currency, 3)}/h`;
  const rows = all.map((it, index) =>
    shareRow(it, hourly(rounded[index] ?? 0), percents[index] ?? 0),
  );
  const whole = hourly(rounded.reduce((a, b) => a + b)) + (total.estimated ? " (estimate)" : "");
  const teams = rows.slice(0, -1);
  show(byId("teams"), [
    h("ul", { class: "item shares" }, teams.slice(0, MOST_TEAMS), [
      ...andMore("teams", teams.slice(MOST_TEAMS), (it) => it),
      rows.at(-1),
      h(
        "li",
        { class: "line", "data-key": "total" },
        h("b", {}, "Total"),
        h("b", { class: "end" }, whole),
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
 * @param {{name: Child, key: string, note: string}} part
 * @param {string} amount
 * @param {number} percent
 */
function shareRow({ name, key, note }, amount, percent) {
  return h(
    "li",
    { class: key === "idle" ? "other" : "needed", "data-key": key },
    h(
      "p",
      { class: "line wrap" },
      h("span", { class: "name" }, name),
      h("span", { class: "note" }, note),
      h("span", { class: "end" }, `${amount} · ${percent}%`),
    ),
    h("div", { class: "meter", style: `--fill: ${percent}%` }),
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
  const [removals = 0, swaps = 0] = roundTogether([by_scale_down, by_swaps], 2);
  const ways = [
    `${money(removals, currency, 2)} by removing ${counted(counts.removed_nodes, "node")}`,
    `${money(swaps, currency, 2)} by ${counted(counts.swaps, "swap")}`,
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

// What the groups cost, what blocked nodes cost, and the swaps that would save.

import { byId, h, show } from "./dom.js";
import { counted, money, number, perHour } from "./format.js";
import { andMore, badge, link, reasonLines, section } from "./parts.js";

/** @import { BlockedCost, Cost, Costs, GroupCost, Status, Swap } from "./types.js" */

const MOST_SWAPS = 8;
/** A longer table starts closed, so that it hides nothing below it. */
const MOST_OPEN_GROUPS = 8;

/** @param {Status} status */
export function showCost({ cost }) {
  const { groups, blocked_by, swaps } = cost;
  const swapCount = swaps.length + cost.unlisted_swaps;
  show(byId("sums"), [
    sum("Managed groups", cost.total),
    sum("Blocked nodes", cost.blocked),
    sum("Swaps would save", cost.saving),
  ]);
  show(byId("cost"), [
    (swapCount > 0 || cost.search_unfinished) &&
      section("swaps", "Swaps", badge("end swap", number(swapCount)), true, swapRows(cost)),
    (groups.length > 0 || cost.uncounted_groups.length > 0) && groupTable(cost),
    blocked_by.length > 0 &&
      section(
        "blocked",
        "Blocked from scale-down",
        badge("end held", number(cost.blocked_nodes)),
        true,
        blocked_by.map(blockedRow),
      ),
  ]);
}

/**
 * @param {Swap} swap
 * @param {boolean} withFix
 */
export function swapLines({ old, new: added, spare, pods, stage, ...swap }, withFix = true) {
  const given = old.flatMap(({ node, group }) => [", ", link("node", node), ` of ${group}`]);
  const homes = [
    ...added.map(({ group, nodes }) => [" and ", `${counted(nodes, "node")} of ${group}`]),
    ...spare.map((node) => [" and ", "the empty node ", link("node", node)]),
  ].flat();
  const taken = homes.length > 0 ? homes.slice(1) : "room on other nodes";
  const facts = [
    `from ${perHour(swap.before)} to ${perHour(swap.after)}`,
    `moves ${counted(pods, "pod")}`,
    ...(swap.preferred ? ["to a higher priority"] : []),
  ];
  const text = `${swap.under_way ? "Under way" : "Not begun"}: ${stage.text}`;
  return [
    h("p", {}, "Replace ", given.slice(1), " with ", taken),
    h(
      "p",
      { class: "line wrap why" },
      badge(swap.under_way ? "swap" : "other", `saves ${perHour(swap.saving)}`),
      h("span", { class: "note" }, facts.join(" · ")),
    ),
    ...reasonLines({ ...stage, text, fix: withFix ? stage.fix : null }),
  ];
}

/**
 * @param {string} title
 * @param {Cost} cost
 */
function sum(title, { per_hour, estimated, currency }) {
  return h(
    "div",
    {},
    h("h3", {}, title),
    h(
      "p",
      { class: "line wrap" },
      h("span", { class: "figure" }, money(per_hour, currency), h("span", { class: "note" }, "/h")),
      estimated && badge("other", "estimate"),
    ),
  );
}

/** @param {Costs} cost */
function swapRows({ swaps, unlisted_swaps, search_unfinished }) {
  // Neighbours that share a fix say it once.
  const rows = swaps.map((swap, index) =>
    h(
      "li",
      { "data-key": swap.old[0]?.node ?? "" },
      swapLines(swap, swap.stage.fix !== swaps[index + 1]?.stage.fix || index === MOST_SWAPS - 1),
    ),
  );
  return [
    ...rows.slice(0, MOST_SWAPS),
    ...andMore("swaps", rows.slice(MOST_SWAPS), (it) => it),
    unlisted_swaps > 0 &&
      h("li", { class: "note" }, `${counted(unlisted_swaps, "smaller swap")} not listed`),
    search_unfinished &&
      h("li", { class: "note" }, "The search reached its time limit, so there may be more."),
  ];
}

/** @param {Costs} cost */
function groupTable({ groups, uncounted_groups: uncounted }) {
  const titles = ["Group", "Nodes", "Price", "Source", "Cost"];
  const heads = titles.map((it) => h("th", { scope: "col" }, it));
  const table = h("table", {}, h("tr", { class: "note" }, heads), groups.map(priceRow));
  const count = badge("end other", number(groups.length));
  return section("groups", "By group", count, groups.length <= MOST_OPEN_GROUPS, [
    h("li", { class: "table" }, table),
    uncounted.length > 0 && h("li", { class: "note" }, `Not counted: ${uncounted.join(", ")}`),
  ]);
}

/** @param {GroupCost} cost */
function priceRow({ group, nodes, price, total }) {
  // The source marks an estimate for the whole row.
  const source = price.estimated ? badge("other", price.source) : price.source;
  /** @param {Cost} cost */
  const plain = (cost) => perHour({ ...cost, estimated: false });
  const cells = [number(nodes), plain(price), source, plain(total)];
  return h(
    "tr",
    { "data-key": group },
    h("th", { scope: "row" }, group),
    cells.map((it) => h("td", {}, it)),
  );
}

/** @param {BlockedCost} blocked */
function blockedRow({ code, title, nodes, total }) {
  return h(
    "li",
    { class: "line wrap", "data-key": code },
    h("span", {}, title),
    h("span", { class: "note" }, counted(nodes, "node")),
    h("span", { class: "end" }, perHour(total)),
  );
}

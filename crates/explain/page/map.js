// Each group with its limits, and its nodes as tiles that fill up. The map is one tab stop.

import { byId, h, show } from "./dom.js";
import { counted, number, share, when } from "./format.js";
import { address, badge, reasonLines } from "./parts.js";

/** @import { Group, Status, Tile } from "./types.js" */

/** @type {[mostNodes: number, pixels: number][]} */
const TILE_SIZES = [
  [120, 42],
  [300, 26],
  [900, 17],
  [2500, 11],
];
const SMALLEST_TILE = 8;
const SMALLEST_CAPTIONED_TILE = 42;
const MOST_GHOSTS = 500;

/**
 * @param {Status} status
 * @param {Tile[]} tiles
 */
export function showMap({ groups, time }, tiles) {
  const map = byId("map");
  const size = TILE_SIZES.find(([most]) => tiles.length <= most)?.[1] ?? SMALLEST_TILE;
  const captioned = size >= SMALLEST_CAPTIONED_TILE;
  const gap = Math.max(2, Math.round(size / 8));
  map.style.cssText = `--size: ${size}px; --gap: ${gap}px; --strength: ${captioned ? 48 : 85}%`;

  show(byId("dead"), [deadBadge(tiles)]);
  const stop = tabStop();
  const members = Map.groupBy(tiles, (tile) => tile.group);
  const rows = groups.map((group) => groupRow(group, members.get(group.name) ?? [], time));
  const unmanaged = members.get(null);
  if (unmanaged) rows.push(unmanagedRow(unmanaged));
  show(map, rows.length > 0 ? rows : [h("p", { class: "empty" }, "No groups and no nodes.")]);
  map.querySelectorAll(".tiles").forEach((grid, index) => {
    const group = groups[index];
    showTiles(grid, members.get(group?.name ?? null) ?? [], group?.coming ?? 0, captioned);
  });
  const next = stop?.isConnected ? stop : map.querySelector("a");
  if (next !== tabStop()) next?.setAttribute("tabindex", "0");
}

/**
 * Dims the nodes whose names lack `part`.
 * @param {string} part
 */
export function filterMap(part) {
  for (const tile of byId("map").querySelectorAll("a")) {
    tile.classList.toggle("dim", !tile.dataset.key?.includes(part));
  }
}

export function listenToMap() {
  const map = byId("map");
  map.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement && target.matches("a.tile"))) return;
    tabStop()?.setAttribute("tabindex", "-1");
    target.tabIndex = 0;
  });
  map.addEventListener("keydown", (event) => {
    const tiles = [...map.querySelectorAll("a")];
    const from = tiles.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
    const to = from < 0 || event.altKey ? undefined : neighbour(tiles, from, event.key);
    if (!to) return;
    event.preventDefault();
    to.focus();
  });
}

function tabStop() {
  return byId("map").querySelector('[tabindex="0"]');
}

/**
 * @param {HTMLElement[]} tiles
 * @param {number} from
 * @param {string} key
 */
function neighbour(tiles, from, key) {
  const here = tiles[from];
  /** @param {HTMLElement[]} onward */
  const inNextRow = (onward) => {
    const top = onward.find((it) => it.offsetTop !== here?.offsetTop)?.offsetTop;
    /** @param {HTMLElement} tile */
    const distance = (tile) => Math.abs(tile.offsetLeft - (here?.offsetLeft ?? 0));
    return onward.filter((it) => it.offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
  };
  /** @type {Record<string, () => HTMLElement | undefined>} */
  const moves = {
    ArrowLeft: () => tiles[from - 1],
    ArrowRight: () => tiles[from + 1],
    ArrowUp: () => inNextRow(tiles.slice(0, from).reverse()),
    ArrowDown: () => inNextRow(tiles.slice(from + 1)),
    Home: () => tiles[0],
    End: () => tiles.at(-1),
  };
  return moves[key]?.();
}

/**
 * @param {Group} group
 * @param {Tile[]} tiles
 * @param {string} now
 */
function groupRow(group, tiles, now) {
  const { name, min, desired, max, backoff } = group;
  /** @param {number} nodes */
  const ofMax = (nodes) => `${Math.min(100, (100 * nodes) / (max || 1))}%`;
  const facts = h(
    "div",
    {},
    h(
      "div",
      { class: "line wrap" },
      h("h3", { class: "name" }, name),
      deadBadge(tiles),
      groupBadge(group),
    ),
    h("div", { class: "meter needed", style: `--fill: ${ofMax(desired)}; --floor: ${ofMax(min)}` }),
    h(
      "p",
      { class: "line note" },
      h("span", {}, counted(desired, "node")),
      h("span", { class: "end" }, `min ${number(min)} · max ${number(max)}`),
    ),
    h("p", { class: "note" }, groupFacts(group).join(" · ")),
  );

  const troubles = [...group.problems];
  if (backoff) {
    const text = `${backoff.reason.text}. The backoff ends ${when(backoff.until, now)}.`;
    troubles.unshift({ ...backoff.reason, text });
  }
  return h(
    "div",
    { class: "group", "data-key": `group ${name}`, role: "group", "aria-label": name },
    facts,
    h("div", { class: "tiles", "data-keep": "" }),
    troubles.map((it) => h("div", { class: "trouble warning" }, reasonLines(it))),
  );
}

/** @param {Group} group */
function groupFacts({ instance_types: types, load }) {
  const type = types.length > 1 ? [counted(types.length, "type")] : types;
  const used = [`${share(load.cpu_millicores)} CPU`, `${share(load.memory_bytes)} memory`];
  return load.nodes > 0 ? [...type, ...used] : [];
}

/** @param {Group} group */
function groupBadge({ backoff, healthy, coming, outdated, desired, max }) {
  if (backoff) return badge("end warning", "Backed off");
  if (!healthy) return badge("end warning", "Unhealthy");
  if (coming > 0) return badge("end starting", `${number(coming)} coming`);
  if (outdated > 0) return badge("end other", `${number(outdated)} outdated`);
  return desired >= max && badge("end held", "At maximum");
}

/** @param {Tile[]} tiles */
function deadBadge(tiles) {
  const dead = tiles.filter((it) => it.state === "unready").length;
  return dead > 0 && badge("unready", `${number(dead)} dead`);
}

/** @param {Tile[]} tiles */
function unmanagedRow(tiles) {
  const title = h("h3", { class: "name" }, "In no managed group");
  return h(
    "div",
    { class: "group", "data-key": "unmanaged" },
    h(
      "div",
      {},
      h("div", { class: "line wrap" }, title, deadBadge(tiles)),
      h("p", { class: "note" }, counted(tiles.length, "node")),
    ),
    h("div", { class: "tiles", "data-keep": "" }),
  );
}

/**
 * A tile is as full as its node's fullest resource. Only those that changed are made anew.
 * @param {Element} grid
 * @param {Tile[]} tiles
 * @param {number} coming
 * @param {boolean} captioned
 */
function showTiles(grid, tiles, coming, captioned) {
  const drawn = new Map([...grid.querySelectorAll("a")].map((it) => [it.title, it]));
  const links = tiles.map(
    ({ node, state, lifecycle, cpu_percent: cpu, memory_percent: memory, gpu_percent }) => {
      const gpus = gpu_percent === null ? "" : `, GPUs ${gpu_percent}%`;
      const standing = state === "unready" ? "dead (not Ready)" : state;
      const due = lifecycle && lifecycle !== "unready" ? `, ${lifecycle}` : "";
      const title = `${node}: ${standing}${due}, CPU ${cpu ?? 0}%, memory ${memory ?? 0}%${gpus}`;
      const same = drawn.get(title);
      if (same?.hasChildNodes() === captioned) return same;
      const full = `${Math.max(cpu ?? 0, memory ?? 0, gpu_percent ?? 0)}%`;
      const attributes = {
        class: `tile ${state}${due && ` due ${lifecycle}`}`,
        "data-key": node,
        href: address("node", node),
        tabindex: -1,
        title,
        "aria-label": title,
        style: `--fill: ${full}`,
      };
      return h("a", attributes, captioned && (state === "unready" ? "dead" : full));
    },
  );
  const unregistered = coming - tiles.filter((it) => it.state === "starting").length;
  const ghosts = Array.from({ length: Math.min(unregistered, MOST_GHOSTS) }, () =>
    h("span", { class: "tile ghost starting", title: "On its way" }),
  );
  show(grid, [...links, ...ghosts]);
}

// Starts the page and keeps it current.

import { listenToCharts, showCharts } from "./charts.js";
import { showCost } from "./cost.js";
import { byId } from "./dom.js";
import { listenToSheet, showExplanation } from "./explanation.js";
import { showBuffers, showDecisions, showLifecycle, showPending, showScaleDown } from "./lists.js";
import { filterMap, listenToMap, showMap } from "./map.js";
import { address } from "./parts.js";
import { messageOf, readMap, readStatus, readTimeline, saved } from "./source.js";
import { showOutage, showSummary } from "./summary.js";

/** @import { Status, Tile } from "./types.js" */

const LEAST_PAUSE_MS = 1000;
/** A large cluster is asked less often: refreshing takes no more than a tenth of the time. */
const PAUSE_FACTOR = 9;
const LONGEST_PAUSE_MS = 10_000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const find = /** @type {HTMLInputElement} */ (byId("find"));

/** @type {{status: Status, tiles: Tile[]} | null} */
let shown = null;

async function refresh() {
  const status = await readStatus();
  if (status.pass !== shown?.status.pass || status.time !== shown.status.time) {
    const [{ nodes }, timeline] = await Promise.all([readMap(), readTimeline()]);
    shown = { status, tiles: nodes };
    showCharts(timeline.samples);
    showMap(status, nodes);
    filterMap(find.value.trim());
    showCost(status);
    showPending(status);
    showLifecycle(status);
    showBuffers(status);
    showScaleDown(status);
    showDecisions(timeline.decisions);
    main.hidden = false;
    await showExplanation();
  }
  showSummary(status);
}

/** A tab that nobody looks at asks the controller nothing. */
async function poll() {
  const began = performance.now();
  try {
    if (!document.hidden || !shown) await refresh();
    main.classList.remove("stale");
  } catch (error) {
    showOutage(messageOf(error));
    main.classList.add("stale");
  }
  const pause = Math.min(LONGEST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - began));
  if (!saved) setTimeout(poll, Math.max(LEAST_PAUSE_MS, pause));
}

function listenToFind() {
  find.addEventListener("input", () => filterMap(find.value.trim()));
  find.addEventListener("keydown", (event) => {
    const text = find.value.trim();
    if (event.key !== "Enter" || !text) return;
    event.preventDefault();
    const names = shown?.tiles.map((tile) => tile.node) ?? [];
    const node = names.includes(text) ? text : names.find((name) => name.includes(text));
    location.hash = node ? address("node", node) : address("pod", text);
  });
}

/** @param {KeyboardEvent} event */
function jump(event) {
  if (event.target === find || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
  if (target === find) find.select();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

byId("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", jump);
listenToFind();
listenToCharts();
listenToMap();
listenToSheet();
await poll();

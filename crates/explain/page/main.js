// Starts the page and keeps it current.

import { listenToCharts, showCharts } from "./charts.js";
import { showCost } from "./cost.js";
import { byId } from "./dom.js";
import { listenToSheet, showExplanation } from "./explanation.js";
import { coverTimes } from "./format.js";
import { listenToHistory, showDecisions, showHistory } from "./history.js";
import { showBuffers, showDevices, showLifecycle, showPending, showScaleDown } from "./lists.js";
import { filterMap, listenToMap, showMap } from "./map.js";
import { address, listenToMore } from "./parts.js";
import {
  messageOf,
  readMap,
  readNode,
  readPod,
  readStatus,
  readTimeline,
  saved,
} from "./source.js";
import { showOutage, showSummary } from "./summary.js";
import { listenToTeams, showTeams } from "./teams.js";

/** @import { Status, Tile, Timeline } from "./types.js" */

const LEAST_PAUSE_MS = 1000;
/** A large cluster is asked less often: refreshing takes no more than a tenth of the time. */
const PAUSE_FACTOR = 9;
const LONGEST_PAUSE_MS = 10_000;
const THEME_KEY = "windlass-theme";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const find = /** @type {HTMLInputElement} */ (byId("find"));

/** @type {{status: Status, tiles: Tile[], timeline: Timeline} | null} */
let shown = null;

async function refresh() {
  const status = await readStatus();
  if (status.pass !== shown?.status.pass || status.time !== shown.status.time) {
    const [{ nodes }, timeline] = await Promise.all([readMap(), readTimeline()]);
    shown = { status, tiles: nodes, timeline };
    await draw();
  }
  showSummary(status);
}

async function draw() {
  if (!shown) return;
  const { status, tiles, timeline } = shown;
  coverTimes(timeline.samples[0]?.time ?? status.time, status.time);
  showDecisions(timeline.decisions);
  showCharts(timeline.samples);
  showMap(status, tiles);
  filterMap(find.value.trim());
  showCost(status);
  showPending(status);
  showLifecycle(status);
  showBuffers(status);
  showDevices(status);
  showScaleDown(status);
  main.hidden = false;
  // These ask the loop, which may be too busy. They then keep what they show until the next pass.
  await Promise.allSettled([showHistory(), showTeams(), showExplanation()]);
}

/** A tab that nobody looks at asks the controller nothing. */
async function poll() {
  const began = performance.now();
  try {
    if (!document.hidden || !shown) await refresh();
    main.classList.remove("stale");
  } catch (error) {
    showOutage(messageOf(error), shown?.status.time);
    main.classList.add("stale");
  }
  const pause = Math.min(LONGEST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - began));
  if (!saved) setTimeout(poll, Math.max(LEAST_PAUSE_MS, pause));
}

function listenToFind() {
  find.addEventListener("input", () => filterMap(find.value.trim()));
  find.addEventListener("keydown", async (event) => {
    const text = find.value.trim();
    if (event.key !== "Enter" || !text) return;
    event.preventDefault();
    find.select();
    location.hash = await addressFor(text);
  });
}

/**
 * A node of that name comes first, then a pod or a workload, and then a part of any name.
 * @param {string} text
 */
async function addressFor(text) {
  const [node, pod] = await Promise.all([
    readNode(text).catch(() => null),
    readPod(text).catch(() => null),
  ]);
  const name = node?.node;
  const isNamed = pod?.pod.endsWith(`/${text}`) || pod?.workload?.includes(` ${text}`);
  return name && (name === text || !isNamed) ? address("node", name) : address("pod", text);
}

/** @param {KeyboardEvent} event */
function jump(event) {
  const isTyping = event.target === find || event.target instanceof HTMLSelectElement;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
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
  storage()?.setItem(THEME_KEY, dataset.theme);
}

/** A browser may refuse it, as some do to a saved file. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

const chosenTheme = storage()?.getItem(THEME_KEY);
if (chosenTheme) document.documentElement.dataset.theme = chosenTheme;
byId("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", jump);
listenToFind();
listenToCharts();
listenToMap();
listenToSheet();
listenToHistory();
listenToTeams();
listenToMore(draw);
await poll();

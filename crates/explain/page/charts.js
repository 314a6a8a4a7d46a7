// Demand against capacity. The pointer shows one moment in all charts; a click or a key pins it.

import { byId, h, show, svg } from "./dom.js";
import { clock, dayAndClock, number, secondsBetween, share, span } from "./format.js";
import { showPinned } from "./history.js";

/** @import { Load, Sample, Usage } from "./types.js" */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {(load: Load) => string} figure
 * @property {(load: Load) => string} detail
 * @property {[tone: string, value: (load: Load) => number][]} layers From back to front.
 * @property {number} unit How many of its values make one on the scale.
 * @property {string} unitName
 * @property {boolean} [optional] Left out while it is all zero.
 */

const GIB = 2 ** 30;

/** @type {Chart[]} */
const CHARTS = [
  usageChart("CPU", (load) => load.cpu_millicores, 1000, "cores"),
  usageChart("Memory", (load) => load.memory_bytes, GIB, "GiB"),
  { ...usageChart("GPUs", (load) => load.gpus, 1, "GPUs"), optional: true },
  countChart("Nodes", (load) => load.nodes, "other", "nodes"),
  countChart("Pending pods", (load) => load.pending_pods, "held", "pods"),
];

/** @type {Sample[]} */
let samples = [];
/** @type {string | null} The time of the sample under the pointer. */
let hovered = null;
/** @type {string | null} */
let pinned = null;

/** @param {Sample[]} latest */
export function showCharts(latest) {
  samples = latest;
  drawCharts();
}

export function listenToCharts() {
  const charts = byId("charts");
  charts.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "touch") hover(timeAt(event));
  });
  charts.addEventListener("pointerleave", () => hover(null));
  charts.addEventListener("click", (event) => {
    const time = timeAt(event);
    if (time) pin(time);
  });
  charts.addEventListener("keydown", (event) => {
    const time = timeForKey(event.key);
    if (time === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    pin(time);
  });
  byId("unpin").addEventListener("click", () => {
    pin(null);
    charts.focus();
  });
  // A chart's peak and the time of a decision name a moment.
  document.addEventListener("click", ({ target }) => {
    const time =
      target instanceof Element && target.closest("[data-moment]")?.getAttribute("data-moment");
    if (!time) return;
    pin(time);
    charts.scrollIntoView({ block: "nearest" });
  });
}

/** @param {MouseEvent} event */
function timeAt({ target, clientX }) {
  const box = target instanceof Element && target.closest(".plot")?.getBoundingClientRect();
  if (!box) return null;
  const across = (100 * (clientX - box.left)) / box.width;
  return (
    samples[
      Math.max(
        0,
        positions().findLastIndex((x) => x <= across),
      )
    ]?.time ?? null
  );
}

/**
 * `null` lets go of the pin.
 * @param {string} key
 */
function timeForKey(key) {
  /** @param {number} steps */
  const moved = (steps) => samples[Math.max(0, indexAt(pinned) + steps)]?.time ?? null;
  /** @type {Record<string, () => string | null | undefined>} */
  const moves = {
    ArrowLeft: () => moved(-1),
    ArrowRight: () => moved(1),
    PageUp: () => moved(-20),
    PageDown: () => moved(20),
    Home: () => samples[0]?.time,
    End: () => null,
    Escape: () => null,
    n: () => peakOf([(load) => load.nodes]).time,
    p: () => peakOf([(load) => load.pending_pods]).time,
  };
  return moves[key]?.();
}

/** @param {((load: Load) => number)[]} values */
function peakOf(values) {
  const heights = samples.map((it) => Math.max(...values.map((value) => value(it))));
  const top = Math.max(...heights);
  return { top, time: samples[heights.indexOf(top)]?.time ?? "" };
}

/**
 * @param {string} title
 * @param {(load: Load) => Usage} usage
 * @param {number} unit
 * @param {string} unitName
 * @returns {Chart}
 */
function usageChart(title, usage, unit, unitName) {
  return {
    title,
    unit,
    unitName,
    figure: (load) => share(usage(load)),
    detail: (load) => {
      const { requested, allocatable, pending } = usage(load);
      const more = pending > 0 ? ` + ${number(pending / unit)}` : "";
      return `${number(requested / unit)}${more} of ${number(allocatable / unit)} ${unitName}`;
    },
    layers: [
      ["held", (load) => usage(load).requested + usage(load).pending],
      ["needed", (load) => usage(load).requested],
      ["capacity", (load) => usage(load).allocatable],
    ],
  };
}

/**
 * @param {string} title
 * @param {(load: Load) => number} count
 * @param {string} tone
 * @param {string} unitName
 * @returns {Chart}
 */
function countChart(title, count, tone, unitName) {
  return {
    title,
    unit: 1,
    unitName,
    figure: (load) => number(count(load)),
    detail: () => unitName,
    layers: [[tone, count]],
  };
}

/** @param {string | null} time */
function hover(time) {
  if (time === hovered) return;
  hovered = time;
  drawCharts();
}

/** @param {string | null} time */
function pin(time) {
  [pinned, hovered] = [time, null];
  drawCharts();
}

/** @param {string | null} time Without one, the latest. */
function indexAt(time) {
  return Math.max(
    0,
    samples.findLastIndex((it) => time === null || it.time <= time),
  );
}

/** Where each sample begins, from 0 to 100. The last one gets a little room of its own. */
function positions() {
  const times = samples.map((it) => Date.parse(it.time));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  return times.map((time) => (98.5 * (time - first)) / (last - first || 1));
}

function drawCharts() {
  const picked = hovered ?? pinned;
  const index = indexAt(picked);
  const [first, current, last] = [samples[0], samples[index], samples.at(-1)];
  if (!first || !current || !last) return;
  const xs = positions();
  const cards = CHARTS.map((chart) => chartCard(chart, xs, current));
  show(byId("charts"), cards);
  const seconds = secondsBetween(first.time, last.time);
  show(byId("moment"), [picked ? `at ${dayAndClock(current.time)}` : `over ${span(seconds)}`]);
  describeMoment(index, current);
  const at = indexAt(pinned);
  const around = { from: samples[at - 1]?.time ?? "", to: samples[at + 1]?.time };
  showPinned(pinned ? { time: pinned, ...around } : null);
}

/**
 * @param {Chart} chart
 * @param {number[]} xs
 * @param {Sample} current
 */
function chartCard(chart, xs, current) {
  const { top, time } = peakOf(chart.layers.map(([, value]) => value));
  if (top === 0 && chart.optional) return null;
  const paths = chart.layers.flatMap(([tone, value]) =>
    layer(
      tone,
      xs,
      samples.map((it) => 100 - (96 * value(it)) / (top || 1)),
    ),
  );
  const peak = h(
    "span",
    { class: "end axis peak", "data-moment": time, title: "Pin this peak" },
    `peak ${number(top / chart.unit)} ${chart.unitName}`,
  );
  const cursors = [hovered, pinned].map(
    (it) => it && svg("path", { class: "cursor", d: `M${xs[indexAt(it)]} 0V100` }),
  );
  const frame = { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return h(
    "div",
    { class: "card chart", "data-key": chart.title },
    h("div", { class: "line" }, h("h3", {}, chart.title), peak),
    h(
      "p",
      { class: "line" },
      h("span", { class: "figure" }, chart.figure(current)),
      h("span", { class: "note" }, chart.detail(current)),
    ),
    svg("svg", frame, [...paths, ...cursors]),
    h(
      "p",
      { class: "axis" },
      [samples[0], samples.at(-1)].map((it) => h("span", {}, it && clock(it.time))),
    ),
  );
}

/**
 * A stepped line, and the area under it unless it is the capacity.
 * @param {string} tone
 * @param {number[]} xs
 * @param {number[]} ys
 */
function layer(tone, xs, ys) {
  const steps = ys.map((y, index) => `V${y.toFixed(1)}H${(xs[index + 1] ?? 100).toFixed(2)}`);
  const d = `M0 ${ys[0]?.toFixed(1)}${steps.join("")}`;
  const area = tone !== "capacity" && svg("path", { class: `area ${tone}`, d: `${d}V100H0Z` });
  return [area, svg("path", { class: tone, d })];
}

/**
 * For screen readers.
 * @param {number} index
 * @param {Sample} sample
 */
function describeMoment(index, sample) {
  const charts = byId("charts");
  const figures = CHARTS.map((chart) => `${chart.title} ${chart.figure(sample)}`);
  charts.ariaValueMax = String(samples.length - 1);
  charts.ariaValueNow = String(index);
  charts.ariaValueText = `${clock(sample.time)}: ${figures.join(", ")}`;
}

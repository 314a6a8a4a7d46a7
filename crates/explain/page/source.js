// Where the documents come from: the controller's API, or the page itself if it is a saved report.

import { byId } from "./dom.js";

/** @import { HistoryList, NodeExplanation, PodExplanation, Saved, Status, TeamCosts, Tile, Timeline } from "./types.js" */

const PATIENCE_MS = 10_000;

/** There is nothing of that name. Other errors may pass. */
export class Unknown extends Error {}

/** @type {Saved | null} */
export const saved = JSON.parse(byId("saved").textContent || "null");

/** @returns {Promise<Status>} */
export async function readStatus() {
  return saved?.status ?? get("status");
}

/** @returns {Promise<{nodes: Tile[]}>} */
export async function readMap() {
  return saved?.map ?? get("nodes");
}

/** @returns {Promise<Timeline>} */
export async function readTimeline() {
  return saved?.timeline ?? get("timeline");
}

/**
 * @param {string} name
 * @returns {Promise<PodExplanation>}
 */
export async function readPod(name) {
  if (!saved) return get(`pod?${new URLSearchParams({ name })}`);
  const { pods, workloads } = saved;
  /** @param {string} full */
  const isIt = (full) => full === name || full.endsWith(`/${name}`);
  const [namespace, part] = name.includes("/") ? name.split("/") : ["", name];
  /** @param {string} full */
  const hasIt = (full) =>
    (!namespace || full.startsWith(`${namespace}/`)) && full.split("/")[1]?.includes(part || name);
  return (
    pods.find((it) => isIt(it.pod)) ??
    Object.entries(workloads).find(([full]) => isIt(full))?.[1] ??
    pods.find((it) => hasIt(it.pod)) ??
    notSaved()
  );
}

/**
 * @param {string} name
 * @returns {Promise<NodeExplanation>}
 */
export async function readNode(name) {
  if (!saved) return get(`node?${new URLSearchParams({ name })}`);
  const { nodes } = saved;
  return (
    nodes.find((it) => it.node === name) ?? nodes.find((it) => it.node.includes(name)) ?? notSaved()
  );
}

/**
 * @param {string} kind Several are parted by commas, and none stands for all.
 * @returns {Promise<HistoryList>}
 */
export async function readHistory(kind) {
  if (!saved) return get(`history?${new URLSearchParams({ limit: "300", ...(kind && { kind }) })}`);
  const records = saved.history.records.filter((it) => !kind || kind.split(",").includes(it.kind));
  return { ...saved.history, records, matched: records.length };
}

/**
 * @param {string} by
 * @returns {Promise<TeamCosts>}
 */
export async function readCosts(by) {
  if (!saved) return get(`cost?${new URLSearchParams({ by })}`);
  return saved.costs.find((it) => it.by === by) ?? notSaved();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @returns {never} */
function notSaved() {
  throw new Unknown("this report has nothing of that name");
}

/** @param {string} path */
async function get(path) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`api/v1/${path}`, { signal }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  const message = body?.error ?? "windlass does not answer; this page keeps trying";
  throw response?.status === 404 ? new Unknown(message) : new Error(message);
}

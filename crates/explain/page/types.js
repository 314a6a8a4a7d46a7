// The documents of the JSON API, which src/view defines. Only the type checker reads this file.

/**
 * @typedef {object} Stamp
 * @property {"controller" | "simulation" | "snapshot" | "report"} source
 * @property {number} pass
 * @property {string} time
 * @property {number} age_seconds
 */

/** @typedef {{code: string, text: string, fix: string | null}} Reason */
/** @typedef {{allocatable: number, requested: number, pending: number}} Usage */
/** @typedef {{id: string | null, group: string, at: string, from: number, to: number}} Resize */
/** @typedef {Record<string, string>} Requests */
/**
 * @typedef {"needed" | "held" | "unneeded" | "leaving" | "starting" | "unready" | "unmanaged" | "gone"} NodeState
 */

/**
 * @typedef {object} Load
 * @property {number} nodes
 * @property {number} pending_pods
 * @property {Usage} cpu_millicores
 * @property {Usage} memory_bytes
 * @property {Usage} gpus
 */

/**
 * @typedef {object} Group
 * @property {string} name
 * @property {number} min
 * @property {number} desired
 * @property {number} max
 * @property {number} coming
 * @property {number} outdated
 * @property {boolean} healthy
 * @property {string[]} instance_types
 * @property {Load} load
 * @property {Resize | null} scale_up
 * @property {{until: string, reason: Reason} | null} backoff
 * @property {Reason[]} problems
 */

/**
 * @typedef {object} PendingWorkload
 * @property {string} namespace
 * @property {string | null} workload
 * @property {number} pods
 * @property {string[]} examples
 * @property {string} since
 * @property {boolean} served
 * @property {Reason} reason
 */

/**
 * @typedef {object} Candidate
 * @property {string} node
 * @property {NodeState} state
 * @property {string | null} earliest_removal
 * @property {Reason} reason
 */

/**
 * @typedef {object} Hold
 * @property {string} code
 * @property {string} title
 * @property {boolean} blocking
 * @property {number} nodes
 * @property {{node: string, reason: Reason}[]} examples
 * @property {string[]} other_nodes
 */

/** @typedef {{per_hour: number, estimated: boolean, currency: string}} Cost */
/** @typedef {Cost & {source: string}} Price */
/** @typedef {{group: string, nodes: number, price: Price, total: Cost}} GroupCost */
/** @typedef {{code: string, title: string, nodes: number, total: Cost}} BlockedCost */

/**
 * @typedef {object} Swap
 * @property {{node: string, group: string}[]} old
 * @property {{group: string, nodes: number}[]} new
 * @property {string[]} spare
 * @property {number} pods
 * @property {Cost} before
 * @property {Cost} after
 * @property {Cost} saving
 * @property {boolean} preferred
 * @property {boolean} under_way
 * @property {Reason} stage
 */

/**
 * @typedef {object} Costs
 * @property {Cost} total
 * @property {GroupCost[]} groups
 * @property {string[]} uncounted_groups
 * @property {Cost} blocked
 * @property {number} blocked_nodes
 * @property {BlockedCost[]} blocked_by
 * @property {Cost} saving
 * @property {Swap[]} swaps
 * @property {number} unlisted_swaps
 * @property {boolean} search_unfinished
 */

/** @typedef {{name: string, wanted: number, free: number, coming: number, reason: Reason}} Room */

/**
 * @typedef {Stamp & {
 *   alerts: Reason[],
 *   load: Load,
 *   groups: Group[],
 *   pending: PendingWorkload[],
 *   buffers: (Room & {namespace: string})[],
 *   learned_headroom?: {classes: Room[]},
 *   devices: {name: string, nodes: number, allocatable: number, requested: number}[],
 *   requests?: {namespace: string, name: string, reason: Reason}[],
 *   quotas?: {name: string, text: string}[],
 *   lifecycle: LifecycleNodes[],
 *   scale_down: {wait: Reason | null, candidates: Candidate[], holds: Hold[]},
 *   cost: Costs,
 * }} Status
 */

/**
 * @typedef {object} NodeLifecycle
 * @property {string} node
 * @property {string} reason
 * @property {Reason} cause
 * @property {string | null} deadline
 * @property {Reason} progress
 */

/** @typedef {{nodes: number, examples: NodeLifecycle[], other_nodes: string[]}} LifecycleNodes */

/**
 * @typedef {object} Tile
 * @property {string} node
 * @property {string | null} group
 * @property {NodeState} state
 * @property {string | null} lifecycle
 * @property {number | null} cpu_percent
 * @property {number | null} memory_percent
 * @property {number | null} gpu_percent
 */

/** @typedef {Load & {time: string}} Sample */
/** @typedef {{time: string, kind: string, warning: boolean, id?: string, text: string, node: string | null}} Entry */
/** @typedef {{samples: Sample[], decisions: Entry[]}} Timeline */

/**
 * @typedef {object} HistoryRecord
 * @property {string} time
 * @property {string} kind
 * @property {string} text
 * @property {string} [id]
 * @property {string} [pod]
 * @property {string} [node]
 * @property {number} [waited_seconds]
 * @property {Cost} [saving]
 */

/** @typedef {{reaches_back_to: string | null, thinned_until: string | null, matched: number, records: HistoryRecord[]}} HistoryList */
/** @typedef {{name: string, count: number, names: string[]}} Matches */
/** @typedef {{namespace: string, workload: string, nodes: number, cost: Cost, reason: Reason}} Holder */

/**
 * @typedef {object} TeamCosts
 * @property {string} by
 * @property {Cost} total
 * @property {{name: string | null, pods: number, cost: Cost}[]} parts
 * @property {Cost} idle
 * @property {Holder[]} holders
 * @property {{since: string | null, amount: number, by_scale_down: number, by_swaps: number, currency: string, estimated: boolean, removed_nodes: number, swaps: number}} saved
 * @property {string[]} labels
 */

/**
 * @typedef {Stamp & {
 *   pod: string,
 *   workload: string | null,
 *   requests: Requests,
 *   node: string | null,
 *   pending_since: string | null,
 *   served: boolean,
 *   reason: Reason,
 *   scale_up: Resize | null,
 *   groups: {group: string, reason: Reason}[],
 *   gone: boolean,
 *   history: HistoryRecord[],
 *   matches: Matches | null,
 * }} PodExplanation
 */

/**
 * @typedef {Stamp & {
 *   node: string,
 *   group: string | null,
 *   instance_type: string | null,
 *   zone: string | null,
 *   price: Price | null,
 *   swap: Swap | null,
 *   state: NodeState,
 *   reason: Reason,
 *   lifecycle: NodeLifecycle | null,
 *   no_swap: Reason | null,
 *   other_holds: Reason[],
 *   held_by: string | null,
 *   since: string | null,
 *   earliest_removal: string | null,
 *   cluster_wait: Reason | null,
 *   resources: {name: string, requested: string, allocatable: string, percent: number}[],
 *   pods: {pod: string, requests: Requests}[] | null,
 *   decisions: Entry[],
 *   history: HistoryRecord[],
 *   matches: Matches | null,
 * }} NodeExplanation
 */

/**
 * @typedef {object} Saved What `simulate --report` puts into the page.
 * @property {string} title
 * @property {Status} status
 * @property {{nodes: Tile[]}} map
 * @property {Timeline} timeline
 * @property {HistoryList} history
 * @property {TeamCosts[]} costs
 * @property {PodExplanation[]} pods
 * @property {Record<string, PodExplanation>} workloads
 * @property {NodeExplanation[]} nodes
 */

export {};

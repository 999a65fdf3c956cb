// Follows the links between slices: from a kernel up to its source line, and from an operator down to its kernels.

import { NONE } from "./payload.js";

const MAX_ARROWS = 24;
const WORK = ["kernel", "copy", "collective"];

/** @type {Record<string, string>} */
const ROLES = {
  code: "Source line", function: "Source",
  python: "Python function", module: "Module", label: "Annotation", operator: "Operator",
  call: "Runtime call", sync: "Wait for the GPU", tool: "Profiler", kernel: "Kernel", copy: "Copy",
  collective: "Collective", step: "Step", pass: "Pass",
  "path-host": "Critical path", "path-device": "Critical path",
};

/** @typedef {import("./payload.js").Slices} Slices */

/** @param {Slices} slices @param {number} id */
export const lookOf = (slices, id) => slices.looks[slices.columns.look[id]];

/** @param {Slices} slices @param {number} id */
export const roleOf = (slices, id) => ROLES[lookOf(slices, id)] ?? "Cause";

/** @param {Slices} slices @param {number} id */
const isWork = (slices, id) => WORK.includes(lookOf(slices, id));

/** What led to a slice, outermost first. @param {Slices} slices @param {number} id @returns {{id: number, role: string}[]} */
export function chainOf(slices, id) {
  const { parent, source, module, label, forward } = slices.columns;
  const host = isWork(slices, id) ? parent[id] : id;
  const callers = [];
  for (let at = host; at !== NONE; at = parent[at]) callers.unshift(at);
  const links = host === NONE ? [] : [source[host], module[host], forward[host], label[host]];
  const near = callers.filter((each) => each === id || lookOf(slices, each) !== "label");
  const trimmed = near.length > 5 ? [near[0], ...near.slice(-4)] : near;
  const ids = [...new Set([...links, ...trimmed, id])].filter((each) => each !== NONE);
  return ids.map((each) => {
    if (each === forward[host]) return { id: each, role: "Forward operator" };
    const launches = each === host && host !== id && lookOf(slices, each) === "call";
    return { id: each, role: launches ? "Launch call" : roleOf(slices, each) };
  });
}

/** Pairs of a launch and its work, for a kernel or for what launched some. @param {Slices} slices @param {number} id */
export function arrowsOf(slices, id) {
  const { parent, start, length, device } = slices.columns;
  if (isWork(slices, id)) return parent[id] === NONE ? [] : [[parent[id], id]];
  /** @type {number[][]} */
  const pairs = [];
  for (let work = 0; device[id] > 0 && work < parent.length && pairs.length <= MAX_ARROWS; work++) {
    let at = parent[work];
    if (at === NONE || start[at] < start[id] || start[at] > start[id] + length[id] || !isWork(slices, work)) continue;
    while (at !== NONE && at !== id) at = parent[at];
    if (at === id) pairs.push([parent[work], work]);
  }
  return pairs.length > MAX_ARROWS ? [] : pairs;
}

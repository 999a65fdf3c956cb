// The panel beside the timeline: what the selected slice is, and the chain that led to it.

import { chainOf, lookOf, roleOf } from "./chain.js";
import { make, one, swatch } from "./dom.js";
import { duration, moment } from "./format.js";
import { NONE } from "./payload.js";

const MAX_LINK_LENGTH = 90;

/** @typedef {import("./timeline.js").Timeline} Timeline */

/** @param {Timeline} timeline */
export function inspect(timeline) {
  const panel = one(timeline.root, ".selection", HTMLElement);
  const guide = one(timeline.root, ".guide", HTMLElement);
  timeline.addEventListener("select", () => {
    const hadFocus = panel.contains(document.activeElement);
    guide.hidden = timeline.selected !== NONE;
    panel.replaceChildren(...(guide.hidden ? describe(timeline, timeline.selected) : []));
    if (hadFocus) timeline.canvas.focus({ preventScroll: true });
  });
}

/** @param {Timeline} timeline @param {number} id */
function describe(timeline, id) {
  const { slices } = timeline.data;
  const { columns, names, meanings } = slices;
  const [name, meaning] = [names[columns.name[id]], meanings[columns.name[id]]];
  const chain = chainOf(slices, id);
  const withShapes = chain.findLast((link) => link.role === "Operator" && columns.facts[link.id] !== NONE);
  const time = (/** @type {"own" | "device" | "queued"} */ column, least = 0) =>
    columns[column][id] >= least ? duration(columns[column][id]) : "";
  const facts = {
    Duration: duration(columns.length[id]),
    "Self time": time("own"),
    "GPU time": time("device", 1),
    "Queued for": time("queued"),
    "Starts at": moment(columns.start[id], 1000),
    "Critical path": ["", "partly on it", "on it"][columns.critical[id]],
    ...(withShapes && slices.facts[columns.facts[withShapes.id]]),
    ...slices.facts[columns.facts[id]],
  };
  const link = (/** @type {{id: number, role: string}} */ each) => {
    const text = timeline.shortName(each.id);
    const shown = text.length > MAX_LINK_LENGTH ? `${text.slice(0, MAX_LINK_LENGTH)}…` : text;
    const button = make("button", { title: text, onclick: () => timeline.reveal(each.id), disabled: each.id === id }, shown);
    return make("li", {}, swatch(lookOf(slices, each.id)), make("span", {}, each.role), button);
  };
  const hasParts = meaning && Object.keys(meaning.parts).length > 0;
  return [
    make("p", { className: "role" }, swatch(lookOf(slices, id)), roleOf(slices, id)),
    make("h3", {}, timeline.shortName(id)),
    meaning?.summary && make("p", {}, meaning.summary),
    chain.length > 1 && make("ol", { className: "chain", ariaLabel: "What led to it" }, ...chain.map(link)),
    list(facts),
    hasParts && make("h4", {}, "What its name says"),
    hasParts && list(meaning.parts),
    name !== timeline.shortName(id) && make("details", {}, make("summary", {}, "Full name"), make("code", {}, name)),
  ].filter((part) => part instanceof Node);
}

/** @param {import("./payload.js").Facts} facts */
function list(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return make("dl", {}, ...known.flatMap(([title, value]) => [make("dt", {}, title), make("dd", {}, value)]));
}

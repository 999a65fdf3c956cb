// Mouse, trackpad, touch and keyboard on the timeline.

import { roleOf } from "./chain.js";
import { make, one } from "./dom.js";
import { duration, size } from "./format.js";
import { NONE } from "./payload.js";

const DRAG_PIXELS = 4;
const KEY_ZOOM = 1.35;
const KEY_PAN = 0.1;
const SCROLL_PAUSE_MS = 350;

/** @typedef {import("./timeline.js").Timeline} Timeline */

/** @param {Timeline} timeline */
export function listen(timeline) {
  /** @type {{x: number | undefined}} */
  const pointer = { x: undefined };
  wheel(timeline);
  drag(timeline);
  hover(timeline, pointer);
  keys(timeline, pointer);
}

/** @param {Timeline} timeline */
function wheel(timeline) {
  let scrolledAt = -Infinity;
  // A page that is being scrolled keeps scrolling when the timeline passes under the pointer.
  addEventListener("wheel", (event) => event.defaultPrevented || (scrolledAt = event.timeStamp), { passive: true });
  const onWheel = (/** @type {WheelEvent} */ event) => {
    const unit = event.deltaMode ? 30 : 1;
    const pinches = event.ctrlKey || event.metaKey;
    if (!pinches && (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))) {
      timeline.pan((event.deltaX || event.deltaY) * unit);
    } else if (pinches || event.timeStamp - scrolledAt > SCROLL_PAUSE_MS) {
      if (!pinches && event.deltaY > 0 && timeline.isWhole && document.activeElement !== timeline.canvas) return;
      const amount = Math.max(-150, Math.min(event.deltaY * unit * (pinches ? 4 : 1), 150));
      timeline.zoom(Math.exp(-amount / 300), event.offsetX);
    } else return;
    event.preventDefault();
  };
  timeline.canvas.addEventListener("wheel", onWheel, { passive: false });
}

/** @param {Timeline} timeline */
function drag(timeline) {
  const { canvas, scroller } = timeline;
  /** @type {Map<number, PointerEvent>} */
  const held = new Map();
  let moved = 0;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, event);
    moved = held.size > 1 ? Infinity : 0;
  };
  canvas.addEventListener("pointermove", (event) => {
    const last = held.get(event.pointerId);
    if (!last) return;
    const other = [...held.values()].find((each) => each !== last);
    held.set(event.pointerId, event);
    const [dx, dy] = [last.clientX - event.clientX, last.clientY - event.clientY];
    moved += Math.abs(dx) + Math.abs(dy);
    if (other) {
      const apart = (/** @type {PointerEvent} */ each) => Math.max(Math.abs(each.clientX - other.clientX), 20);
      timeline.zoom(apart(event) / apart(last), other.clientX - canvas.getBoundingClientRect().left);
    } else if (moved > DRAG_PIXELS) {
      timeline.pan(dx);
      scroller.scrollTop += dy;
    }
  });
  canvas.onpointerup = (event) => {
    if (held.delete(event.pointerId) && moved <= DRAG_PIXELS) timeline.select(timeline.sliceAt(event.offsetX, event.offsetY));
  };
  canvas.onpointercancel = (event) => held.delete(event.pointerId);
  canvas.ondblclick = (event) => (timeline.selected === NONE ? timeline.zoom(3, event.offsetX) : timeline.focus(timeline.selected, 0.1));
}

/** @param {Timeline} timeline @param {{x: number | undefined}} pointer */
function hover(timeline, pointer) {
  const { canvas, data } = timeline;
  const tip = one(timeline.root, ".tip", HTMLElement);
  canvas.addEventListener("pointermove", (event) => {
    const { offsetX: x, offsetY: y } = event;
    pointer.x = x;
    const id = event.buttons ? NONE : timeline.sliceAt(x, y);
    const onMemory = timeline.layout.at(y, timeline.scroller.scrollTop).band?.kind === "memory";
    const bytes = onMemory && timeline.peaks ? timeline.peaks.between(timeline.timeAt(x), timeline.timeAt(x + 1)) : NONE;
    tip.hidden = id === NONE && bytes === NONE;
    canvas.style.cursor = id === NONE ? "" : "pointer";
    if (tip.hidden) return;
    const [title, detail] =
      id === NONE
        ? [size(bytes), "held by tensors"]
        : [timeline.shortName(id).slice(0, 160), `${roleOf(data.slices, id)}, ${duration(data.slices.columns.length[id])}`];
    tip.replaceChildren(make("b", {}, title), detail);
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 18}px`;
  });
  canvas.onpointerleave = () => {
    pointer.x = undefined;
    tip.hidden = true;
  };
  timeline.addEventListener("view", () => (tip.hidden = true));
}

/** @param {Timeline} timeline @param {{x: number | undefined}} pointer */
function keys(timeline, pointer) {
  const { start } = timeline.data.slices.columns;
  const centre = () => {
    const x = ((start[timeline.selected] - timeline.from) / (timeline.to - timeline.from)) * timeline.width;
    return pointer.x ?? (x >= 0 && x <= timeline.width ? x : undefined);
  };
  /** @type {Record<string, () => unknown>} */
  const anywhere = {
    w: () => timeline.zoom(KEY_ZOOM, centre()),
    s: () => timeline.zoom(1 / KEY_ZOOM, centre()),
    a: () => timeline.pan(-KEY_PAN * timeline.width),
    d: () => timeline.pan(KEY_PAN * timeline.width),
    f: () => timeline.selected === NONE || timeline.focus(timeline.selected),
    0: () => timeline.fit(),
    escape: () => {
      timeline.select(NONE);
      timeline.highlight({ evidence: null });
    },
  };
  /** @type {Record<string, () => unknown>} */
  const withFocus = {
    arrowleft: () => walk(timeline, -1, 0),
    arrowright: () => walk(timeline, 1, 0),
    arrowup: () => walk(timeline, 0, -1),
    arrowdown: () => walk(timeline, 0, 1),
  };
  addEventListener("keydown", (event) => {
    const { top, bottom } = timeline.scroller.getBoundingClientRect();
    const isTyping = event.target instanceof HTMLInputElement;
    if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const search = timeline.root.querySelector("input");
    if (event.key === "/" && search) {
      event.preventDefault();
      if (bottom < 80 || top > innerHeight - 80) timeline.root.scrollIntoView();
      search.focus();
      return;
    }
    // With two timelines in sight, keys go to the one that has the focus or the pointer.
    const chosen = event.target instanceof HTMLCanvasElement ? event.target : document.querySelector("canvas:hover");
    if (chosen ? chosen !== timeline.canvas : bottom < 80 || top > innerHeight - 80) return;
    const key = event.key.toLowerCase();
    const action = anywhere[key] ?? (event.target === timeline.canvas ? withFocus[key] : undefined);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** Moves the selection along its row, or to another row. @param {Timeline} timeline @param {number} along @param {number} down */
function walk(timeline, along, down) {
  const { selected, layout } = timeline;
  const { lane, level, start, length } = timeline.data.slices.columns;
  const rows = layout.lanes.flatMap((band) => band.rows.slice(0, band.shown)).filter((row) => row.ids.length);
  /** @type {number | undefined} */
  let next;
  if (selected === NONE) next = rows[0]?.near(timeline.timeAt(timeline.width / 2), Infinity);
  else {
    const row = layout.lanes[lane[selected]].rows[level[selected]];
    const time = Math.min(Math.max(start[selected] + length[selected] / 2, timeline.from), timeline.to);
    const others = down > 0 ? rows.slice(rows.indexOf(row) + 1) : rows.slice(0, rows.indexOf(row)).reverse();
    const slack = (timeline.to - timeline.from) / 2;
    next = along ? row.ids[row.ids.indexOf(selected) + along] : others.map((each) => each.near(time, slack)).find((id) => id !== undefined);
  }
  if (next !== undefined) timeline.reveal(next);
}

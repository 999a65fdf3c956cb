// The timeline's state: the time in view, what is selected, and what stands out.

import { arrowsOf, chainOf } from "./chain.js";
import { Peaks } from "./curve.js";
import { one } from "./dom.js";
import { Layout } from "./layout.js";
import { Painter } from "./paint.js";
import { NONE } from "./payload.js";

const MIN_SPAN_NS = 200;
const MARGIN = 0.15;

/** Fires "view" when the time in view changes, "select" when the selection does, and "marks" for the rest. */
export class Timeline extends EventTarget {
  width = 1;
  height = 1;
  selected = NONE;
  /** @type {number[]} */ related = [];
  /** @type {number[][]} */ arrows = [];
  /** @type {Uint8Array | null} */ marks = null;
  /** @type {import("./payload.js").Evidence | null} */ evidence = null;
  /** @type {number[] | null} */ matches = null;
  showsPath = false;
  marksAreFew = false; // matches and evidence get a colour; the critical path keeps its own
  #waiting = false;

  /** @param {HTMLElement} root @param {import("./payload.js").TimelineData} data */
  constructor(root, data) {
    super();
    this.root = root;
    this.data = data;
    this.from = data.excerpt.start;
    this.to = data.excerpt.end;
    this.peaks = data.memory && new Peaks(data.memory);
    this.scroller = one(root, ".lanes", HTMLElement);
    this.canvas = one(root, "canvas", HTMLCanvasElement);
    const titles = one(root, ".titles", HTMLElement);
    this.layout = new Layout(data, titles, () => this.redraw());
    this.painter = new Painter(this);
    new ResizeObserver(() => this.#resize(titles)).observe(this.scroller);
    this.#resize(titles);
    this.scroller.addEventListener("scroll", () => this.redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.painter.colors.clear();
      this.redraw();
    });
  }

  /** @param {HTMLElement} titles */
  #resize(titles) {
    const { canvas, scroller } = this;
    this.width = Math.max(scroller.clientWidth - titles.offsetWidth, 1);
    this.height = Math.max(scroller.clientHeight, 1);
    Object.assign(canvas, { width: this.width * devicePixelRatio, height: this.height * devicePixelRatio });
    // The margin leaves the height of the box to the titles, so that it shrinks when a lane is folded.
    Object.assign(canvas.style, { width: `${this.width}px`, height: `${this.height}px`, marginBottom: `-${this.height}px` });
    this.painter.paint();
  }

  redraw() {
    if (this.#waiting) return;
    this.#waiting = true;
    requestAnimationFrame(() => {
      this.#waiting = false;
      this.painter.paint();
    });
  }

  /** @param {string} type */
  #changed(type) {
    this.dispatchEvent(new Event(type));
    this.redraw();
  }

  /** @param {number} id */
  shortName(id) {
    const { names, meanings, columns } = this.data.slices;
    return meanings[columns.name[id]]?.short_name ?? names[columns.name[id]];
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x / this.width) * (this.to - this.from);
  }

  get isWhole() {
    return this.to - this.from >= this.data.excerpt.end - this.data.excerpt.start - 1;
  }

  /** @param {number} from @param {number} to */
  view(from, to) {
    const { start, end } = this.data.excerpt;
    const span = Math.min(Math.max(to - from, MIN_SPAN_NS), end - start);
    this.from = Math.min(Math.max((from + to - span) / 2, start), end - span);
    this.to = this.from + span;
    this.#changed("view");
  }

  /** @param {number} from @param {number} to */
  frame(from, to, margin = MARGIN) {
    this.view(from - margin * (to - from), to + margin * (to - from));
  }

  fit() {
    this.view(this.data.excerpt.start, this.data.excerpt.end);
  }

  /** @param {number} factor above 1 to come closer */
  zoom(factor, x = this.width / 2) {
    const at = this.timeAt(x);
    const kept = Math.min(factor, (this.to - this.from) / MIN_SPAN_NS);
    this.view(at - (at - this.from) / kept, at + (this.to - at) / kept);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.view(this.timeAt(pixels), this.timeAt(this.width + pixels));
  }

  /** @param {number} x @param {number} y */
  sliceAt(x, y) {
    const { row } = this.layout.at(y, this.scroller.scrollTop);
    return row?.near(this.timeAt(x), this.timeAt(3) - this.from) ?? NONE;
  }

  /** @param {number} id */
  select(id) {
    const { slices } = this.data;
    this.selected = id;
    this.related = id === NONE ? [] : chainOf(slices, id).map((link) => link.id);
    this.arrows = id === NONE ? [] : arrowsOf(slices, id);
    this.#changed("select");
  }

  /** Selects a slice, and opens and scrolls its lane until it shows. @param {number} id */
  reveal(id) {
    const { layout, scroller } = this;
    const { lane, level, start, length } = this.data.slices.columns;
    const band = layout.lanes[lane[id]];
    if (level[id] >= band.shown) layout.change(band, { open: true, hidden: false });
    const top = band.top + level[id] * band.rowHeight;
    const [least, most] = [top + 2 * band.rowHeight - scroller.clientHeight, top - layout.pinnedHeight - band.rowHeight];
    if (!band.pinned) scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), most);
    const half = (this.to - this.from) / 2;
    if (start[id] > this.to || start[id] + length[id] < this.from) this.view(start[id] - half, start[id] + half);
    this.select(id);
  }

  /** @param {number} id */
  focus(id, margin = 1) {
    const { start, length } = this.data.slices.columns;
    this.frame(start[id], start[id] + length[id], margin);
    this.reveal(id);
  }

  /** @param {Partial<Pick<Timeline, "matches" | "evidence" | "showsPath">>} changes */
  highlight(changes) {
    Object.assign(this, changes);
    const { critical } = this.data.slices.columns;
    const ids = this.matches ?? (this.evidence?.slices.length ? this.evidence.slices : null);
    const marks = ids || this.showsPath ? Uint8Array.from(critical, (flag) => Number(!ids && flag > 0)) : null;
    if (marks) for (const id of ids ?? []) marks[id] = 1;
    this.marks = marks;
    this.marksAreFew = Boolean(ids);
    const path = this.layout.lanes.find((band) => band.kind === "path");
    if (path) this.layout.change(path, { hidden: !this.showsPath });
    this.#changed("marks");
  }
}

// Draws the timeline. Slices narrower than a bucket of pixels are skipped by bisection and drawn as one.

import { duration, moment, size } from "./format.js";
import { AXIS_HEIGHT } from "./layout.js";
import { NONE } from "./payload.js";
import { above } from "./rows.js";

const BUCKET = 3;
const MIN_LABEL_WIDTH = 26;
const CHARACTER_WIDTH = 6.63;
const TICK_SPACING = 130;
const FADED = 0.3;
const SHADES = 4;

/** @typedef {import("./layout.js").Band} Band @typedef {import("./rows.js").Row} Row */

export class Painter {
  /** @type {Map<string, string>} */
  colors = new Map();
  scale = 1;

  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.slices = timeline.data.slices;
    this.pen = /** @type {CanvasRenderingContext2D} */ (timeline.canvas.getContext("2d", { alpha: false }));
  }

  /** @param {string} token */
  color(token) {
    const color = this.colors.get(token) ?? getComputedStyle(this.timeline.canvas).getPropertyValue(`--${token}`);
    this.colors.set(token, color);
    return color;
  }

  /** @param {number} time */
  x(time) {
    return (time - this.timeline.from) * this.scale;
  }

  /** @param {string} token @param {number} x @param {number} y @param {number} width @param {number} height */
  fill(token, x, y, width, height, alpha = 1) {
    this.pen.globalAlpha = alpha;
    this.pen.fillStyle = this.color(token);
    this.pen.fillRect(x, y, width, height);
  }

  /** @param {string} text @param {string} color @param {number} x @param {number} y */
  write(text, color, x, y) {
    this.pen.globalAlpha = 1;
    this.pen.fillStyle = color;
    this.pen.fillText(text, x, y);
  }

  paint() {
    const { pen, timeline } = this;
    const { width, height, layout } = timeline;
    this.scale = width / (timeline.to - timeline.from);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = `11px ${this.color("mono")}`;
    pen.textBaseline = "middle";
    const scrolled = timeline.scroller.scrollTop;
    this.fill("card", 0, 0, width, height);
    for (const tick of this.ticks().times) this.fill("line", Math.round(this.x(tick)), 0, 1, height, 0.5);
    for (const band of layout.bands) if (!band.pinned) this.band(band, layout.top(band, scrolled));
    this.selection(scrolled, false);
    this.fill("card", 0, 0, width, layout.pinnedHeight);
    for (const band of layout.bands) if (band.pinned) this.band(band, band.top);
    this.selection(scrolled, true);
    this.fill("muted", 0, layout.pinnedHeight - 1, width, 1, 0.6);
    this.bands();
    this.outline();
    this.axis();
  }

  ticks() {
    const { from, to } = this.timeline;
    const least = TICK_SPACING / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const stride = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    const first = Math.ceil(from / stride);
    return { stride, times: Array.from({ length: Math.floor(to / stride) - first + 1 }, (_, i) => (first + i) * stride) };
  }

  axis() {
    const { from, to, width, data } = this.timeline;
    const { stride, times } = this.ticks();
    for (const tick of times) {
      this.fill("muted", Math.round(this.x(tick)), 8, 1, AXIS_HEIGHT - 8, 0.5);
      this.write(moment(tick, stride), this.color("muted"), this.x(tick) + 5, 16);
    }
    const whole = width / (data.excerpt.end - data.excerpt.start);
    this.fill("well", 0, 0, width, 4);
    this.fill("accent", Math.min((from - data.excerpt.start) * whole, width - 4), 0, Math.max((to - from) * whole, 4), 4, 0.7);
  }

  /** @param {Band} band @param {number} top */
  band(band, top) {
    const { width, height } = this.timeline;
    if (band.hidden || top > height || top + band.height < 0) return;
    this.fill("line", 0, top + band.height + 3, width, 1);
    if (band.kind === "memory") return this.memory(top, band.height);
    if (!band.shown && band.rows.length) return this.row(band.rows[0], top + 7, 4, band.kind);
    const first = Math.max(0, Math.floor(-top / band.rowHeight));
    const stop = Math.min(band.shown, Math.ceil((height - top) / band.rowHeight));
    for (let level = first; level < stop; level++) {
      this.row(band.rows[level], top + level * band.rowHeight, band.rowHeight - 1, band.kind);
    }
  }

  /** @param {Row} row @param {number} y @param {number} height @param {string} kind */
  row(row, y, height, kind) {
    const { from, to, marks, width, related, marksAreFew } = this.timeline;
    const isLedger = kind === "ledger" || kind === "rank";
    const { columns, looks } = this.slices;
    const marked = marks && kind === "slices" ? row.marked(marks) : null;
    const span = BUCKET / this.scale;
    for (let i = above(row.reach, from - 1); i < row.ids.length && row.start[i] < to; ) {
      const id = row.ids[i];
      const left = this.x(row.start[i]);
      if (columns.length[id] >= span) {
        const right = Math.min(left + columns.length[id] * this.scale, width + 2);
        this.slice(id, Math.max(left, -1), right, y, height, marked && !marks?.[id] && !related.includes(id) ? FADED : 1, isLedger);
        i++;
        continue;
      }
      // Buckets are fixed in time, so that they do not shimmer as the view moves.
      let stop = above(row.start, (Math.floor(row.start[i] / span) + 1) * span, i + 1);
      if (columns.length[row.ids[stop - 1]] >= span && stop - 1 > i) stop--;
      const x = Math.floor(left);
      const extent = Math.min(Math.max(Math.round(this.x(row.reach[stop - 1])) - x, 1), 2 * BUCKET);
      const hasMark = marked && marked[stop] > marked[i];
      if (isLedger) this.shares(row, i, stop, x, y, extent, height);
      else if (hasMark && marksAreFew) this.fill("accent", x, y, Math.max(extent, 2), height);
      else {
        const density = Math.min(((row.covered[stop] - row.covered[i]) * this.scale) / extent, 1);
        const alpha = hasMark ? 1 : marked ? FADED : 0.4 + (0.6 * Math.round(density * SHADES)) / SHADES;
        this.fill(looks[columns.look[id]], x, y, extent, height, alpha);
      }
      i = stop;
    }
  }

  /**
   * Causes too brief to see, stacked by their share of the bucket.
   * @param {Row} row @param {number} first @param {number} stop
   * @param {number} x @param {number} y @param {number} width @param {number} height
   */
  shares(row, first, stop, x, y, width, height) {
    const total = row.covered[stop] - row.covered[first];
    let floor = y + height;
    for (const [look, sums] of row.byLook) {
      const part = (height * (sums[stop] - sums[first])) / total;
      if (part > 0) this.fill(this.slices.looks[look], x, (floor -= part), width + 1, part);
    }
  }

  /**
   * @param {number} id @param {number} left @param {number} right @param {number} y @param {number} height
   * @param {number} alpha @param {boolean} isLedger
   */
  slice(id, left, right, y, height, alpha, isLedger) {
    const { columns, looks } = this.slices;
    const look = looks[columns.look[id]];
    const x = Math.floor(left);
    const width = Math.floor(right) - x;
    const standsOut = this.timeline.marksAreFew && this.timeline.marks?.[id] && !isLedger;
    this.fill(standsOut ? "accent" : look, x, y, isLedger ? width + 1 : width - 1, height, alpha);
    if (width < MIN_LABEL_WIDTH || height < 10) return;
    const room = Math.floor((width - 7) / CHARACTER_WIDTH);
    const name = this.timeline.shortName(id);
    const text = [`${name}  ${duration(columns.length[id])}`, name, name.replace(/^(aten::|idle: |autograd::engine::evaluate_function: )/, "")];
    const label = text.find((each) => each.length <= room) ?? (isLedger ? "" : `${text[2].slice(0, room - 1)}…`);
    const ink = alpha < 1 ? this.color("muted") : this.color(standsOut ? "card" : `on-${look}`) || "#111";
    this.write(label, ink, x + 4, y + height / 2 + 1);
  }

  /** @param {number} top @param {number} height */
  memory(top, height) {
    const { peaks, from, width } = this.timeline;
    if (!peaks) return;
    for (let x = 0; x < width; x += 2) {
      const bytes = peaks.between(from + x / this.scale, from + (x + 2) / this.scale);
      const filled = Math.max((height * bytes) / (peaks.curve.peak || 1), 1);
      if (bytes >= 0) this.fill("memory", x, top + height - filled, 2, filled);
    }
    this.write(`peak ${size(peaks.curve.peak)}`, this.color("text"), 4, top + 7);
  }

  /** Where a slice lies. One on a folded level gets the lowest that shows. @param {number} id @param {number} scrolled */
  box(id, scrolled) {
    const { columns } = this.slices;
    const { layout, width } = this.timeline;
    const band = layout.lanes[columns.lane[id]];
    const left = Math.max(this.x(columns.start[id]), -1e5);
    const right = Math.min(Math.max(this.x(columns.start[id] + columns.length[id]), left + 2), width + 1e5);
    const level = Math.min(columns.level[id], Math.max(band.shown - 1, 0));
    const top = layout.top(band, scrolled) + level * band.rowHeight;
    return { band, left, right, top, bottom: top + band.rowHeight - 1, shown: columns.level[id] < band.shown };
  }

  /** @param {number} scrolled @param {boolean} pinned */
  selection(scrolled, pinned) {
    const { pen } = this;
    const { selected, related, arrows } = this.timeline;
    if (selected === NONE) return;
    pen.globalAlpha = 1;
    pen.strokeStyle = pen.fillStyle = this.color("text");
    for (const id of [...related, selected]) {
      const { band, left, right, top, bottom, shown } = this.box(id, scrolled);
      pen.lineWidth = id === selected ? 2.5 : 1;
      if (shown && band.pinned === pinned) pen.strokeRect(left, top + 0.5, right - left - 1, bottom - top - 1);
    }
    if (!pinned) for (const [launch, work] of arrows) this.arrow(this.box(launch, scrolled), this.box(work, scrolled));
  }

  /** @param {ReturnType<Painter["box"]>} tail @param {ReturnType<Painter["box"]>} head */
  arrow(tail, head) {
    const { pen } = this;
    const down = head.top > tail.top ? 1 : -1;
    const [x0, y0] = [(tail.left + tail.right) / 2, down > 0 ? tail.bottom : tail.top];
    const [x1, y1] = [head.left + 1, down > 0 ? head.top : head.bottom];
    pen.lineWidth = 1.25;
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0, y1 - 8 * down, x1, Math.min(y0 * down, y1 * down - 30) * down, x1, y1 - 6 * down);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.lineTo(x1 - 4, y1 - 8 * down);
    pen.lineTo(x1 + 4, y1 - 8 * down);
    pen.fill();
  }

  /** Evidence that is a stretch of time, and not an event. */
  bands() {
    const { evidence, width, height, layout } = this.timeline;
    let painted = -1;
    for (const [start, end] of evidence?.bands ?? []) {
      const [left, right] = [Math.max(this.x(start), painted), Math.min(Math.max(this.x(end), this.x(start) + 1), width)];
      if (right <= left) continue;
      this.fill("accent", left, layout.pinnedHeight, right - left, height, 0.13);
      this.fill("accent", left, layout.pinnedHeight - 1, right - left, 3);
      painted = right;
    }
  }

  /** Hatches the time of which the page holds only the longest events. */
  outline() {
    const { pen } = this;
    const { data, width, height } = this.timeline;
    const [first, last] = [this.x(data.excerpt.full_start), this.x(data.excerpt.full_end)];
    for (const [left, right] of [[0, Math.min(first, width)], [Math.max(last, 0), width]]) {
      if (right - left < 1) continue;
      pen.save();
      pen.beginPath();
      pen.rect(left, this.timeline.layout.pinnedHeight, right - left, height);
      pen.clip();
      pen.beginPath();
      for (let x = left - height; x < right; x += 14) {
        pen.moveTo(x, height);
        pen.lineTo(x + height, 0);
      }
      Object.assign(pen, { globalAlpha: 0.25, lineWidth: 1, strokeStyle: this.color("muted") });
      pen.stroke();
      pen.restore();
    }
  }
}

// Where each lane and row lies, and the column of titles beside the canvas.

import { make } from "./dom.js";
import { rowsOf } from "./rows.js";

export const AXIS_HEIGHT = 26;
export const ROW_HEIGHT = 18;
const LEDGER_HEIGHT = 30;
const MEMORY_HEIGHT = 40;
const LANE_GAP = 8;

/**
 * @typedef {import("./rows.js").Row} Row
 * @typedef {import("./payload.js").Lane & {rows: Row[], open: boolean, hidden: boolean, pinned: boolean,
 *   shown: number, top: number, height: number, rowHeight: number, button: HTMLButtonElement}} Band
 */

export class Layout {
  height = 0;
  pinnedHeight = 0;

  /** @param {import("./payload.js").TimelineData} data @param {HTMLElement} titles @param {() => void} changed */
  constructor(data, titles, changed) {
    this.changed = changed;
    const rows = rowsOf(data.slices);
    this.lanes = data.slices.lanes.map((lane, number) => this.#band(lane, rows[number]));
    this.bands = [...this.lanes];
    if (data.memory) {
      const memory = { title: data.memory.title, hint: data.memory.hint, kind: "memory", folded_levels: 1 };
      this.bands.splice(this.bands.findLastIndex((band) => band.pinned) + 1, 0, this.#band(memory, []));
    }
    const buttons = (/** @type {boolean} */ pinned) => this.bands.filter((b) => b.pinned === pinned).map((b) => b.button);
    const head = make("div", { className: "pinned" }, ...buttons(true));
    head.style.paddingTop = `${AXIS_HEIGHT}px`;
    titles.replaceChildren(head, ...buttons(false));
    this.#arrange();
  }

  /** @param {import("./payload.js").Lane} lane @param {Row[]} rows @returns {Band} */
  #band(lane, rows) {
    const rowHeight = { ledger: LEDGER_HEIGHT, rank: 22, memory: MEMORY_HEIGHT }[lane.kind] ?? ROW_HEIGHT;
    const pinned = ["steps", "ledger", "path"].includes(lane.kind);
    const button = make("button", { className: `lane-${lane.kind}`, title: `${lane.title}. ${lane.hint}`, disabled: rows.length <= lane.folded_levels });
    const band = { ...lane, rows, open: false, hidden: lane.kind === "path", pinned, shown: 0, top: 0, height: 0, rowHeight, button };
    button.onclick = () => this.change(band, { open: !band.open });
    return band;
  }

  /** @param {Band} band @param {Partial<Band>} changes */
  change(band, changes) {
    Object.assign(band, changes);
    this.#arrange();
    this.changed();
  }

  #arrange() {
    this.height = this.pinnedHeight = AXIS_HEIGHT;
    for (const band of this.bands) {
      const { button, rows } = band;
      band.shown = band.hidden ? 0 : band.open ? rows.length : Math.min(rows.length, band.folded_levels);
      band.top = this.height + LANE_GAP / 2;
      band.height = band.hidden ? 0 : Math.max(band.shown, 1) * band.rowHeight;
      this.height += band.hidden ? 0 : band.height + LANE_GAP;
      if (band.pinned) this.pinnedHeight = this.height;
      button.hidden = band.hidden;
      button.style.height = `${band.height + LANE_GAP}px`;
      if (!button.disabled) button.ariaExpanded = String(band.open);
      const more = rows.length - band.shown;
      button.replaceChildren(make("span", {}, band.title), more > 0 ? make("small", {}, `+${more}`) : "");
    }
  }

  /** The top of a band on the canvas. @param {Band} band @param {number} scrolled */
  top(band, scrolled) {
    return band.top - (band.pinned ? 0 : scrolled);
  }

  /** @param {number} y on the canvas @param {number} scrolled */
  at(y, scrolled) {
    const pinned = y < this.pinnedHeight;
    const offset = pinned ? y : y + scrolled;
    const band = this.bands.find((each) => each.pinned === pinned && offset >= each.top && offset < each.top + each.height);
    const level = band ? Math.floor((offset - band.top) / band.rowHeight) : 0;
    return { band, row: band && level < band.shown ? band.rows[level] : undefined };
  }
}

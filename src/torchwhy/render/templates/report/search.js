// Finds slices by name, and steps through them in order of time.

import { all, one } from "./dom.js";
import { whole } from "./format.js";

export class Search {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.input = one(timeline.root, "input[type=search]", HTMLInputElement);
    this.status = one(timeline.root, "output", HTMLOutputElement);
    this.buttons = all(timeline.root, "[data-match]");
    this.input.oninput = () => this.find(this.input.value);
    this.input.onkeydown = (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
      if (event.key === "Escape" && !this.input.value) timeline.canvas.focus();
    };
    for (const button of this.buttons) button.onclick = () => this.step(Number(button.dataset.match));
    timeline.addEventListener("select", () => this.#count());
  }

  /** In quotes, the text must be the whole name. @param {string} text */
  find(text) {
    const { names, meanings, columns } = this.timeline.data.slices;
    const wanted = text.trim().toLowerCase();
    const exact = /^".+"$/.test(wanted) && wanted.slice(1, -1);
    const fits = (name = "") => (exact ? name.toLowerCase() === exact : name.toLowerCase().includes(wanted));
    const named = names.map((name, code) => fits(name) || fits(meanings[code]?.short_name));
    /** @type {number[]} */
    const matches = [];
    if (wanted) columns.name.forEach((name, id) => named[name] && matches.push(id));
    matches.sort((a, b) => columns.start[a] - columns.start[b]);
    this.input.value = text;
    this.timeline.highlight({ matches: wanted ? matches : null });
    this.#count();
  }

  /** @param {number} direction */
  step(direction) {
    const { matches, selected, from, data } = this.timeline;
    if (!matches?.length) return;
    const position = matches.indexOf(selected);
    const firstInView = Math.max(matches.findIndex((id) => data.slices.columns.start[id] >= from), 0);
    const next = position < 0 ? firstInView - Number(direction < 0) : position + direction;
    this.timeline.focus(matches[(next + matches.length) % matches.length]);
  }

  #count() {
    const { matches, selected } = this.timeline;
    const position = matches?.indexOf(selected) ?? -1;
    const found = `${whole(matches?.length ?? 0)} ${matches?.length === 1 ? "match" : "matches"}`;
    this.status.value = !matches ? "" : position < 0 ? found : `${whole(position + 1)} of ${found}`;
    for (const button of this.buttons) button.hidden = !matches?.length;
  }
}

// Brings the report to life. The first screen is plain HTML, and needs none of this.

import { all, one } from "./dom.js";
import { showFlames } from "./flame.js";
import { duration } from "./format.js";
import { remember } from "./fragment.js";
import { listen } from "./gestures.js";
import { inspect } from "./inspector.js";
import { NONE, unpack } from "./payload.js";
import { Search } from "./search.js";
import { showTables } from "./tables.js";
import { Timeline } from "./timeline.js";

/** @param {string} id */
const section = (id) => one(document, `#${id}`, HTMLElement);

/** @param {HTMLElement} root @param {import("./payload.js").TimelineData} data */
function showTimeline(root, data) {
  const timeline = new Timeline(root, data);
  listen(timeline);
  inspect(timeline);
  for (const button of all(root, "[data-zoom]")) {
    button.onclick = () => (button.dataset.zoom ? timeline.zoom(Number(button.dataset.zoom)) : timeline.fit());
  }
  const span = one(root, ".in-view", HTMLElement);
  timeline.addEventListener("view", () => (span.textContent = `${duration(timeline.to - timeline.from)} in view`));
  timeline.fit();
  return timeline;
}

/** @param {Timeline} timeline */
function goTo(timeline) {
  timeline.root.scrollIntoView();
  timeline.canvas.focus({ preventScroll: true });
}

/** @param {Timeline} timeline @param {Search} search @param {import("./payload.js").Evidence[]} evidence */
function connect(timeline, search, evidence) {
  const { root } = timeline;
  for (const button of all(document, "[data-finding]")) {
    button.onclick = () => {
      const shown = evidence[Number(button.dataset.finding)];
      search.find("");
      timeline.highlight({ evidence: shown });
      timeline.frame(shown.start, shown.end);
      if (shown.selected === NONE) timeline.select(NONE);
      else timeline.reveal(shown.selected);
      goTo(timeline);
    };
  }
  for (const button of all(document, "[data-from]")) {
    button.onclick = () => {
      timeline.frame(Number(button.dataset.from), Number(button.dataset.to), 0.02);
      goTo(timeline);
    };
  }
  const [paths, banners] = [all(root, ".path"), all(root, ".evidence")];
  for (const path of paths) path.onclick = () => timeline.highlight({ showsPath: !timeline.showsPath, evidence: null });
  for (const clear of all(root, ".evidence button")) clear.onclick = () => timeline.highlight({ evidence: null });
  timeline.addEventListener("marks", () => {
    for (const path of paths) path.ariaPressed = String(timeline.showsPath);
    banners.forEach((banner, position) => (banner.hidden = evidence[position] !== timeline.evidence));
  });
}

async function start() {
  // In a notebook's frame, following a link to a section would load the notebook.
  for (const link of all(document, "a[href^='#']")) {
    link.onclick = (event) => {
      event.preventDefault();
      const target = section(link.getAttribute("href")?.slice(1) ?? "");
      target.scrollIntoView();
      target.tabIndex = -1;
      target.focus({ preventScroll: true });
    };
  }
  const figures = await unpack(section("figures").textContent ?? "");
  const timeline = showTimeline(section("timeline"), figures.timeline);
  const search = new Search(timeline);
  connect(timeline, search, figures.evidence);
  showTables(section("tables"), figures.tables, (name) => {
    search.find(name.endsWith("*") ? name.slice(0, -1) : `"${name}"`);
    search.step(1);
    goTo(timeline);
  });
  showFlames(section("flames"), figures.flames);
  if (figures.ranks) showTimeline(section("aligned"), figures.ranks);
  remember(timeline, search, figures.evidence);
  document.body.dataset.ready = "";
}

start();

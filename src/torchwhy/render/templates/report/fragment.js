// Keeps the view in the URL's fragment, so that a link or a reload shows the same thing.

import { NONE } from "./payload.js";

const DELAY_MS = 120; // browsers limit how often the address may change

/**
 * @param {import("./timeline.js").Timeline} timeline @param {import("./search.js").Search} search
 * @param {import("./payload.js").Evidence[]} evidence
 */
export function remember(timeline, search, evidence) {
  let timer = 0;
  const write = () => {
    const state = {
      from: timeline.isWhole ? "" : Math.round(timeline.from),
      to: timeline.isWhole ? "" : Math.round(timeline.to),
      select: timeline.selected === NONE ? "" : timeline.selected,
      finding: timeline.evidence ? evidence.indexOf(timeline.evidence) + 1 : "",
      search: search.input.value,
      path: timeline.showsPath ? 1 : "",
    };
    const pairs = Object.entries(state).flatMap(([key, value]) => (value === "" ? [] : [[key, String(value)]]));
    // A notebook's frame has no address to change.
    if (location.protocol !== "about:") history.replaceState(null, "", `#${new URLSearchParams(pairs)}`);
  };
  const read = () => {
    if (!location.hash.includes("=")) return;
    const state = new URLSearchParams(location.hash.slice(1));
    const [from, to, id, finding] = ["from", "to", "select", "finding"].map((key) => parseInt(state.get(key) ?? ""));
    search.find(state.get("search") ?? "");
    timeline.highlight({ evidence: evidence[finding - 1] ?? null, showsPath: state.has("path") });
    if (id >= 0 && id < timeline.data.slices.columns.start.length) timeline.reveal(id);
    else timeline.select(NONE);
    if (Number.isFinite(from + to) && from < to) timeline.view(from, to);
    else timeline.fit();
    timeline.root.scrollIntoView();
  };
  read();
  addEventListener("hashchange", read);
  for (const type of ["view", "select", "marks"]) {
    timeline.addEventListener(type, () => {
      clearTimeout(timer);
      timer = setTimeout(write, DELAY_MS);
    });
  }
}

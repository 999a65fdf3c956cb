// Sortable, filterable tables.

import { all, make, one, switches } from "./dom.js";
import { duration, percent, whole } from "./format.js";

const FIRST_ROWS = 15;
const MORE_ROWS = 200;

/** @type {Record<string, [string, string]>} */
const HEADS = {
  name: ["Name", "Choose a name to find it in the timeline."],
  calls: ["Calls", "How often it ran."],
  self_cpu: ["Self CPU", "CPU time without the calls inside it. Waiting for the GPU counts."],
  share_cpu: ["% CPU", "Its share of all self CPU time."],
  cpu_total: ["Total CPU", "CPU time with the calls inside it."],
  self_device: ["Self GPU", "Time of the kernels that it launched itself."],
  share_device: ["% GPU", "Its share of all kernel time."],
  device_total: ["Total GPU", "Time of its kernels, and those of the calls inside it."],
  median_cpu: ["Median", "The total CPU time of a typical call."],
  max_cpu: ["Worst", "The total CPU time of the slowest call."],
  median_device: ["Median", "The total GPU time of a typical call."],
  max_device: ["Worst", "The total GPU time of the slowest call."],
};

/** @typedef {import("./payload.js").Rows} Rows */

/** @param {HTMLElement} root @param {Rows[]} tables @param {(name: string) => void} find */
export function showTables(root, tables, find) {
  const filter = one(root, "input", HTMLInputElement);
  const more = one(root, ".more", HTMLButtonElement);
  const holder = one(root, ".scroll", HTMLElement);
  const state = { table: tables[0], sort: "", descending: true, limit: FIRST_ROWS };

  /** @param {string} key */
  function head(key) {
    const onclick = () => {
      Object.assign(state, { sort: key, descending: key === state.sort ? !state.descending : key !== "name" });
      draw();
      all(holder, "[aria-sort] button")[0]?.focus();
    };
    const [title, hint] = HEADS[key];
    const ariaSort = key === state.sort ? (state.descending ? "descending" : "ascending") : null;
    const className = key === "name" ? "" : "number";
    return make("th", { scope: "col", className, ariaSort }, make("button", { title: hint, onclick }, title));
  }

  /** @param {string} key @param {number} row */
  function cell(key, row) {
    const { columns } = state.table;
    const value = columns[key][row];
    if (key === "name") {
      const button = make("button", { title: value, onclick: () => find(value) }, columns.short?.[row] ?? value);
      return make("td", { className: "name" }, button);
    }
    const text = !value ? "–" : key === "calls" ? whole(value) : key.startsWith("share") ? percent(value) : duration(value);
    return make("td", { className: key === state.sort ? "number sorted" : "number" }, text);
  }

  function draw() {
    const { table, sort, descending, limit } = state;
    const { columns } = table;
    /** @type {string[]} */
    const names = columns.name ?? [];
    const wanted = filter.value.trim().toLowerCase();
    const values = (sort === "name" && columns.short) || columns[sort];
    const compare = (/** @type {number} */ a, /** @type {number} */ b) =>
      sort === "name" ? values[a].localeCompare(values[b]) : values[a] - values[b];
    const rows = [...names.keys()]
      .filter((row) => `${names[row]} ${columns.short?.[row] ?? ""}`.toLowerCase().includes(wanted))
      .sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    const keys = Object.keys(HEADS).filter((key) => key in columns);
    const body = rows.slice(0, limit).map((row) => make("tr", {}, ...keys.map((key) => cell(key, row))));
    const heads = make("thead", {}, make("tr", {}, ...keys.map(head)));
    holder.replaceChildren(names.length ? make("table", {}, heads, make("tbody", {}, ...body)) : "");
    const cut = table.count > names.length ? `; the ${whole(table.count - names.length)} smallest are left out` : "";
    const counted = rows.length ? `${whole(body.length)} of ${whole(rows.length)} rows${cut}` : "No row matches.";
    one(root, "output", HTMLOutputElement).value = names.length ? counted : "";
    more.hidden = rows.length <= limit;
    for (const note of all(root, "[data-about]")) note.hidden = note.dataset.about !== table.key;
  }

  const buttons = all(root, "[data-table]");
  switches(buttons, (position) => {
    const table = tables[position];
    const nested = ["module", "function"].includes(table.key);
    const order = nested ? ["device_total", "cpu_total"] : ["self_device", "self_cpu"];
    Object.assign(state, { table, sort: order.find((key) => key in table.columns), descending: true, limit: FIRST_ROWS });
    draw();
    // On a narrow screen, the sorted column would be out of sight.
    const sorted = holder.querySelector("[aria-sort]");
    if (sorted) holder.scrollLeft += sorted.getBoundingClientRect().right - holder.getBoundingClientRect().right;
  });
  filter.oninput = draw;
  more.onclick = () => {
    state.limit += MORE_ROWS;
    draw();
  };
  buttons[Math.max(tables.findIndex((table) => table.count), 0)].click();
}

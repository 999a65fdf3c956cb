// The slices by lane and level, in arrays that answer "what lies here?" by bisection.

/** The first position whose value is above `value`. @param {ArrayLike<number>} sorted @param {number} value */
export function above(sorted, value, low = 0) {
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Sums of the first 0, 1, 2... values. @param {number} count @param {(position: number) => number} valueAt */
function runningSums(count, valueAt) {
  const sums = new Float64Array(count + 1);
  for (let i = 0; i < count; i++) sums[i + 1] = sums[i] + valueAt(i);
  return sums;
}

export class Row {
  /** @type {WeakMap<Uint8Array, Float64Array>} */
  #marked = new WeakMap();
  /** @type {[number, Float64Array][] | undefined} */
  #byLook;

  /** @param {number[]} ids @param {import("./payload.js").Slices["columns"]} columns */
  constructor(ids, columns) {
    this.ids = ids;
    this.columns = columns;
    this.start = Float64Array.from(ids, (id) => columns.start[id]);
    let latest = -Infinity;
    this.reach = Float64Array.from(ids, (id) => (latest = Math.max(latest, columns.start[id] + columns.length[id])));
    this.covered = runningSums(ids.length, (i) => columns.length[ids[i]]);
  }

  /** Running counts of the marked slices. @param {Uint8Array} marks */
  marked(marks) {
    const sums = this.#marked.get(marks) ?? runningSums(this.ids.length, (i) => marks[this.ids[i]]);
    this.#marked.set(marks, sums);
    return sums;
  }

  /** Running lengths, for each look. */
  get byLook() {
    const { ids, columns } = this;
    this.#byLook ??= [...new Set(ids.map((id) => columns.look[id]))]
      .sort((a, b) => a - b)
      .map((look) => [look, runningSums(ids.length, (i) => (columns.look[ids[i]] === look ? columns.length[ids[i]] : 0))]);
    return this.#byLook;
  }

  /** The slice at a time, or the nearest within `slack` of it. @param {number} time @param {number} slack */
  near(time, slack) {
    const next = above(this.start, time);
    const before = next > 0 ? time - this.columns.start[this.ids[next - 1]] - this.columns.length[this.ids[next - 1]] : Infinity;
    const after = next < this.ids.length ? this.start[next] - time : Infinity;
    if (!this.ids.length || Math.min(before, after) > slack) return undefined;
    return this.ids[before <= after ? next - 1 : next];
  }
}

/** For each lane, its rows from the top. @param {import("./payload.js").Slices} slices */
export function rowsOf({ lanes, columns }) {
  /** @type {number[][][]} */
  const ids = lanes.map(() => []);
  columns.lane.forEach((lane, id) => (ids[lane][columns.level[id]] ??= []).push(id));
  return ids.map((levels) => Array.from(levels, (own) => new Row(own ?? [], columns)));
}

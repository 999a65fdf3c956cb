// Memory over time, with the highest value of every 2, 4, 8... points, so that drawing never visits them all.

import { above } from "./rows.js";

export class Peaks {
  /** @param {import("./payload.js").Curve} curve */
  constructor(curve) {
    this.curve = curve;
    this.levels = [curve.bytes];
    for (let last = curve.bytes; last.length > 1; this.levels.push(last)) {
      const finer = last;
      last = Float64Array.from({ length: finer.length >> 1 }, (_, i) => Math.max(finer[2 * i], finer[2 * i + 1]));
    }
  }

  /** The most that is held between two times; -1 outside the record. @param {number} from @param {number} to */
  between(from, to) {
    const { time } = this.curve;
    if (from > time[time.length - 1]) return -1;
    let low = Math.max(above(time, from) - 1, 0);
    let high = above(time, to);
    let most = -1;
    for (let level = 0; low < high; level++, low >>= 1, high >>= 1) {
      if (low & 1) most = Math.max(most, this.levels[level][low++]);
      if (high & 1) most = Math.max(most, this.levels[level][--high]);
    }
    return most;
  }
}

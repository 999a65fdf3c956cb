// Figures in words, as wording.py puts them.

/** @param {number} value */
const digits = (value) => value.toFixed(value >= 99.95 || value === 0 ? 0 : value >= 9.995 ? 1 : 2);

/** @param {number} ns */
export function duration(ns) {
  if (ns >= 999.5e6) return `${digits(ns / 1e9)} s`;
  return ns >= 999.5e3 ? `${digits(ns / 1e6)} ms` : `${digits(ns / 1e3)} µs`;
}

/** A moment, with the digits that tell it from one `resolution` later. @param {number} ns @param {number} resolution */
export function moment(ns, resolution) {
  const [scale, unit] = resolution >= 1e8 ? [1e9, "s"] : [1e6, "ms"];
  const decimals = Math.max(0, Math.ceil(Math.log10(scale / resolution) - 1e-9));
  return `${(ns / scale).toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals })} ${unit}`;
}

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 0.99999 ? ">99%" : `${(100 * share).toFixed(0)}%`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes >= 1023.5 * 2 ** 20) return `${digits(bytes / 2 ** 30)} GiB`;
  return bytes > 0 && bytes < 0.005 * 2 ** 20 ? "<0.01 MiB" : `${digits(bytes / 2 ** 20)} MiB`;
}

/** @param {number} count */
export const whole = (count) => count.toLocaleString("en-US");

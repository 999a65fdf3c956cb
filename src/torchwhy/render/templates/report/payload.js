// Unpacks what render/payload.py packed. The types are those of results/report/.

/**
 * @typedef {Record<string, string>} Facts
 * @typedef {{title: string, hint: string, kind: string, folded_levels: number}} Lane
 * @typedef {{short_name: string, summary: string, parts: Facts}} Meaning
 * @typedef {"start" | "length" | "lane" | "level" | "name" | "look" | "parent" | "source" | "module" | "label"
 *   | "forward" | "facts" | "own" | "device" | "queued" | "critical"} Column
 * @typedef {{lanes: Lane[], names: string[], meanings: Record<number, Meaning>, looks: string[], facts: Facts[],
 *   columns: Record<Column, Float64Array>}} Slices
 * @typedef {{start: number, end: number, full_start: number, full_end: number}} Excerpt
 * @typedef {{title: string, hint: string, time: Float64Array, bytes: Float64Array, peak: number}} Curve
 * @typedef {{slices: Slices, excerpt: Excerpt, memory: Curve | null}} TimelineData
 * @typedef {{start: number, end: number, selected: number, slices: number[], bands: [number, number][]}} Evidence
 * @typedef {{key: string, count: number, columns: Record<string, any[]>}} Rows
 * @typedef {{key: string, side: string, name: string[], short: string[],
 *   parent: number[], start: number[], share: number[], total: number[], own: number[], calls: number[]}} Flame
 * @typedef {{timeline: TimelineData, ranks: TimelineData | null, evidence: Evidence[], tables: Rows[],
 *   flames: Flame[]}} Figures
 */

export const NONE = -1;

/** @param {string} text @returns {Promise<Figures>} */
export async function unpack(text) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const data = new Uint8Array(await new Response(inflated).arrayBuffer());
  const planesAt = 4 + new DataView(data.buffer).getUint32(0, true);
  const planes = data.subarray(planesAt);
  const json = new TextDecoder().decode(data.subarray(4, planesAt));
  return JSON.parse(json, (_, value) => (value?.$column ? column(planes, value.$column) : value));
}

/** @param {Uint8Array} planes @param {number[]} layout */
function column(planes, [offset, count, width]) {
  const values = new Float64Array(count);
  for (let i = 0, value = 0; i < count; i++) {
    let unsigned = 0;
    for (let plane = width - 1; plane >= 0; plane--) unsigned = unsigned * 256 + planes[offset + plane * count + i];
    value += unsigned % 2 ? -(unsigned + 1) / 2 : unsigned / 2;
    values[i] = value;
  }
  return values;
}

/** @typedef {{key: string, descending: boolean}} Order */

/** Pads numbers, so that `layer.2` sorts before `layer.10`. @param {unknown} value */
const natural = (value) =>
  String(value)
    .toLowerCase()
    .replace(/\d+/g, (digits) => digits.padStart(10, "0"));

/**
 * A stable sort in which NaN is the largest number and missing values always come last.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => any} valueOf
 * @param {boolean} descending
 */
export function sorted(items, valueOf, descending) {
  const texts = new Map();
  const keys = items.map((item) => {
    const value = valueOf(item);
    if (value == null || value === "") return null;
    if (typeof value === "number") return Number.isNaN(value) ? Infinity : Math.min(value, Number.MAX_VALUE);
    return texts.get(value) ?? texts.set(value, natural(value)).get(value);
  });
  const positions = [...keys.keys()];
  const sign = descending ? -1 : 1;
  const known = positions.filter((at) => keys[at] !== null);
  known.sort((a, b) => (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : 0));
  return known.concat(positions.filter((at) => keys[at] === null)).map((at) => items[at]);
}

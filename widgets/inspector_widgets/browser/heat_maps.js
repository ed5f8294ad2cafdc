import { fill, h } from "./dom.js";
import { formatElement, formatNumber, unravel } from "./format.js";

/** Negative, zero, positive and not finite. */
const LIGHT = [
  [33, 88, 190],
  [244, 245, 247],
  [196, 84, 8],
  [20, 20, 20],
];
const DARK = [
  [110, 170, 255],
  [33, 38, 46],
  [255, 168, 76],
  [255, 255, 255],
];

/** @param {string} base64 */
const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer;

/** The same NaN or infinity on both sides is agreement. @type {(device: number, reference: number) => number} */
export const difference = (device, reference) => (Object.is(device, reference) ? 0 : device - reference);

/** @param {number[]} values */
function rangeOf(values) {
  const finite = values.filter(Number.isFinite);
  const [low, high] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
  // Values far from zero would all get one color on a scale that is centered there.
  if ((low > 0 && low > high / 2) || (high < 0 && high < low / 2)) return [low, high];
  const reach = Math.max(-low, high);
  return [-reach, reach];
}

/** A few huge activations, usual in a transformer, would leave all other cells blank. @param {number[]} values */
function rangeOfMost(values) {
  const [low, high] = rangeOf(values);
  const sizes = Float64Array.from(values.filter(Number.isFinite), Math.abs).sort();
  const most = sizes[Math.floor(0.98 * sizes.length)];
  const clipped = low === -high && most > 0 && high > 4 * most;
  return { range: clipped ? [-most, most] : [low, high], clipped };
}

/**
 * @param {number[]} values
 * @param {[number, number]} grid
 * @param {number[]} range
 * @param {number[][]} palette
 */
function paint(values, [rows, columns], [low, high], [negative, zero, positive, broken]) {
  const image = new ImageData(columns, rows);
  values.forEach((value, at) => {
    const share = high > low ? (2 * (value - low)) / (high - low) - 1 : Math.sign(value);
    const end = share < 0 ? negative : positive;
    for (let channel = 0; channel < 3; channel++) {
      const mixed = zero[channel] + (end[channel] - zero[channel]) * Math.min(1, Math.abs(share)) ** 0.8;
      image.data[4 * at + channel] = Number.isFinite(value) ? mixed : broken[channel];
    }
    image.data[4 * at + 3] = 255;
  });
  const canvas = h("canvas", { width: columns, height: rows });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * Reference, device and difference side by side. Pointing at a cell reads all three.
 * @param {Plane} plane
 * @param {number[]} shape
 * @param {boolean} dark
 */
export function heatMaps(plane, shape, dark) {
  /** @param {string} base64 */
  const numbers = (base64) => [...new (plane.bytes === 4 ? Float32Array : Float64Array)(bytes(base64))];
  const device = numbers(plane.device);
  const reference = plane.reference === null ? null : numbers(plane.reference);
  const offsets = plane.offsets === null ? null : new Uint32Array(bytes(plane.offsets));
  const { range: shared, clipped } = rangeOfMost(device.concat(reference ?? []));
  const differences = reference && device.map((value, at) => difference(value, reference[at]));
  const maps = [
    ...(reference ? [{ name: "Reference", values: reference, range: shared }] : []),
    { name: "Device", values: device, range: shared },
    ...(differences
      ? [{ name: "Difference", values: differences, range: rangeOf([0, ...differences]) }]
      : []),
  ];
  const palette = dark ? DARK : LIGHT;
  const [rows, columns] = plane.grid;
  const readout = h("div", { class: "etx-readout" });
  const cursors = maps.map(() => h("i", { class: "etx-cell" }));

  /**
   * @param {number} cell
   * @param {string} label
   */
  function read(cell, label) {
    const index = unravel(plane.start + (offsets?.[cell] ?? cell), shape);
    const values = maps.map(({ name, values }) => {
      const format = name === "Difference" ? formatNumber : formatElement;
      return h("span", {}, `${name.toLowerCase()} `, h("b", {}, format(values[cell])));
    });
    fill(readout, h("span", {}, label, h("b", {}, `[${index.join(", ")}]`)), values);
    const [left, top] = [(cell % columns) / columns, Math.floor(cell / columns) / rows];
    for (const { style } of cursors) {
      style.cssText = `left:${100 * left}%;top:${100 * top}%;width:${100 / columns}%;height:${100 / rows}%`;
    }
  }
  const sizes = (differences ?? device).map((value) => (Number.isNaN(value) ? Infinity : Math.abs(value)));
  const rest = () =>
    read(sizes.indexOf(Math.max(...sizes)), differences && Math.max(...sizes) > 0 ? "worst " : "");

  const figures = maps.map(({ name, values, range }, at) => {
    const canvas = paint(values, plane.grid, range, palette);
    canvas.setAttribute("aria-label", `${name} heat map`);
    canvas.addEventListener("pointerleave", rest);
    canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      const column = Math.min(columns - 1, Math.floor((offsetX / canvas.clientWidth) * columns));
      const cell = Math.floor((offsetY / canvas.clientHeight) * rows) * columns + column;
      if (cell >= 0 && cell < values.length) read(cell, "");
    });
    const ramp = `background:linear-gradient(90deg,${palette.slice(0, 3).map((rgb) => `rgb(${rgb})`)})`;
    const flat = range[0] === range[1];
    return h(
      "figure",
      {},
      h("figcaption", {}, name),
      h("div", { class: "etx-heat" }, canvas, cursors[at]),
      h(
        "div",
        { class: "etx-ramp" },
        flat
          ? values.some(Number.isFinite) && `all ${formatNumber(range[1])}`
          : [formatNumber(range[0]), h("i", { style: ramp }), formatNumber(range[1])],
      ),
    );
  });
  rest();
  const remarks = [
    clipped && "The largest 2% of values lie beyond the color scale.",
    plane.wrapped && "One axis, wrapped into rows.",
    offsets && `Each cell shows the worst of ${plane.block.join(" × ")} elements.`,
    maps.some(({ values }) => !values.every(Number.isFinite)) &&
      `${dark ? "White" : "Black"} cells are NaN or infinite.`,
  ].filter(Boolean);
  return [
    h("div", { class: "etx-heat-maps" }, figures),
    readout,
    remarks.length > 0 && h("p", { class: "etx-caption" }, remarks.join(" ")),
  ];
}

import { fill, h, onResize, svg } from "./dom.js";

/**
 * The frame of the Nodes tab's charts. They are plain SVG, because plotly takes seconds to start.
 * @typedef {object} Scale
 * @property {(value: number) => number} share From 0 at the start of the axis to 1 at its end.
 * @property {[string, number][]} ticks Each label and its value.
 * @property {string} [title]
 */
/** @typedef {{x: (value: number) => number, y: (value: number) => number, top: number, bottom: number}} Pen */

const DIGIT_WIDTH = 7;

/** @type {(low: number, high: number, format: (value: number) => string, leastStep?: number) => Scale} */
export function linearScale(low, high, format, leastStep = 0) {
  const rough = Math.max(leastStep, (high / 2 - low / 2) / 3) || Math.abs(low) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const values = Array.from({ length: 8 }, (_, at) => (Math.ceil(low / step) + at) * step + 0);
  return {
    share: (value) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5),
    ticks: [...new Set(values)].filter((value) => value <= high).map((value) => [format(value), value]),
  };
}

/** Covers the positive values. @type {(values: number[], format: (value: number) => string) => Scale} */
export function logScale(values, format) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...powers)), Math.floor(Math.max(...powers)) + 1];
  const { share, ticks } = linearScale(low - 0.2, high, (power) => format(Number(`1e${power}`)), 1);
  return {
    share: (value) => Math.max(0, share(Math.log10(value))),
    ticks: ticks.map(([label, power]) => [label, 10 ** power]),
  };
}

/** Axes that redraw their content when their size changes. */
export class Axes {
  tip = h("div", { class: "etx-tip", hidden: true });
  /** @type {Pen | null} */
  pen = null;
  #canvas = svg("svg");
  #draw = () => {};

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.element = h(
      "div",
      { class: "etx-axes", onpointerleave: () => (this.tip.hidden = true) },
      this.#canvas,
      this.tip,
    );
    onResize(this.element, signal, () => this.#draw());
  }

  /**
   * @param {Scale} across
   * @param {Scale} up
   * @param {(pen: Pen) => Child} content
   */
  show(across, up, content) {
    this.#draw = () => {
      const { clientWidth: width, clientHeight: height } = this.element;
      if (!width) return;
      const [left, right, top, bottom] = [
        Math.max(up.title ? 66 : 60, ...up.ticks.map(([label]) => 6 + DIGIT_WIDTH * label.length)),
        width - 14,
        8,
        height - (across.title ? 36 : 22),
      ];
      /** @type {Pen} */
      const pen = (this.pen = {
        x: (value) => left + (right - left) * across.share(value),
        y: (value) => bottom - (bottom - top) * up.share(value),
        top,
        bottom,
      });
      fill(
        this.#canvas,
        up.ticks.map(([label, value]) => [
          svg("path", { class: "etx-gridline", d: `M${left},${pen.y(value)} H${right}` }),
          svg("text", { x: left - 5, y: pen.y(value) + 4, "text-anchor": "end" }, label),
        ]),
        across.ticks.map(([label, value]) => svg("text", { x: pen.x(value), y: bottom + 14 }, label)),
        across.title &&
          svg("text", { class: "etx-axis-title", x: (left + right) / 2, y: height - 5 }, across.title),
        up.title && svg("text", { transform: `translate(10,${(top + bottom) / 2}) rotate(-90)` }, up.title),
        content(pen),
      );
    };
    this.#draw();
  }

  /** @type {(x: number, lines: Child[]) => void} */
  say(x, lines) {
    fill(
      this.tip,
      lines.map((line) => line && h("div", {}, line)),
    ).hidden = false;
    const isRight = x > this.element.clientWidth / 2;
    this.tip.style.inset = isRight
      ? `6px ${this.element.clientWidth - x + 12}px auto auto`
      : `6px auto auto ${x + 12}px`;
  }
}

/** Marker shapes as pieces of a path, so that one element draws a whole series. @type {Record<string, (x: number, y: number, r: number) => string>} */
export const SHAPES = {
  circle: (x, y, r) => `M${x - r},${y} a${r},${r} 0 1 0 ${2 * r},0 a${r},${r} 0 1 0 ${-2 * r},0`,
  diamond: (x, y, r) => `M${x - r},${y} l${r},${-r} l${r},${r} l${-r},${r}z`,
  cross: (x, y, r) => `M${x - r},${y - r} l${2 * r},${2 * r} m0,${-2 * r} l${-2 * r},${2 * r}`,
  dash: (x, y, r) => `M${x - r},${y} h${2 * r}`,
  triangle: (x, y, r) => `M${x - r},${y - r} h${2 * r} l${-r},${2 * r}z`,
};

/** @type {(style: string, pieces: string[]) => SVGElement | false} */
export const series = (style, pieces) =>
  pieces.length > 0 && svg("path", { class: style, d: pieces.join("") });

import { fill, h, onResize, svg } from "./dom.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Area */

const SCALES = { least: 0.03, readable: 0.72, most: 2.5 };
const MINIMAP = { width: 64, height: 110 };
// Pixels above and below a selection that stay in view.
const CONTEXT = 90;
const DRAG_PIXELS = 4;

/** A drawing that is panned and zoomed, with a minimap while a part of it is out of view. */
export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;
  #size = { width: 1, height: 1 };
  /** What to bring into view once the element has a size. @type {(() => void) | null} */
  #pending = null;
  #scene = svg("g", { class: "etx-scene" });
  #frame = svg("rect", { class: "etx-minimap-frame" });
  #minimap = svg("svg", { class: "etx-minimap", "aria-label": "Minimap" });

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const canvas = svg("svg", { class: "etx-canvas" }, this.#scene);
    /** @type {(label: string, text: string, onclick: () => void) => HTMLElement} */
    const button = (label, text, onclick) =>
      h("button", { class: "etx-button", "aria-label": label, title: label, onclick }, text);
    const buttons = h(
      "div",
      { class: "etx-zoom" },
      button("Zoom in", "+", () => this.#zoom(1.3)),
      button("Zoom out", "−", () => this.#zoom(1 / 1.3)),
      button("Show the whole graph", "Fit", () => this.#center(this.#whole, this.#fitting)),
    );
    this.element = h("div", { class: "etx-viewport", tabindex: 0 }, canvas, this.#minimap, buttons);
    canvas.addEventListener("pointerdown", (event) => this.#drag(event, (dx, dy) => this.pan(dx, dy)));
    this.#minimap.addEventListener("pointerdown", (event) => this.#onMinimap(event));
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.element.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[
        event.key
      ];
      if (!step) return;
      this.pan(step[0], step[1]);
      event.preventDefault();
    });
    onResize(this.element, signal, () => (this.#pending ? this.#pending() : this.pan(0, 0)));
  }

  /**
   * @param {Child} content
   * @param {Child} outline The same drawing with few shapes.
   * @param {{width: number, height: number}} size
   */
  show(content, outline, { width, height }) {
    this.#size = { width, height };
    fill(this.#scene, content);
    fill(this.#minimap, outline, this.#frame);
    const scale = Math.min(MINIMAP.width / width, MINIMAP.height / height);
    this.#minimap.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#minimap.style.cssText = `width:${Math.max(24, width * scale)}px;height:${Math.max(24, height * scale)}px`;
    this.pan(0, 0);
  }

  /**
   * @param {Area} area
   * @param {boolean} rescale Shows as much of the rest as stays readable.
   */
  reveal(area, rescale) {
    const { clientWidth: width, clientHeight: height } = this.element;
    this.#pending = width ? null : () => this.reveal(area, true);
    if (!width) return;
    const scale = rescale ? Math.max(SCALES.readable, this.#fitting) : this.#scale;
    const [left, top] = [this.#x + area.x * scale, this.#y + area.y * scale];
    const [right, bottom] = [left + area.width * scale, top + area.height * scale];
    const inView = left >= 0 && right <= width && top >= CONTEXT && bottom <= height - CONTEXT;
    if (!rescale && inView) return;
    this.#center({ ...area, height: Math.min(area.height, (0.9 * height) / scale) }, scale);
  }

  /** Moves the drawing by a distance in its own units. @type {(dx: number, dy: number) => void} */
  shift(dx, dy) {
    this.pan(dx * this.#scale, dy * this.#scale);
  }

  /** @type {(dx: number, dy: number) => void} */
  pan(dx, dy) {
    const { clientWidth: width, clientHeight: height } = this.element;
    const [scale, size] = [this.#scale, this.#size];
    const kept = 60;
    this.#x = Math.min(width - kept, Math.max(kept - size.width * scale, this.#x + dx));
    this.#y = Math.min(height - kept, Math.max(kept - size.height * scale, this.#y + dy));
    this.#scene.setAttribute("transform", `translate(${this.#x},${this.#y}) scale(${scale})`);
    const seen = { x: -this.#x / scale, y: -this.#y / scale, width: width / scale, height: height / scale };
    for (const [name, value] of Object.entries(seen)) this.#frame.setAttribute(name, String(value));
    const isWhole =
      Math.max(seen.x, seen.y, size.width - seen.x - seen.width, size.height - seen.y - seen.height) < 1;
    this.#minimap.toggleAttribute("hidden", isWhole);
  }

  get #whole() {
    return { x: 0, y: 0, ...this.#size };
  }

  get #fitting() {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(1, clientWidth / this.#size.width, clientHeight / this.#size.height);
  }

  /** As near to the middle as leaves no needless margin. @type {(area: Area, scale: number) => void} */
  #center(area, scale) {
    /** @type {(middle: number, whole: number, room: number, slack: number) => number} */
    const offset = (middle, whole, room, slack) =>
      whole * scale <= room + 1
        ? (room - whole * scale) / 2
        : Math.min(slack, Math.max(room - whole * scale - slack, room / 2 - middle * scale));
    this.#scale = scale;
    this.#x = offset(area.x + area.width / 2, this.#size.width, this.element.clientWidth, MINIMAP.width);
    this.#y = offset(area.y + area.height / 2, this.#size.height, this.element.clientHeight, 0);
    this.pan(0, 0);
  }

  /** @param {number} factor */
  #zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const before = this.#scale;
    this.#scale = Math.min(SCALES.most, Math.max(SCALES.least, before * factor));
    const grown = this.#scale / before - 1;
    this.pan((this.#x - x) * grown, (this.#y - y) * grown);
  }

  /** The plain wheel scrolls the page until the graph is clicked. @param {WheelEvent} event */
  #onWheel(event) {
    const { left, top } = this.element.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      this.#zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
    else if (this.element.contains(document.activeElement)) this.pan(-event.deltaX, -event.deltaY);
    else return;
    event.preventDefault();
  }

  /** @param {PointerEvent} event */
  #onMinimap(event) {
    const { left, top, width, height } = this.#minimap.getBoundingClientRect();
    const units = Math.max(this.#size.width / width, this.#size.height / height);
    const x = this.#size.width / 2 + (event.clientX - left - width / 2) * units;
    const y = this.#size.height / 2 + (event.clientY - top - height / 2) * units;
    this.#center({ x, y, width: 0, height: 0 }, this.#scale);
    this.#drag(event, (dx, dy) => this.shift(-dx * units, -dy * units));
  }

  /** @type {(start: PointerEvent, move: (dx: number, dy: number) => void) => void} */
  #drag(start, move) {
    const end = new AbortController();
    let last = start;
    /** @param {PointerEvent} event */
    const onMove = (event) => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === start && Math.hypot(dx, dy) < DRAG_PIXELS) return;
      // With the pointer captured, the release is no click on the node under it.
      this.element.setPointerCapture(event.pointerId);
      move(dx, dy);
      last = event;
    };
    addEventListener("pointermove", onMove, { signal: end.signal });
    for (const name of ["pointerup", "pointercancel"])
      addEventListener(name, () => end.abort(), { signal: end.signal });
  }
}

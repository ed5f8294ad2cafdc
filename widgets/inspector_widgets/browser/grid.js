import { fill, h, onResize } from "./dom.js";

export const ROW_HEIGHT = 26;
const SPARE_ROWS = 4;

/**
 * @typedef {object} GridColumn
 * @property {string} key
 * @property {string} label
 * @property {string} [help]
 * @property {number} width The least width, in pixels.
 * @property {number} [grow]
 * @property {boolean} [numeric]
 * @property {boolean} [descendingFirst]
 * @property {string} [style] A class for its cells.
 * @property {(item: any) => Child} cell
 * @property {(item: any) => string} [tooltip]
 * @property {(item: any) => number} [bar] From 0 to 1.
 */

/**
 * @typedef {object} GridOptions
 * @property {string} label
 * @property {AbortSignal} signal
 * @property {(item: any) => boolean} isSelected
 * @property {(item: any) => boolean} [isRelated] Marked more lightly.
 * @property {number} [rowHeight]
 * @property {(item: any) => void} onPick A click, or a move by keyboard.
 * @property {(item: any, key: string) => void} [onAct] A click, Enter, or the left or right arrow.
 * @property {() => void} onSort
 */

/** A sortable table that draws only the rows in view. */
export class Grid {
  /** @type {GridColumn[]} */
  columns = [];
  /** @type {any[]} */
  items = [];
  /** @type {import("./sorting.js").Order | null} */
  order = null;
  #cursor = -1;
  #revealPending = false;
  #options;
  #height;
  #head = h("div", { class: "etx-grid-head", role: "row" });
  #body = h("div", { class: "etx-grid-body", role: "rowgroup" });
  /** @type {Map<number, HTMLElement>} */
  #drawn = new Map();

  /** @param {GridOptions} options */
  constructor(options) {
    this.#options = options;
    const attributes = { class: "etx-grid", role: "grid", tabindex: 0, "aria-label": options.label };
    this.element = h("div", attributes, this.#head, this.#body);
    this.#height = options.rowHeight ?? ROW_HEIGHT;
    this.element.style.setProperty("--etx-row-height", `${this.#height}px`);
    this.element.addEventListener("scroll", () => this.draw());
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    onResize(this.element, options.signal, () => (this.#revealPending ? this.#reveal() : this.draw()));
  }

  /**
   * @param {GridColumn[]} columns
   * @param {any[]} items
   */
  show(columns, items) {
    const focused = [...this.#head.children].findIndex((cell) => cell.contains(document.activeElement));
    this.columns = columns;
    this.items = items;
    this.#cursor = items.findIndex(this.#options.isSelected);
    const tracks = columns.map(({ width, grow }) => (grow ? `minmax(${width}px, ${grow}fr)` : `${width}px`));
    this.element.style.setProperty("--etx-columns", tracks.join(" "));
    this.element.style.setProperty("--etx-least", `${columns.reduce((sum, { width }) => sum + width, 0)}px`);
    this.element.setAttribute("aria-rowcount", String(items.length + 1));
    fill(this.#head, columns.map(this.#header, this));
    this.#head.children[focused]?.querySelector("button")?.focus();
    this.#body.style.height = `${items.length * this.#height}px`;
    this.#body.replaceChildren();
    this.#drawn.clear();
    this.draw();
  }

  /** Marks the selected item and scrolls to it, or to another. */
  followSelection(isSelected = this.#options.isSelected) {
    const current = this.items[this.#cursor];
    if (!current || !isSelected(current)) this.#cursor = this.items.findIndex(isSelected);
    this.#reveal();
  }

  /** @param {number} at */
  moveCursor(at) {
    this.#cursor = at;
    this.draw();
  }

  #reveal() {
    const { element } = this;
    this.#revealPending = !element.clientHeight;
    const top = this.#cursor * this.#height;
    const room = element.clientHeight - 2 * this.#height;
    if (this.#cursor >= 0 && !this.#revealPending) {
      const nearest = Math.min(top, Math.max(element.scrollTop, top - room));
      const far = Math.abs(nearest - element.scrollTop) > 2 * this.#height;
      element.scrollTop = far ? top - Math.floor(room / 2 / this.#height) * this.#height : nearest;
    }
    this.draw();
  }

  /** @param {GridColumn} column */
  #header(column) {
    const { key, label, help, numeric } = column;
    const order = this.order?.key === key ? this.order : null;
    const first = column.descendingFirst ?? Boolean(numeric);
    const onclick = () => {
      if (!order) this.order = { key, descending: first };
      else this.order = order.descending === first ? { key, descending: !first } : null;
      this.element.scrollTop = 0;
      this.#options.onSort();
    };
    const direction = order && (order.descending ? "descending" : "ascending");
    const attributes = { role: "columnheader", "aria-sort": direction, class: numeric && "etx-numeric" };
    return h("div", attributes, label && h("button", { onclick, title: help ?? label }, label));
  }

  draw() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / this.#height) - SPARE_ROWS);
    const end = Math.min(
      this.items.length,
      Math.ceil((scrollTop + clientHeight) / this.#height) + SPARE_ROWS,
    );
    for (const [at, line] of this.#drawn) {
      if (at >= first && at < end) continue;
      line.remove();
      this.#drawn.delete(at);
    }
    for (let at = end - 1; at >= first; at--) {
      const line =
        this.#drawn.get(at) ?? this.#body.insertBefore(this.#line(at), this.#drawn.get(at + 1) ?? null);
      this.#drawn.set(at, line);
      line.setAttribute("aria-selected", String(this.#options.isSelected(this.items[at])));
      line.classList.toggle("etx-related", Boolean(this.#options.isRelated?.(this.items[at])));
      line.classList.toggle("etx-cursor", at === this.#cursor);
    }
  }

  /** @param {number} at */
  #line(at) {
    const item = this.items[at];
    const cells = this.columns.map(({ cell, numeric, style, tooltip, bar }) => {
      const classes = [numeric && "etx-numeric", bar && "etx-bar", style].filter(Boolean).join(" ");
      const element = h("div", { role: "gridcell", class: classes }, cell(item));
      element.title = tooltip?.(item) ?? element.textContent ?? "";
      if (bar) element.style.setProperty("--etx-share", `${100 * (bar(item) || 0)}%`);
      return element;
    });
    const onclick = () => {
      this.#pick(at);
      this.#options.onAct?.(item, "click");
    };
    return h(
      "div",
      { role: "row", "aria-rowindex": at + 2, style: `top:${at * this.#height}px`, onclick },
      cells,
    );
  }

  /** @param {number} at */
  #pick(at) {
    this.#cursor = at;
    this.#reveal();
    this.#options.onPick(this.items[at]);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.element || event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.element.clientHeight / this.#height) - 2;
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page };
    const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
    const item = this.items[this.#cursor];
    if (step && this.items.length)
      this.#pick(Math.max(0, Math.min(this.items.length - 1, this.#cursor + step)));
    else if (item && ["Enter", "ArrowLeft", "ArrowRight"].includes(event.key))
      this.#options.onAct?.(item, event.key);
    else return;
    event.preventDefault();
  }
}

import { csvButton } from "./csv.js";
import { card, fill, h, searchBox } from "./dom.js";
import { NUMBER_FORMATS, counted, formatInteger, formatText, statusLabel } from "./format.js";
import { Grid, ROW_HEIGHT } from "./grid.js";
import { SELECTION, records } from "./model.js";
import { sorted } from "./sorting.js";

/** @typedef {{cells: Record<string, any>, link: Link | null}} Item */

const MOST_LINES = 14;

/**
 * @param {import("./model.js").Model} model
 * @param {TableSection["columns"][number]} column
 * @param {Item[]} items
 * @returns {import("./grid.js").GridColumn}
 */
function gridColumn(model, { key, label, kind, bar }, items) {
  const numeric = kind in NUMBER_FORMATS;
  const format =
    NUMBER_FORMATS[kind] ?? (kind === "source" ? (value) => model.short(formatText(value)) : formatText);
  const longest = Math.max(0, ...items.slice(0, 200).map(({ cells }) => format(cells[key]).length));
  const largest = items.reduce(
    (most, { cells }) => (Number.isFinite(cells[key]) ? Math.max(most, Math.abs(cells[key])) : most),
    0,
  );
  const fitting = Math.max(
    6.5 * (label || key).length + 30,
    (kind === "code" ? 7.3 : 7.8) * Math.min(longest, 44) + (kind === "status" ? 40 : 22),
  );
  return {
    key,
    label: label || key,
    numeric,
    width: fitting,
    grow: numeric ? (bar ? 12 : 6) : Math.min(Math.max(longest, 8), 70),
    style: kind === "code" ? "etx-code" : kind === "source" ? "etx-dim" : "",
    cell: ({ cells }) => (kind === "status" ? statusLabel(cells[key]) : format(cells[key])),
    tooltip: ({ cells }) => formatText(cells[key]),
    bar: bar ? ({ cells }) => Math.abs(cells[key]) / largest : undefined,
  };
}

/**
 * @param {Context} context
 * @param {TableSection} section
 */
export function tabTable({ model, store, signal }, section) {
  /** @type {Item[]} */
  const items = records(section.rows).map((cells, at) => ({ cells, link: section.links[at] ?? null }));
  const columns = section.columns.map((column) => gridColumn(model, column, items));
  /** @param {Item} item */
  const target = ({ link }) => model.follow(link, store.state.row);
  /** @param {Item} item */
  const open = (item) => target(item) && store.set({ ...target(item), tab: "" });
  if (items.some(target)) {
    /** @param {Item} item */
    const cell = (item) =>
      target(item) && h("button", { class: "etx-link", tabindex: -1, onclick: () => open(item) }, "Node ›");
    columns.unshift({ key: "", label: "", width: 66, cell, tooltip: () => "Show in the Nodes tab" });
  }
  /** @type {string[]} */
  let words = [];
  const count = h("span", { class: "etx-dim" });
  /** @type {Item | null} */
  let picked = null;
  /** @type {Set<Item>} */
  let linked = new Set();
  /** One partition can hold every item, and to mark them all would say nothing. @param {Item} item */
  function isSelected(item) {
    if (picked && linked.has(picked)) return item === picked;
    return linked.has(item) && (items.length === 1 || linked.size < items.length);
  }
  /** @param {Item} item */
  function onPick(item) {
    picked = item;
    store.set(target(item) ?? {});
    grid.draw();
  }
  const grid = new Grid({
    label: section.title || "Table",
    signal,
    isSelected,
    onPick,
    onAct: (item, key) => key === "Enter" && open(item),
    onSort: refresh,
  });
  grid.element.style.maxHeight = `${(MOST_LINES + 1.5) * ROW_HEIGHT}px`;

  function refresh() {
    const { order } = grid;
    const found = items.filter(({ cells }) =>
      words.every((word) => Object.values(cells).join(" ").toLowerCase().includes(word)),
    );
    grid.show(columns, order ? sorted(found, ({ cells }) => cells[order.key], order.descending) : found);
    fill(count, words.length > 0 && `${formatInteger(found.length)} of `, counted(items.length, "row"));
  }

  const search = searchBox("Search", (typed) => {
    words = typed;
    refresh();
  });
  const keys = section.columns.map(({ key }) => key);
  const csv = csvButton(section.title || "table", keys, () => grid.items.map(({ cells }) => cells));
  refresh();
  store.watch(SELECTION, () => {
    const touches = model.touching(store.state);
    linked = new Set(items.filter(({ link }) => link && touches(link)));
    grid.draw();
  });
  const header = [
    section.title && h("h3", {}, section.title),
    count,
    h("span", { class: "etx-push" }),
    items.length > MOST_LINES && search,
    csv,
  ];
  return card("section", header, grid.element);
}

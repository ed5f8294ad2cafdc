import { h } from "./dom.js";
import { counted, formatText, shortBackend, shortOp, statusLabel } from "./format.js";
import { chosenMetric, severity } from "./metrics.js";
import { Group, ancestry } from "./module_tree.js";

/** @typedef {import("./grid.js").GridColumn} GridColumn */

export const STATUS_ORDER = ["culprit", "inherited", "unchecked", "ok"];
const INDENT = 12;

/** @type {(read: (row: Row) => Child) => (item: Row | Group) => any} */
const ofRow = (read) => (item) => (item instanceof Group ? "" : read(item));

/**
 * @param {string} key
 * @param {string} label
 * @param {(text: string) => string} shorten
 * @param {Partial<GridColumn>} more
 * @returns {GridColumn}
 */
function textColumn(key, label, shorten = String, more = {}) {
  const cell = ofRow((row) => shorten(formatText(row[key])));
  return { key, label, width: 66, grow: 2, cell, tooltip: ofRow((row) => formatText(row[key])), ...more };
}

/**
 * A path's end tells it apart, so it is its start that gives way.
 * @param {string} key
 * @param {string} label
 * @param {(row: Row) => string} textOf
 * @param {Partial<GridColumn>} more
 * @returns {GridColumn}
 */
function pathColumn(key, label, textOf, more) {
  const cell = ofRow((row) => h("div", { class: "etx-path" }, h("bdi", {}, textOf(row))));
  return textColumn(key, label, String, { ...more, cell });
}

/**
 * One operator can be several kernels, and one kernel can have several outputs.
 * @param {import("./model.js").Model} model
 * @param {Row} row
 */
function operatorLabel(model, row) {
  const op = shortOp(row.op);
  const only = row.backend === "portable" && row.edge_nodes.length === 1 ? row.edge_nodes[0] : "";
  const kernel = shortOp(model.graph(row.method)?.named(only)?.op ?? op);
  const output = row.output > 0 && h("span", { class: "etx-dim" }, `[${row.output}]`);
  return kernel.includes(op) ? [op, output] : [kernel, output, h("span", { class: "etx-dim" }, ` in ${op}`)];
}

/**
 * A partition has many lines, and its last one must not pass for the one to blame.
 * @param {import("./model.js").Model} model
 * @param {Row} row
 */
export function sourceLabel(model, row) {
  const lines = new Set(row.partition ? model.nodesOf(row).map((node) => node.source) : []);
  const others = [...lines].filter((line) => line && line !== row.source).length;
  return model.short(row.source) + (row.source && others ? ` +${others}` : "");
}

/**
 * @param {import("./model.js").Model} model
 * @param {Set<string>} open
 * @returns {GridColumn}
 */
function treeColumn(model, open) {
  /** @param {Row | Group} item */
  function cell(item) {
    if (!(item instanceof Group)) {
      return h(
        "span",
        { style: `padding-left:${INDENT * ancestry(item.module).length + 14}px` },
        operatorLabel(model, item),
      );
    }
    return h(
      "span",
      { class: "etx-group", style: `padding-left:${INDENT * item.depth}px` },
      h("i", {}, open.has(item.path) ? "▾" : "▸"),
      item.path.split(".").at(-1),
      h("small", {}, counted(item.rows.length, "row")),
    );
  }
  return {
    key: "module",
    label: "Module tree",
    width: 190,
    grow: 5,
    cell,
    tooltip: (item) => item.path ?? item.op,
  };
}

/**
 * A group shows the worst value below it.
 * @param {ReturnType<typeof chosenMetric>} metric
 * @param {string} key
 * @param {string} label
 * @param {string} help
 * @returns {GridColumn}
 */
function errorColumn(metric, key, label, help) {
  /** @param {Row} row */
  const size = (row) =>
    row[key] == null
      ? -Infinity
      : Number.isNaN(row[key])
        ? Infinity
        : metric.larger_is_better
          ? -row[key]
          : row[key];
  /** @param {Row | Group} item */
  const worst = (item) =>
    item instanceof Group ? item.rows.reduce((a, b) => (size(b) > size(a) ? b : a)) : item;
  const own = key === metric.own;
  return {
    key,
    label,
    help,
    width: own ? 74 : 104,
    numeric: true,
    descendingFirst: !metric.larger_is_better,
    style: own ? "etx-own" : "",
    cell: (item) => metric.format(worst(item)[key]),
    bar: metric.key === "rel_l2" ? (item) => severity(worst(item)[key]) : undefined,
  };
}

/**
 * @param {Context} context
 * @param {Set<string> | null} open The open groups, or null for a flat table.
 * @param {Set<string>} varying The fields in which rows differ.
 * @returns {GridColumn[]}
 */
export function nodeColumns(context, open, varying) {
  const { model } = context;
  const { compared, rows } = model;
  const metric = chosenMetric(context);
  /** @param {Row | Group} item */
  const status = (item) =>
    item instanceof Group
      ? STATUS_ORDER.find((word) => item.rows.some((row) => row.status === word))
      : item.status;
  const counter = {
    width: 26 + 7 * String(rows.length).length,
    grow: 0,
    numeric: true,
    descendingFirst: false,
  };
  const sources = [...new Set(rows.map((row) => row.source))].map((source) => model.short(source).length);
  const sourceWidth = 46 + 7 * sources.reduce((most, length) => Math.max(most, Math.min(length, 32)), 0);
  const columns = [
    textColumn("row", "#", String, { ...counter, style: "etx-dim", help: "Row, in execution order" }),
    compared && {
      key: "status",
      label: "Status",
      width: 102,
      cell: (/** @type {Row} */ row) => statusLabel(status(row)),
    },
    varying.has("method") && textColumn("method", "Method", String, { width: 64, grow: 1 }),
    varying.has("run") && textColumn("run", "Run", String, { ...counter, width: 46 }),
    !compared && textColumn("instruction", "Instr.", String, { ...counter, width: 56 }),
    open
      ? treeColumn(model, open)
      : textColumn("op", "Operator", String, { grow: 7, cell: (row) => operatorLabel(model, row) }),
    !open && pathColumn("module", "Module", (row) => row.module, { grow: 6 }),
    rows.some((row) => row.source) &&
      pathColumn("source", "Source", (row) => sourceLabel(model, row), {
        width: sourceWidth,
        grow: 0,
        style: "etx-dim",
      }),
    varying.has("backend") &&
      textColumn("backend", "Backend", shortBackend, {
        width: 72,
        grow: 1,
        style: "etx-dim",
      }),
    compared &&
      metric.own &&
      errorColumn(metric, metric.own, "Own", "Against the reference run from the nearest logged tensors"),
    compared &&
      errorColumn(
        metric,
        metric.key,
        metric.own ? "Accumulated" : metric.label,
        "Against the reference run from the model's inputs",
      ),
  ];
  return columns.filter((column) => typeof column === "object" && column !== null);
}

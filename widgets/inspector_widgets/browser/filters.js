import { dropdown, searchBox } from "./dom.js";
import { isWithin } from "./model.js";
import { ancestry } from "./module_tree.js";
import { sorted } from "./sorting.js";

const FIELDS = {
  status: "Status",
  module: "Module",
  op: "Operator",
  backend: "Backend",
  method: "Method",
  run: "Run",
};
const SEARCHED = ["op", "module", "source", "backend", "status", "value", "finding"];
const MOST_MODULES = 300;

/** The levels of the module tree that fit in a menu. The search box reaches the rest. @param {string[]} modules */
function moduleChoices(modules) {
  const paths = new Set(modules.flatMap(ancestry));
  const depths = [...paths].map((path) => path.split(".").length);
  const tooDeep = Math.max(2, depths.toSorted((a, b) => a - b)[MOST_MODULES] ?? Infinity);
  return [...paths].filter((_, at) => depths[at] < tooDeep);
}

/** The search box, and a menu for each field in which rows differ. @param {Context} context */
export function filters({ model, store }) {
  /** @type {Map<string, string>} */
  const chosen = new Map();
  /** @type {string[]} */
  let words = [];
  /** @type {string[]} */
  const texts = [];

  /** @type {(row: Row) => GraphNode[]} */
  const members = (row) => model.graph(row.method)?.ofRow(row) ?? [];

  /** A partition has the operators and the modules of all its nodes. @type {(row: Row, key: string) => string[]} */
  function valuesOf(row, key) {
    if (!row.partition || !["op", "module"].includes(key)) return [String(row[key] ?? "")];
    return members(row).map((node) => (key === "op" ? node.aten_op : node.module));
  }

  /** @param {Row} row */
  function passes(row) {
    for (const [key, wanted] of chosen) {
      const fits = (/** @type {string} */ value) =>
        key === "module" ? isWithin(value, wanted) : value === wanted;
      if (!valuesOf(row, key).some(fits)) return false;
    }
    if (!words.length) return true;
    texts[row.row] ??= [...SEARCHED.map((key) => row[key]), ...members(row).map((node) => model.textOf(node))]
      .join(" ")
      .toLowerCase();
    return words.every((word) => texts[row.row].includes(word));
  }
  const apply = () => store.set({ visible: model.rows.filter(passes) });

  const search = searchBox("Search", (typed) => {
    words = typed;
    apply();
  });
  const menus = Object.entries(FIELDS).flatMap(([key, label]) => {
    const distinct = [...new Set(model.rows.flatMap((row) => valuesOf(row, key)))];
    if (distinct.length < 2) return [];
    const values = sorted(
      key === "module" ? moduleChoices(distinct) : distinct.filter(Boolean),
      String,
      false,
    );
    /** @type {[string, string][]} */
    const options = values.map((value) => [value, key === "run" ? `Run ${value}` : value]);
    const menu = dropdown(label, [["", label], ...options], "", (value) => {
      if (value) chosen.set(key, value);
      else chosen.delete(key);
      menu.classList.toggle("etx-active", Boolean(value));
      apply();
    });
    return [menu];
  });

  function clear() {
    chosen.clear();
    words = [];
    for (const control of [search, ...menus]) {
      control.value = "";
      control.classList.remove("etx-active");
    }
    apply();
  }
  return { controls: [search, ...menus], clear };
}

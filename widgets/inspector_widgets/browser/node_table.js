import { csvButton } from "./csv.js";
import { card, fill, h, onResize } from "./dom.js";
import { filters } from "./filters.js";
import { counted, formatInteger } from "./format.js";
import { Grid } from "./grid.js";
import { chosenMetric } from "./metrics.js";
import { SELECTION } from "./model.js";
import { Group, ancestry, moduleTree } from "./module_tree.js";
import { STATUS_ORDER, nodeColumns } from "./node_columns.js";
import { FOLDING_HELP, foldRuns } from "./run_folding.js";
import { sorted } from "./sorting.js";

const LEAST_WIDTH_FOR_SOURCE = 790;
const MOST_UNFOLDED_RUNS = 3;
/** What a row has for the page's sake, beside the columns of `diff.table`. */
const EXTRA_KEYS = ["partition", "judged_nodes", "has_tolerance", "judgment", "next_step"];

/** @param {Context} context */
export function nodeTable(context) {
  const { model, store, select, signal } = context;
  const { controls, clear } = filters(context);
  const varying = new Set(
    ["method", "run", "backend"].filter((key) => model.rows.some((row) => row[key] !== model.rows[0][key])),
  );
  /** @type {Set<string> | null} */
  let open = null;
  let ordered = model.rows;
  let cramped = false;
  const runs = new Set(model.rows.map((row) => row.run)).size;
  let folded = runs > MOST_UNFOLDED_RUNS;
  let related = new Set();
  let metric = chosenMetric(context);

  const grid = new Grid({
    label: "Nodes",
    signal,
    isSelected: (item) => item.row === store.state.row,
    isRelated: (item) => (item instanceof Group ? item.path === store.state.module : related.has(item)),
    onPick: (item) => select(item instanceof Group ? { module: item.path } : { row: item.row }),
    onAct: toggleGroup,
    onSort: refresh,
  });
  const footer = h("footer");
  const hiddenHint = h("b", { role: "status" });
  const grouping = h(
    "button",
    { class: "etx-button", "aria-pressed": "false", onclick: toggleTree },
    "Module tree",
  );
  const folding = h(
    "button",
    { class: "etx-button", "aria-pressed": String(folded), onclick: toggleFolding, title: FOLDING_HELP },
    "Fold runs",
  );

  function toggleFolding() {
    folded = !folded;
    folding.setAttribute("aria-pressed", String(folded));
    refresh();
    followSelection();
  }

  function refresh() {
    const visible = folded ? foldRuns(store.state.visible, store.state.row) : store.state.visible;
    const { order } = grid;
    /** @param {Row} row */
    const valueOf = (row) =>
      order?.key === "status" ? STATUS_ORDER.indexOf(row.status ?? "") : row[order?.key ?? "row"];
    ordered = order ? sorted(visible, valueOf, order.descending) : visible;
    const columns = nodeColumns(context, open, varying).filter(({ key }) => !cramped || key !== "source");
    grid.show(columns, open ? moduleTree(ordered, open) : ordered);
    hintAtHiddenRow();
    const filtered = store.state.visible.length < model.rows.length;
    fill(
      footer,
      h(
        "span",
        {},
        visible.length < model.rows.length && `${formatInteger(visible.length)} of `,
        counted(model.rows.length, "row"),
      ),
      filtered && h("button", { class: "etx-link", onclick: clear }, "Clear filters"),
      hiddenHint,
      h("span", { class: "etx-push" }, open ? "↑ ↓ move, ← → fold" : "↑ ↓ move"),
      runs > 1 && folding,
      grouping,
      csv,
    );
  }

  function hintAtHiddenRow() {
    const { row } = model.selected(store.state);
    fill(
      hiddenHint,
      row && !store.state.visible.includes(row) && `The filters hide the selected row ${row.row}.`,
    );
  }

  function followSelection() {
    hintAtHiddenRow();
    const { row } = model.selected(store.state);
    related = model.related(store.state);
    if (folded && row && !ordered.includes(row)) refresh();
    // A module that was picked in the tree stays folded, and keeps the cursor.
    if (open && store.state.module) return grid.followSelection((item) => item.path === store.state.module);
    const closed = ancestry(row?.module ?? "").filter((path) => open && !open.has(path));
    for (const path of closed) open?.add(path);
    if (closed.length) refresh();
    grid.followSelection();
  }

  function toggleTree() {
    open = open ? null : new Set();
    grouping.setAttribute("aria-pressed", String(Boolean(open)));
    refresh();
    followSelection();
    grid.element.focus({ preventScroll: true });
  }

  /**
   * @param {Row | Group} item
   * @param {string} key
   */
  function toggleGroup(item, key) {
    if (!open || (!(item instanceof Group) && key !== "ArrowLeft")) return;
    const path = item instanceof Group ? item.path : item.module;
    if (key === "ArrowLeft" || (key !== "ArrowRight" && open.has(path))) open.delete(path);
    else open.add(path);
    refresh();
    grid.moveCursor(grid.items.findIndex((other) => other.path === path));
  }

  const keys = [
    "row",
    ...model.page.rows.columns.map(([key]) => key).filter((key) => !EXTRA_KEYS.includes(key)),
  ];
  const csv = csvButton("nodes", keys, () => ordered);
  store.watch(["visible", "metric"], () => {
    const [before, { order }] = [metric, grid];
    metric = chosenMetric(context);
    // A table that is sorted by an error stays so, and keeps the worst at the same end.
    if (order && [before.key, before.own].includes(order.key)) {
      const key = (order.key === before.own && metric.own) || metric.key;
      grid.order = {
        key,
        descending: order.descending === (before.larger_is_better === metric.larger_is_better),
      };
    }
    refresh();
    if (metric.key === before.key || !order) grid.followSelection();
  });
  store.watch(SELECTION, followSelection);
  onResize(grid.element, signal, () => {
    if (cramped === grid.element.offsetWidth < LEAST_WIDTH_FOR_SOURCE) return;
    cramped = !cramped;
    refresh();
  });
  return card("table", controls, grid.element, footer);
}

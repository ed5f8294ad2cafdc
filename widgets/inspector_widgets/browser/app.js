import { fill, h, switcher } from "./dom.js";
import { errorChart } from "./error_chart.js";
import { graphView } from "./graph_view.js";
import { headline } from "./headline.js";
import { Model } from "./model.js";
import { nodeTable } from "./node_table.js";
import { provenance } from "./provenance.js";
import { Store } from "./store.js";
import { tabView } from "./tab_view.js";
import { tensorView } from "./tensor_view.js";
import { followTheme } from "./theme.js";

/** @param {Context} context */
function nodesTab(context) {
  const { compared } = context.model;
  return h(
    "div",
    { class: "etx-nodes" },
    h("div", {}, compared && errorChart(context), nodeTable(context), compared && graphView(context)),
    h("div", {}, provenance(context), compared ? tensorView(context) : graphView(context)),
  );
}

/** The tab bar and its pages, each built when first opened. The first tab's name is "". @param {Context} context */
function tabs(context) {
  const { model, store } = context;
  const builders = new Map(
    model.rows.length ? [["Nodes", () => /** @type {HTMLElement} */ (nodesTab(context))]] : [],
  );
  for (const tab of model.page.tabs) builders.set(tab.title, () => tabView(context, tab));
  const titles = [...builders.keys()];
  const bar = switcher("etx-tabs", titles, titles[0], (title) =>
    store.set({ tab: title === titles[0] ? "" : title, group: "" }),
  );
  const slot = h("div", { class: "etx-pages" });
  const pages = new Map();
  store.watch(["tab"], () => {
    const title = builders.has(store.state.tab) ? store.state.tab : titles[0];
    const build = builders.get(title);
    if (build && !pages.has(title)) pages.set(title, slot.appendChild(build()));
    for (const [name, page] of pages) page.hidden = name !== title;
    bar.press(title);
  });
  return [titles.length > 1 && bar, slot];
}

/** JupyterLab would take `d d` as an order to delete the cell. Ctrl+S and Shift+Enter still reach it. @param {KeyboardEvent} event */
function keepPlainKeys(event) {
  const meantForHost =
    event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
  if (!meantForHost) event.stopPropagation();
}

/**
 * Draws the explorer into an element. The notebook widget and the report both start here.
 * @param {HTMLElement} parent
 * @param {Host} host
 */
export function mount(parent, host) {
  const { page } = host;
  const lifetime = new AbortController();
  const model = new Model(page);
  const store = new Store({
    row: page.opening_row,
    node: null,
    tab: "",
    group: "",
    metric: "rel_l2",
    visible: model.rows,
    dark: false,
  });
  const context = { host, model, store, signal: lifetime.signal };

  /** @param {Partial<Place>} place A row that does not exist is ignored. */
  function moveTo({ row = store.state.row, ...rest }) {
    const moved = row !== store.state.row && (row === null || row in model.rows);
    store.set(moved ? { row, node: null, ...rest } : rest);
  }
  moveTo(host.place);

  const root = h("div", { class: "etx tex2jax_ignore mathjax_ignore", onkeydown: keepPlainKeys });
  fill(parent, root);
  followTheme(parent, lifetime.signal, (dark) => store.set({ dark }));
  store.watch(["dark"], () => root.classList.toggle("etx-dark", store.state.dark));
  const remarks = [
    page.summary && page.title,
    ...page.remarks,
    page.left_out?.tensors,
    page.left_out?.source,
  ].filter(Boolean);
  fill(
    root,
    headline(context),
    tabs(context),
    h(
      "footer",
      {},
      remarks.map((text) => h("span", {}, text)),
    ),
  );

  let started = false;
  store.watch(["row", "node", "tab", "group"], () => {
    const { row, node, tab, group } = store.state;
    if (started) host.onMove({ row, node, tab, group });
  });
  started = true;
  return { moveTo, destroy: () => lifetime.abort() };
}

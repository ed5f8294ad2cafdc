import { emptyState, fill, h, switcher } from "./dom.js";
import { errorChart } from "./error_chart.js";
import { graphView } from "./graph_view.js";
import { headline } from "./headline.js";
import { Model, NO_FOCUS, SELECTION } from "./model.js";
import { nodeTable } from "./node_table.js";
import { provenance } from "./provenance.js";
import { sourceView } from "./source_view.js";
import { Store } from "./store.js";
import { tabView } from "./tab_view.js";
import { tensorView } from "./tensor_view.js";
import { followTheme } from "./theme.js";

/** @type {Record<string, string>} */
const KINDS = { row: "row", node: "node", aten: "ATen node", module: "module", line: "line" };

/** @param {Context} context */
function nodesTab(context) {
  const views = context.model.compared
    ? [graphView, errorChart, provenance, sourceView, nodeTable, tensorView]
    : [graphView, provenance, sourceView, nodeTable];
  const style = `etx-nodes ${context.model.compared ? "" : "etx-uncompared"}`;
  return h(
    "div",
    { class: style },
    views.map((view) => view(context)),
  );
}

/**
 * @param {Context} context
 * @param {number} at
 */
function loadedTab(context, at) {
  const element = h("div", { "aria-busy": "true" }, emptyState(h("progress")));
  context.host
    .part(`tab-${at}`)
    .then((sections) => fill(element, tabView(context, sections)))
    .catch((error) => fill(element, emptyState(error.message)))
    .then(() => element.setAttribute("aria-busy", "false"));
  return element;
}

/** The tab bar and its pages, each loaded when first opened. The first tab's name is "". @param {Context} context */
function tabs(context) {
  const { model, store } = context;
  /** @type {Map<string, () => HTMLElement>} */
  const builders = new Map(model.rows.length ? [["Nodes", () => nodesTab(context)]] : []);
  model.page.tabs.forEach((title, at) => builders.set(title, () => loadedTab(context, at)));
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

/** A host that loads each part once, unless that failed. @type {(host: Host) => Host} */
function remembering(host) {
  const parts = new Map();
  /** @param {string} name */
  const load = (name) =>
    host.part(name).catch((error) => {
      parts.delete(name);
      throw error;
    });
  return { ...host, part: (name) => parts.get(name) ?? parts.set(name, load(name)).get(name) };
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
    ...NO_FOCUS,
    row: page.opening_row,
    anchor: null,
    tab: page.opening_tab,
    group: "",
    metric: "rel_l2",
    visible: model.rows,
    dark: false,
  });
  const notice = h("p", { class: "etx-notice etx-note etx-note-warning", role: "status", hidden: true });
  /** @param {string} text */
  const say = (text) => void (fill(notice, text).hidden = !text);

  const [mark] = page.marks;
  const opening =
    page.opening_row === null && mark
      ? { aten: mark.aten_node, method: mark.method }
      : { row: page.opening_row };

  /** Without a row or a focus, it is what the verdict is about. @param {Partial<Place>} place */
  function select({ tab = store.state.tab, group = store.state.group, ...wanted }) {
    const named = Object.entries(wanted).filter(([, name]) => name != null);
    const place = model.resolve(
      named.length ? wanted : opening,
      store.state.row ?? store.state.anchor ?? null,
    );
    store.set({ ...place, tab, group });
    const what = named.map(([kind, name]) => `${KINDS[kind]} ${name}`).join(" with the ");
    if (!place) say(`There is no ${what}, so the selection stays as it was.`);
  }
  const context = { host: remembering(host), model, store, select, signal: lifetime.signal };
  select(host.place);

  const root = h("div", { class: "etx tex2jax_ignore mathjax_ignore", onkeydown: keepPlainKeys });
  fill(parent, root);
  followTheme(parent, lifetime.signal, (dark) => store.set({ dark }));
  store.watch(["dark"], () => root.classList.toggle("etx-dark", store.state.dark));
  const remarks = [
    page.summary && page.title,
    ...page.remarks,
    page.left_out?.tensors,
    page.left_out?.source,
  ];
  const footer = h(
    "footer",
    {},
    remarks.map((text) => text && h("span", {}, text)),
  );
  fill(root, headline(context), notice, tabView(context, page.sections), tabs(context), footer);

  function announce() {
    const { row, node, aten, module, line, tab, group } = store.state;
    host.onMove({ row, node, aten, module, line, tab, group });
  }
  let started = false;
  store.watch([...SELECTION, "tab", "group"], () => started && (say(""), announce()));
  started = true;
  return { select, say, announce, destroy: () => lifetime.abort() };
}

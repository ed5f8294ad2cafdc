import { card, dropdown, fill, h, searchBox, switcher } from "./dom.js";
import { counted } from "./format.js";
import { Box } from "./graph_boxes.js";
import { drawInside, drawOutline, widthOf } from "./graph_drawing.js";
import { Graph, NO_FOCUS, SELECTION, isDelegate } from "./model.js";
import { Shares, backendsText, errorMark, read } from "./readings.js";
import { Viewport } from "./viewport.js";

const COLORINGS = {
  own: "Own error",
  accumulated: "Accumulated",
  time: "Time",
  backend: "Backend",
  quantization: "Quantization cost",
};
const BACKEND_COLORS = ["purple", "blue", "good", "orange"];
// The largest groups are opened until this many boxes show, so that the first sight is the architecture.
const LEAST_BOXES = 6;

/** One graph's boxes, and which of them are open. */
class Folded {
  /** Opened by the user. @type {Set<Box>} */
  open = new Set();
  /** Opened to show the selection, and folded again when it moves on. @type {Set<Box>} */
  passing = new Set();

  /**
   * @param {Graph} graph
   * @param {boolean} showsQuantizing
   */
  constructor(graph, showsQuantizing) {
    const { root, plain_root = root } = graph.document;
    this.graph = graph;
    this.root = new Box(graph, showsQuantizing ? root : plain_root);
    let shown = [this.root];
    for (;;) {
      const groups = shown.filter((box) => !box.node).sort((a, b) => b.nodes.length - a.nodes.length);
      const largest = groups[0];
      const hidesAll = largest?.nodes.length > 0.8 * this.root.nodes.length && !largest.folding.repeats;
      if (!largest || (shown.length >= LEAST_BOXES && !hidesAll)) break;
      this.open.add(largest);
      shown = [...shown.filter((box) => box !== largest), ...largest.children];
    }
  }

  /** @param {Box} box */
  isOpen = (box) => this.open.has(box) || this.passing.has(box);

  /** @param {Box} box */
  toggle(box) {
    for (const each of this.passing) this.open.add(each);
    this.passing.clear();
    if (!box.node && !this.open.delete(box)) this.open.add(box);
  }
}

/** The whole graph, folded by module. @param {Context} context */
export function graphView({ host, model, store, select, signal }) {
  const viewport = new Viewport(signal);
  const legend = h("footer", { class: "etx-legend" });
  /** @type {Map<string, Promise<Folded>>} */
  const graphs = new Map();
  const backends = [...new Set(model.rows.filter(isDelegate).map((row) => row.backend))];
  const offered = ["own", "accumulated"].filter(() => model.compared).concat("backend", model.page.shares);
  let [stage, coloring, drawnAs, version] = ["Edge", offered[0], "", 0];
  let showsQuantizing = false;
  /** @type {string[]} */
  let words = [];
  /** @type {GraphNode[]} */
  let found = [];
  /** The box that was just clicked, which keeps its place on the screen. @type {Box | null} */
  let picked = null;
  /** @type {WeakMap<Box, import("./readings.js").Reading>} */
  let readings = new WeakMap();

  /** @param {Graph} edge */
  function folded(edge) {
    const at = stage === "ATen" ? model.page.aten_graphs.indexOf(edge.method) : -1;
    const [key, shows] = [`${at} ${showsQuantizing} ${edge.method}`, showsQuantizing];
    const load = async () =>
      new Folded(at < 0 ? edge : new Graph(model, edge.method, await host.part(`aten-${at}`)), shows);
    if (!graphs.has(key)) graphs.set(key, load());
    return /** @type {Promise<Folded>} */ (graphs.get(key));
  }

  /** @param {boolean} follow Whether to open the path to the selection. */
  async function draw(follow) {
    const { row, run, graph: edge, nodes } = model.selected(store.state);
    if (!edge) return;
    const wanted = ++version;
    element.setAttribute("aria-busy", "true");
    const view = await folded(edge);
    const isShare = model.page.shares.includes(coloring);
    const shares = isShare ? new Shares(edge, await host.part(`shares-${coloring}`)) : null;
    if (wanted !== version) return;
    const { graph, root } = view;
    const isAten = graph !== edge;
    const drawing = `${isAten} ${showsQuantizing} ${edge.method} `;
    const isNew = !drawnAs.startsWith(drawing);
    if (drawnAs !== (drawnAs = `${drawing}${run}`)) readings = new WeakMap();
    quantizing.hidden = !graph.document.plain_root;

    const atenNames = store.state.aten ? [store.state.aten] : nodes.map((node) => node.aten_node);
    const selected = new Set(isAten ? atenNames.flatMap((name) => graph.named(name) ?? []) : nodes);
    const holder = selected.size ? root.around(selected) : root;
    const isModule = holder.folding.module === store.state.module;
    // A line's nodes lie all over the model, so the path leads to those of the selected row.
    const ofSelectedRow = new Set(row ? model.nodesOf(row) : []);
    const ofRow = new Set([...ofSelectedRow].map((node) => (isAten ? node.aten_node : node.name)));
    const near = store.state.line ? [...selected].filter((node) => ofRow.has(node.name)) : [];
    const target = near.length ? root.around(new Set(near)) : holder;
    if (follow && !picked) view.passing = new Set([...target.ancestors, ...(target.node ? [] : [target])]);
    /** @param {(node: GraphNode) => string} textOf */
    const matching = (textOf) =>
      root.nodes.filter((node) =>
        words.every((word) => textOf((isAten && edge.ofAten(node.name)[0]) || node).includes(word)),
      );
    // One line of code holds many nodes, so it counts only where no name fits.
    found = words.length ? matching((node) => model.namesOf(node)) : [];
    if (words.length && !found.length) found = matching((node) => model.textOf(node));

    /** @param {Box} box */
    const edgeNodes = (box) => (isAten ? box.nodes.flatMap((node) => edge.ofAten(node.name)) : box.nodes);
    /** @param {Box} box */
    const reading = (box) =>
      readings.get(box) ?? /** @type {any} */ (readings.set(box, read(edge, edgeNodes(box), run)).get(box));
    /** @param {Box} box */
    function mark(box) {
      const known = reading(box);
      if (view.isOpen(box)) return { text: "", heat: 0 };
      if (shares) return { ...shares.of(edgeNodes(box)), color: coloring === "time" ? "blue" : "orange" };
      if (coloring === "backend") {
        const at = backends.findIndex((name) => known.backends.includes(name));
        const heat = at < 0 ? 0 : 0.6 / known.backends.length;
        return { text: backendsText(known), heat, color: BACKEND_COLORS.at(at % BACKEND_COLORS.length) };
      }
      // Of a node's several outputs, the selected one is shown.
      const isLogged = row && box.node && edgeNodes(box).some((node) => ofSelectedRow.has(node));
      return errorMark(known, isLogged ? row : known[coloring], coloring === "own" ? "own_rel_l2" : "rel_l2");
    }
    /** @param {Box} box */
    function onPick(box) {
      picked = box;
      view.toggle(box);
      const { node, folding } = box;
      if (node && isAten && !edge?.ofAten(node.name).length)
        store.set({ ...NO_FOCUS, row: null, aten: node.name });
      else if (node) select(isAten ? { aten: node.name } : { node: node.name });
      else if (folding.is_module) select({ module: folding.module });
      redraw(false);
    }

    const current = holder.node || isModule ? holder : null;
    const look = { isOpen: view.isOpen, reading, mark, selected, current, found: new Set(found), onPick };
    const before = picked?.area;
    const hadFocus = viewport.element.contains(document.activeElement);
    const fontFamily = getComputedStyle(element).fontFamily || "system-ui";
    root.arrange(view.isOpen, (box) => widthOf(box, look, fontFamily));
    viewport.show(drawInside(root, look), drawOutline(root, look), root);
    drawLegend();
    if (picked && before) {
      const after = picked.area;
      viewport.shift(before.x - after.x + (before.width - after.width) / 2, before.y - after.y);
    } else if (follow) viewport.reveal(target.area, isNew);
    if (hadFocus)
      /** @type {HTMLElement} */ (viewport.element.querySelector("[aria-current]") ?? viewport.element).focus(
        { preventScroll: true },
      );
    picked = null;
    element.setAttribute("aria-busy", "false");
  }

  /** @param {boolean} follow */
  function redraw(follow) {
    draw(follow).catch((error) => {
      fill(legend, `The graph could not be drawn: ${error.message}`);
      element.setAttribute("aria-busy", "false");
    });
  }

  function drawLegend() {
    /** @type {(style: string, text: string) => HTMLElement} */
    const key = (style, text) => h("span", {}, h("i", { class: `etx-key-${style}` }), text);
    const isError = ["own", "accumulated"].includes(coloring);
    fill(
      legend,
      words.length > 0 && h("b", {}, `${counted(found.length, "node")} found. Enter goes to the next.`),
      isError && h("span", {}, "1e-8", h("i", { class: "etx-key-heat" }), "1"),
      backends.length > 0 && key("partition", "Partition"),
      viewport.element.querySelector(".etx-node-suspect") && key("blamed", "Blamed as a whole"),
    );
  }

  const search = searchBox("Find a node", (typed) => {
    words = typed;
    redraw(false);
  });
  search.addEventListener("keydown", ({ key }) => {
    const name = stage === "ATen" ? store.state.aten : store.state.node;
    const next = found[(found.findIndex((node) => node.name === name) + 1) % found.length];
    if (key === "Enter" && next) select(stage === "ATen" ? { aten: next.name } : { node: next.name });
  });
  const stages = switcher("etx-segments", ["ATen", "Edge"], stage, (chosen) => {
    stage = chosen;
    redraw(true);
  });
  const options = Object.entries(COLORINGS).filter(([key]) => offered.includes(key));
  const menu = dropdown("Color by", options, coloring, (chosen) => {
    coloring = chosen;
    redraw(false);
  });
  function toggleQuantizing() {
    showsQuantizing = !showsQuantizing;
    quantizing.setAttribute("aria-pressed", String(showsQuantizing));
    redraw(true);
  }
  const quantizing = h(
    "button",
    {
      class: "etx-button",
      "aria-pressed": "false",
      hidden: true,
      title: "Show the quantize and dequantize nodes",
      onclick: toggleQuantizing,
    },
    "Q/DQ",
  );
  const header = [
    model.page.aten_graphs.length > 0 ? stages : h("h3", {}, "Graph"),
    menu,
    quantizing,
    search,
  ];
  const element = card("graph", header, viewport.element, legend);
  store.watch(SELECTION, () => redraw(true));
  return element;
}

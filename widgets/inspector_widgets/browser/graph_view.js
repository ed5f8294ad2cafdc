import { card, dropdown, emptyState, fill, h, onResize, svg } from "./dom.js";
import { formatError, shortOp, statusLook } from "./format.js";
import { BOX, layOut } from "./graph_layout.js";
import { severity } from "./metrics.js";
import { append, isDelegate } from "./model.js";

/** @typedef {import("./graph_layout.js").Placed} Placed */
/** @typedef {{from: Placed, to: Placed}} Edge */

const HEIGHT = 198;
const HALO = 6;

/** @type {(text: string, length: number) => string} */
const clipEnd = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
/** @type {(text: string, length: number) => string} */
const clipStart = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);

/**
 * An edge that skips columns runs in the gap between two rows of boxes, not behind them.
 * @param {Edge} edge
 * @param {Placed[]} placed
 * @param {number} boxWidth
 */
function edgePath({ from, to }, placed, boxWidth) {
  const [x1, y1, x2, y2] = [from.x + boxWidth, from.y + BOX.height / 2, to.x, to.y + BOX.height / 2];
  /** @type {(a: number, b: number, c: number, d: number) => string} */
  const curve = (a, b, c, d) => `C${(a + c) / 2},${b} ${(a + c) / 2},${d} ${c},${d}`;
  const between = placed.filter(({ column }) => column > from.column && column < to.column);
  if (!between.length) return `M${x1},${y1} ${curve(x1, y1, x2, y2)}`;
  const lanes = between.flatMap(({ y }) => [y + BOX.height + BOX.rowGap / 2 + 2, y - BOX.rowGap / 2 - 2]);
  const free = lanes.filter((lane) => between.every(({ y }) => lane < y - 2 || lane > y + BOX.height + 2));
  const lane = free.reduce((a, b) => (Math.abs(2 * b - y1 - y2) < Math.abs(2 * a - y1 - y2) ? b : a));
  const [enter, leave] = [x1 + BOX.columnGap, x2 - BOX.columnGap];
  return `M${x1},${y1} ${curve(x1, y1, enter, lane)} H${leave} ${curve(leave, lane, x2, y2)}`;
}

/**
 * Each outline hugs its members and the edges between them, so that it never encloses a stranger.
 * @param {ReturnType<typeof layOut>} layout
 */
function partitionOutlines({ placed, edges, boxWidth }) {
  /** @type {Map<number | null, Placed[]>} */
  const partitions = new Map();
  for (const box of placed) if (box.node.delegated) append(partitions, box.node.instruction, box);
  return [...partitions].map(([instruction, members]) => {
    const inner = edges.filter(({ from, to }) => members.includes(from) && members.includes(to));
    const size = { width: boxWidth + 2 * HALO, height: BOX.height + 2 * HALO, rx: 10 };
    const shapes = () => [
      members.map(({ x, y }) => svg("rect", { x: x - HALO, y: y - HALO, ...size })),
      inner.map((edge) => svg("path", { d: edgePath(edge, placed, boxWidth) })),
    ];
    const top = members.reduce((a, b) => (b.y < a.y || (b.y === a.y && b.x < a.x) ? b : a));
    const crowded = placed.some(({ x, y }) => x === top.x && y < top.y);
    const name = `${top.node.backend.replace(/(.)Backend$/, "$1")}, instr. ${instruction}`;
    return svg(
      "g",
      { class: "etx-partition" },
      svg("title", {}, name),
      svg("g", { class: "etx-partition-line" }, shapes()),
      svg("g", { class: "etx-partition-fill" }, shapes()),
      !crowded && svg("text", { x: top.x, y: top.y - HALO - 5 }, name),
    );
  });
}

/** @param {Context} context */
export function graphView({ model, store, signal }) {
  const area = h("div", { class: "etx-graph-area", style: `height:${HEIGHT}px` });

  /**
   * @param {Placed} placed
   * @param {number} width
   * @param {Row} near
   */
  function box({ node, x, y, column }, width, near) {
    const logged = model.rowLogging(node, near);
    const error = logged ? formatError(logged.own_rel_l2) : "";
    const letters = Math.floor((width - 14) / 6.2);
    const title = node.kind === "operator" ? shortOp(node.op) : node.kind;
    const go = () => store.set(model.placeOf(node, near));
    const classes = ["etx-node", `etx-node-${node.kind}`, logged && `etx-node-${logged.status}`];
    const attributes = {
      class: classes.filter(Boolean).join(" "),
      style: `--etx-heat:${logged ? 55 * severity(logged.own_rel_l2) ** 2 : 0}%`,
      transform: `translate(${x},${y})`,
      role: "button",
      tabindex: 0,
      "aria-label": node.name,
      "aria-current": column === 0,
      onclick: go,
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && go(),
    };
    const facts = logged && `${logged.status}: own error ${error}, accumulated ${formatError(logged.rel_l2)}`;
    const subtitle = node.kind === "operator" ? node.module || node.name : node.name;
    return svg(
      "g",
      attributes,
      svg("title", {}, [node.name, node.module, facts].filter(Boolean).join("\n")),
      svg("rect", { width, height: BOX.height, rx: node.kind === "operator" ? 5 : 14 }),
      svg("text", { x: 8, y: 16, class: "etx-node-title" }, clipEnd(title, letters - (logged ? 3 : 1))),
      svg("text", { x: 8, y: 30 }, clipStart(subtitle, letters - error.length)),
      logged &&
        svg(
          "text",
          { x: width - 7, y: 16, class: `etx-end etx-${statusLook(logged.status)[0]}` },
          statusLook(logged.status)[1],
        ),
      logged && svg("text", { x: width - 7, y: 30, class: "etx-end etx-node-error" }, error),
    );
  }

  /**
   * @param {{x: number, nodes: GraphNode[]}} overflow
   * @param {Row} near
   */
  function moreMenu({ x, nodes }, near) {
    /** @type {[string, string][]} */
    const options = nodes.map((node, at) => [String(at), node.name]);
    const menu = dropdown("More neighbors", [["", `${nodes.length} more`], ...options], "", (at) =>
      store.set(model.placeOf(nodes[Number(at)], near)),
    );
    menu.style.left = `${x}px`;
    return menu;
  }

  function draw() {
    const { row, graph, node } = model.selected(store.state);
    if (!row || !graph || !node) {
      fill(area, emptyState(row ? "This row is not paired with a node of the graph." : "Select a row."));
      return;
    }
    const hadFocus = area.contains(document.activeElement);
    const width = area.clientWidth || 700;
    const layout = layOut(graph, node, width, HEIGHT);
    const { placed, edges, overflow, boxWidth } = layout;
    const lines = edges.map((edge) =>
      svg("path", { class: "etx-edge", d: `${edgePath(edge, placed, boxWidth)} m-5,-3 l5,3 l-5,3` }),
    );
    const boxes = placed.map((entry) => box(entry, boxWidth, row));
    fill(
      area,
      svg("svg", { width, height: HEIGHT }, partitionOutlines(layout), lines, boxes),
      overflow.map((entry) => moreMenu(entry, row)),
    );
    if (hadFocus) boxes[0].focus({ preventScroll: true });
  }

  store.watch(["row", "node"], draw);
  onResize(area, signal, draw);
  const legend = h(
    "div",
    { class: "etx-legend" },
    model.compared && h("span", {}, "Own error 1e-8", h("i", { class: "etx-key-heat" }), "1"),
    model.rows.some(isDelegate) && h("span", {}, h("i", { class: "etx-key-partition" }), "Partition"),
  );
  return card("graph", [h("h3", {}, "Graph"), legend], area);
}

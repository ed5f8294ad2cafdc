import { append } from "./model.js";

export const BOX = { height: 38, rowGap: 16, columnGap: 28, leastWidth: 116, margin: 16 };
const MOST_IN_COLUMN = 3;

/** @typedef {{node: GraphNode, x: number, y: number, column: number}} Placed */

/**
 * The nodes one step further from the center, of those not yet seen. Weights show only beside it.
 * @param {GraphNode[]} from
 * @param {(node: GraphNode) => GraphNode[]} step
 * @param {Set<GraphNode>} seen
 * @param {boolean} withWeights
 */
function nextColumn(from, step, seen, withWeights) {
  const found = [...new Set(from.flatMap(step))].filter(
    (node) => !seen.has(node) && (withWeights || node.kind !== "weight"),
  );
  // A node that also feeds, or is fed by, another of these belongs one column further out.
  const deferred = new Set(found.flatMap(step));
  const nodes = found.filter((node) => !deferred.has(node));
  nodes.sort((a, b) => Number(a.kind === "weight") - Number(b.kind === "weight"));
  return { nodes: nodes.slice(0, MOST_IN_COLUMN), more: nodes.slice(MOST_IN_COLUMN) };
}

/**
 * Lays out a node's neighborhood in columns, with data flowing from left to right.
 * @param {import("./model.js").Graph} graph
 * @param {GraphNode} center
 * @param {number} width
 * @param {number} height
 */
export function layOut(graph, center, width, height) {
  const room = width - 2 * BOX.margin + BOX.columnGap;
  const reach = Math.max(1, Math.floor((room / (BOX.leastWidth + BOX.columnGap) - 1) / 2));
  const pitch = room / (2 * reach + 1);
  const seen = new Set([center]);
  const columns = new Map([[0, [center]]]);
  /** @type {Map<number, GraphNode[]>} */
  const hidden = new Map();
  for (const side of [-1, 1]) {
    const step = (/** @type {GraphNode} */ node) => (side < 0 ? graph.before(node) : graph.after(node));
    const reached = [center];
    for (let distance = 1; distance <= reach; distance++) {
      const { nodes, more } = nextColumn(reached, step, seen, distance === 1);
      for (const node of [...nodes, ...more]) seen.add(node);
      for (const node of more) append(hidden, side * distance, node);
      columns.set(side * distance, nodes);
      reached.unshift(...nodes);
    }
  }
  /** @param {number} column */
  const left = (column) => BOX.margin + (column + reach) * pitch;
  /** @type {Map<GraphNode, Placed>} */
  const placed = new Map();
  for (const [column, nodes] of columns) {
    const top = (height - nodes.length * (BOX.height + BOX.rowGap) + BOX.rowGap) / 2 - 4;
    nodes.forEach((node, at) =>
      placed.set(node, { node, column, x: left(column), y: top + at * (BOX.height + BOX.rowGap) }),
    );
  }
  const edges = [...placed.values()].flatMap((to) =>
    graph.before(to.node).flatMap((input) => {
      const from = placed.get(input);
      return from && from.column < to.column ? [{ from, to }] : [];
    }),
  );
  const overflow = [...hidden].map(([column, nodes]) => ({ x: left(column), nodes }));
  return { placed: [...placed.values()], edges, overflow, boxWidth: pitch - BOX.columnGap };
}

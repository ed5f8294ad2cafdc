import { formatError, formatPercent, shortBackend } from "./format.js";
import { severity } from "./metrics.js";
import { append, sizeOf } from "./model.js";

/** @typedef {import("./model.js").Graph} Graph */

/**
 * What is known of some nodes together: a box of the graph, or a line of the source.
 * @typedef {object} Reading
 * @property {"culprit" | "suspect" | null} blame A suspect is a part of a partition that is blamed as a whole.
 * @property {Row | undefined} own The row with the worst own error.
 * @property {Row | undefined} accumulated
 * @property {Set<Row>} partial The rows that also cover other nodes.
 * @property {string[]} backends
 * @property {number | null} partition The instruction of the one delegate call that runs them all.
 */

/**
 * @param {Graph} graph
 * @param {GraphNode[]} nodes
 * @param {number | undefined} run
 * @returns {Reading}
 */
export function read(graph, nodes, run) {
  /** How many of each row's nodes are among these. @type {Map<Row, number>} */
  const counts = new Map();
  const [backends, calls] = [new Set(), new Set()];
  for (const node of nodes) {
    for (const row of graph.rowsOf(node)) {
      if (row.run === run) counts.set(row, (counts.get(row) ?? 0) + 1);
    }
    if (node.backend) backends.add(node.backend);
    if (node.instruction !== null) calls.add(node.delegated ? node.instruction : null);
  }
  /** @type {Reading} */
  const reading = {
    blame: null,
    own: undefined,
    accumulated: undefined,
    partial: new Set(),
    backends: [...backends],
    partition: calls.size === 1 ? [...calls][0] : null,
  };
  for (const [row, count] of counts) {
    const whole = !row.partition || count >= row.judged_nodes.length;
    if (!whole) reading.partial.add(row);
    if (row.status === "culprit") reading.blame = whole ? "culprit" : (reading.blame ?? "suspect");
    if (sizeOf(row.own_rel_l2) > sizeOf(reading.own?.own_rel_l2)) reading.own = row;
    if (sizeOf(row.rel_l2) > sizeOf(reading.accumulated?.rel_l2)) reading.accumulated = row;
  }
  for (const { blame } of graph.marksOf(nodes)) if (reading.blame !== "culprit") reading.blame = blame;
  return reading;
}

/** The parts of the time, or of the quantization noise, that nodes cause. */
export class Shares {
  /** @type {Map<GraphNode, {share: number, size: number}[]>} */
  #byNode = new Map();

  /**
   * @param {Graph} graph
   * @param {Share[]} shares
   */
  constructor(graph, shares) {
    for (const { method, share, edge_nodes, aten_nodes } of shares) {
      if ((method ?? graph.method) !== graph.method) continue;
      const named = edge_nodes.flatMap((name) => graph.named(name) ?? []);
      const nodes = named.length ? named : aten_nodes.flatMap((name) => graph.ofAten(name));
      const part = { share, size: nodes.length };
      for (const node of nodes) append(this.#byNode, node, part);
    }
  }

  /** A share that these nodes have in common with others counts only toward an upper bound. @param {GraphNode[]} nodes */
  of(nodes) {
    const counts = new Map();
    for (const node of nodes)
      for (const part of this.#byNode.get(node) ?? []) counts.set(part, (counts.get(part) ?? 0) + 1);
    let [least, most] = [0, 0];
    for (const [{ share, size }, count] of counts) {
      most += share;
      if (count >= size) least += share;
    }
    const isBound = most - least > 0.1 * most + 0.005;
    const text = counts.size ? `${isBound ? "≤ " : ""}${formatPercent(isBound ? most : least)}` : "";
    return { text, heat: Math.sqrt(Math.max(0, isBound ? most / 4 : least)) };
  }
}

/**
 * An error as text and as heat from 0 to 1. The error of a whole partition stands in parentheses.
 * @param {Reading} reading
 * @param {Row | undefined} row
 * @param {string} key
 */
export function errorMark(reading, row, key) {
  if (!row) return { text: "", heat: 0 };
  const text = formatError(row[key]);
  return { text: reading.partial.has(row) ? `(${text})` : text, heat: severity(row[key]) ** 2 };
}

/** @param {Reading} reading */
export const backendsText = ({ backends }) => backends.map(shortBackend).sort().join(", ");

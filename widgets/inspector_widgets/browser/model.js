/** JSON has no NaN or infinity, so they arrive as `{number: "NaN"}`. @param {any} value */
export const revive = (value) => (value?.number ? Number(value.number) : value);

/**
 * @param {Columns} table
 * @returns {any[]}
 */
export function records({ count, columns }) {
  // Copies of one template share their layout, which makes them fast to fill and to read.
  const template = Object.fromEntries(columns.map(([key]) => [key, null]));
  const rows = Array.from({ length: count }, () => ({ ...template }));
  for (const [key, values] of columns) {
    for (let at = 0; at < count; at++) rows[at][key] = revive(values[at]);
  }
  return rows;
}

/**
 * @template K, V
 * @param {Map<K, V[]>} map
 * @param {K} key
 * @param {V} value
 */
export function append(map, key, value) {
  const values = map.get(key);
  if (values) values.push(value);
  else map.set(key, [value]);
}

/** @param {Row} row */
export const isDelegate = (row) => !["portable", "output"].includes(row.backend);

/** One method's edge graph, with look-up in both directions. */
export class Graph {
  /** @param {GraphNode[]} nodes */
  constructor(nodes) {
    this.nodes = nodes;
    /** @type {Map<string, GraphNode>} */
    this.byName = new Map();
    /** @type {Map<string, GraphNode>} */
    this.byValue = new Map();
    /** @type {Map<GraphNode, GraphNode[]>} */
    this.consumers = new Map();
    for (const node of nodes) {
      this.byName.set(node.name, node);
      for (const value of node.outputs) this.byValue.set(value, node);
      for (const input of node.inputs) append(this.consumers, nodes[input], node);
    }
  }

  /** @param {GraphNode} node */
  before(node) {
    return node.inputs.map((input) => this.nodes[input]);
  }

  /** @param {GraphNode} node */
  after(node) {
    return this.consumers.get(node) ?? [];
  }
}

/** The page's rows and graphs, and how they refer to each other. */
export class Model {
  /** @type {Map<string, Graph>} */
  #graphs = new Map();
  /** @type {Map<number | null, Row[]>} */
  #byInstruction = new Map();
  /** @type {Map<string, Row[]> | undefined} */
  #byAtenNode;

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.compared = page.verdict !== null;
    /** @type {Row[]} */
    this.rows = records(page.rows);
    this.rows.forEach((row, number) => {
      row.row = number;
      row.module ??= "";
      row.op ??= "";
      row.source ??= "";
      append(this.#byInstruction, row.instruction, row);
    });
  }

  /** @param {string} method */
  graph(method) {
    const table = this.page.graphs.find(([name]) => name === method)?.[1];
    if (table && !this.#graphs.has(method)) this.#graphs.set(method, new Graph(records(table)));
    return this.#graphs.get(method);
  }

  /** The selected row, its graph, and the node in focus. @param {Place} place */
  selected(place) {
    const row = place.row === null ? undefined : this.rows[place.row];
    const graph = row && this.graph(row.method);
    const own = row && (graph?.byValue.get(row.value) ?? graph?.byName.get(row.edge_nodes?.at(-1) ?? ""));
    return { row, graph, node: graph?.byName.get(place.node ?? "") ?? own };
  }

  /**
   * The rows of the instruction that runs a node, in the same execution as `near`. Worst first.
   * @param {GraphNode} node
   * @param {Row} near
   */
  #rowsRunning(node, near) {
    const rows = this.#byInstruction.get(node.instruction ?? -1) ?? [];
    return rows.filter((row) => row.method === near.method && row.run === near.run).sort(worstFirst);
  }

  /**
   * The row that logs one of a node's own outputs.
   * @param {GraphNode} node
   * @param {Row} near
   */
  rowLogging(node, near) {
    const outputs = (this.#byInstruction.get(null) ?? []).filter((row) => row.run === near.run);
    return [...this.#rowsRunning(node, near), ...outputs].find((row) => node.outputs.includes(row.value));
  }

  /**
   * Where a click on a node leads.
   * @param {GraphNode} node
   * @param {Row} near
   * @returns {Partial<Place>}
   */
  placeOf(node, near) {
    const logged = this.rowLogging(node, near);
    if (logged) return { row: logged.row, node: null };
    const rows = this.#rowsRunning(node, near);
    const row = rows.find((row) => row.edge_nodes?.includes(node.name)) ?? rows[0] ?? near;
    return { row: row.row, node: node.name };
  }

  /** The rows that another tab's link points at, worst first. @param {Link | null | undefined} link */
  linked(link) {
    if (!link) return [];
    if (link.row != null) return this.rows.slice(link.row, link.row + 1);
    const rows = link.aten_node
      ? this.#computing(link.aten_node)
      : this.#byInstruction.get(link.instruction ?? -1);
    const fields = /** @type {const} */ (["instruction", "method", "run"]);
    /** @param {Row} row */
    const agrees = (row) =>
      fields.every((key) => link[key] == null || row[key] == null || link[key] === row[key]);
    return (rows ?? []).filter(agrees).sort(worstFirst);
  }

  /** @param {string} atenNode */
  #computing(atenNode) {
    if (!this.#byAtenNode) {
      this.#byAtenNode = new Map();
      for (const row of this.rows)
        for (const name of row.aten_nodes ?? []) append(this.#byAtenNode, name, row);
    }
    return this.#byAtenNode.get(atenNode);
  }
}

/** @type {(a: Row, b: Row) => number} */
function worstFirst(a, b) {
  const blamed = Number(b.status === "culprit") - Number(a.status === "culprit");
  return blamed || (b.own_rel_l2 ?? -1) - (a.own_rel_l2 ?? -1) || a.row - b.row;
}

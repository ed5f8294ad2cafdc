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
  for (const [key, values, codes] of columns) {
    const cells = values.map(revive);
    for (let at = 0; at < count; at++) rows[at][key] = cells[codes ? codes[at] : at];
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

/** What can be selected beside a row. At most one of them is set. */
export const NO_FOCUS = { node: null, aten: null, module: null, line: null };
export const SELECTION = /** @type {(keyof State)[]} */ (["row", "anchor", ...Object.keys(NO_FOCUS)]);

/** @type {(path: string, module: string) => boolean} */
export const isWithin = (path, module) => path === module || path.startsWith(`${module}.`);

/** @param {Frame} frame */
export const lineOf = ({ file, line }) => `${file}:${line}`;

/** Orders errors: NaN is the largest, and a missing one the smallest. @param {number | null | undefined} error */
export const sizeOf = (error) => (Number.isNaN(error) ? Infinity : (error ?? -1));

/** @type {(a: Row, b: Row) => number} */
function worstFirst(a, b) {
  const blamed = Number(b.status === "culprit") - Number(a.status === "culprit");
  return blamed || sizeOf(b.own_rel_l2) - sizeOf(a.own_rel_l2) || a.row - b.row;
}

/** @type {(rows: Row[]) => Row | undefined} */
export const worstOf = (rows) => rows.reduce((a, b) => (worstFirst(a, b) > 0 ? b : a), rows[0]);

/** One method's graph. Its indexes are built when they are first needed. */
export class Graph {
  /** @type {Map<string, Map<any, any[]>>} */
  #indexes = new Map();
  #model;

  /**
   * @param {Model} model
   * @param {string} method
   * @param {GraphDocument} document
   */
  constructor(model, method, document) {
    this.#model = model;
    this.method = method;
    this.document = document;
    /** @type {GraphNode[]} */
    this.nodes = records(document.nodes);
  }

  /**
   * @template T
   * @param {string} name
   * @param {T[]} items
   * @param {(item: T) => any[]} keysOf
   * @returns {Map<any, T[]>}
   */
  #index(name, items, keysOf) {
    let index = this.#indexes.get(name);
    if (!index) {
      this.#indexes.set(name, (index = new Map()));
      for (const item of items) for (const key of keysOf(item)) append(index, key, item);
    }
    return index;
  }

  /** @param {string | null | undefined} name */
  named(name) {
    return this.#index("name", this.nodes, (node) => [node.name]).get(name)?.[0];
  }

  /** The nodes that an ATen node became. @param {string} name */
  ofAten(name) {
    return this.#index("aten", this.nodes, (node) => [node.aten_node]).get(name) ?? [];
  }

  /** The nodes that a line computes, itself or through what it calls. @param {string} line */
  ofLine(line) {
    const { lines } = this.#model;
    /** @param {GraphNode} node */
    const linesOf = (node) => [...new Set(node.frames.map((at) => lines[at]))];
    return this.#index("line", this.nodes, linesOf).get(line) ?? [];
  }

  /** @param {Row} row */
  ofRow(row) {
    return row.edge_nodes.flatMap((name) => this.named(name) ?? []);
  }

  /** Null where nothing but a row is selected. @param {Partial<Place>} place */
  inFocus({ node, aten, module, line }) {
    if (node) return [this.named(node) ?? []].flat();
    if (module) return this.nodes.filter((each) => isWithin(each.module, module));
    return aten ? this.ofAten(aten) : line ? this.ofLine(line) : null;
  }

  /** What findings say of these nodes. @param {GraphNode[]} nodes */
  marksOf(nodes) {
    return this.#model.page.marks.filter(
      (mark) => mark.method === this.method && nodes.some((node) => node.aten_node === mark.aten_node),
    );
  }

  /** The rows, of all runs, whose status is about a node. @param {GraphNode} node */
  rowsOf(node) {
    /** @param {Row} row */
    const namesOf = (row) => (row.method === this.method ? row.judged_nodes : []);
    return this.#index("rows", this.#model.rows, namesOf).get(node.name) ?? [];
  }
}

/** The page's rows and graphs, and how they refer to each other. */
export class Model {
  /** @type {Map<string, Graph>} */
  #graphs = new Map();
  /** @type {Map<number | null, Row[]>} */
  #byInstruction = new Map();
  #shortNames;

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.lines = page.frames.map(lineOf);
    /** @type {Row[]} */
    this.rows = records(page.rows);
    this.#shortNames = new Map(page.short_names);
    this.compared = page.metrics.length > 0;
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
    const document = this.page.graphs.find(([name]) => name === method)?.[1];
    if (document && !this.#graphs.has(method)) this.#graphs.set(method, new Graph(this, method, document));
    return this.#graphs.get(method);
  }

  /** A file or `file:line` with only the folders that tell it from others. @param {string | undefined} source */
  short(source = "") {
    const [, file, line] = source.match(/^(.*?)(:\d+)?$/s) ?? [];
    return (this.#shortNames.get(file) ?? file.replace(/^.*[\\/]/, "")) + (line ?? "");
  }

  /** The nodes that a row's status is about. @param {Row} row */
  nodesOf(row) {
    const graph = this.graph(row.method);
    return row.judged_nodes.flatMap((name) => graph?.named(name) ?? []);
  }

  /** The selected row, if any, and the graph, run and nodes in view. @param {Place} place */
  selected(place) {
    const row = place.row === null ? undefined : this.rows[place.row];
    const anchor = row ?? this.rows[place.anchor ?? 0];
    const graph = anchor && this.graph(anchor.method);
    const focus = graph?.inFocus(place);
    const nodes = focus ?? (row ? this.nodesOf(row) : []);
    return { row, graph, run: anchor?.run, nodes, isFocused: Boolean(focus) };
  }

  /** The rows that compute the selected node, module or line, in the selected run. @param {Place} place */
  related(place) {
    const { run, graph, nodes, isFocused } = this.selected(place);
    const rows = graph && isFocused ? nodes.flatMap((node) => graph.rowsOf(node)) : [];
    return new Set(rows.filter((row) => row.run === run));
  }

  /**
   * Completes a selection: a node, a module or a line gets the worst row that is about it, or none.
   * @param {Partial<Place> & {method?: string | null}} wanted
   * @param {number | null} current The selected row, whose method and run are kept where possible.
   * @returns {Partial<Place> | null} Null if there is no such thing.
   */
  resolve({ row = null, method, ...rest }, current) {
    if (row !== null && !this.rows[row]) return null;
    const near = this.rows[row ?? current ?? 0];
    if (rest.line) rest.line = this.#fullLine(rest.line);
    const focus = Object.entries(rest).find(([key, name]) => key in NO_FOCUS && name);
    if (!focus || !near) return focus ? null : { ...NO_FOCUS, row, anchor: near?.row ?? null };
    for (const name of method ? [method] : [near.method, ...this.page.graphs.map(([each]) => each)]) {
      const graph = this.graph(name);
      const nodes = graph?.inFocus(rest);
      if (!graph || !nodes?.length) continue;
      const rows = [...new Set(nodes.flatMap((node) => graph.rowsOf(node)))];
      const values = new Set(nodes.flatMap((node) => node.outputs));
      const inRun = rows.filter(({ run }) => run === near.run);
      const among = inRun.length ? inRun : rows;
      const logged = rest.node ? among.filter(({ value }) => values.has(value)) : [];
      const chosen = row !== null && rows.includes(near) ? near : worstOf(logged.length ? logged : among);
      const anchor = chosen ?? (near.method === name ? near : this.rows.find((each) => each.method === name));
      return { ...NO_FOCUS, row: chosen?.row ?? null, anchor: anchor?.row ?? null, [focus[0]]: focus[1] };
    }
    return null;
  }

  /** A line may be named by the end of its path, where that fits one file. @param {string} line */
  #fullLine(line) {
    const fitting = new Set(this.lines.filter((each) => each.replaceAll("\\", "/").endsWith(`/${line}`)));
    return fitting.size === 1 && !this.lines.includes(line) ? [...fitting][0] : line;
  }

  /**
   * What a link of another tab selects.
   * @param {Link | null | undefined} link
   * @param {number | null} current
   */
  follow(link, current) {
    if (!link || !this.rows.length) return null;
    const { aten_node: aten, module, source: line, method, row, instruction, run } = link;
    if (instruction == null) return this.resolve({ aten, module, line, method, row }, current);
    /** @param {Row} each */
    const agrees = (each) => (method ?? each.method) === each.method && (run ?? each.run) === each.run;
    const worst = worstOf(this.#byInstruction.get(instruction)?.filter(agrees) ?? []);
    return worst ? { ...NO_FOCUS, row: worst.row, anchor: worst.row } : null;
  }

  /** A test of whether a link points into the selection. @param {Place} place */
  touching(place) {
    const { row, graph, nodes } = this.selected(place);
    const atenNodes = new Set(nodes.map((node) => node.aten_node));
    /** @param {Link} link */
    return (link) => {
      if (link.method && link.method !== graph?.method) return false;
      if (link.row != null) return link.row === row?.row;
      if (link.instruction != null) return nodes.some((node) => node.instruction === link.instruction);
      if (link.aten_node) return atenNodes.has(link.aten_node);
      if (link.module) return link.module === (place.module ?? nodes[0]?.module);
      return place.line ? link.source === place.line : nodes.some((node) => node.source === link.source);
    };
  }

  /** What a node is called, in lower case. @param {GraphNode} node */
  namesOf(node) {
    return [node.name, node.aten_node, node.op, node.module].join(" ").toLowerCase();
  }

  /** Its names and its line of code, in lower case. @param {GraphNode} node */
  textOf(node) {
    const code = this.page.frames[node.frames.findLast((at) => this.lines[at] === node.source) ?? -1]?.text;
    return [this.namesOf(node), node.source, code].join(" ").toLowerCase();
  }
}

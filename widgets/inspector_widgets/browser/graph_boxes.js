const GAP = { rank: 15, column: 12, inside: 9, header: 24 };
const BEND_WIDTH = 2;

/** A node or a group of the folded graph (folding.py), and where it is drawn. */
export class Box {
  /** Relative to the parent. */
  x = 0;
  y = 0;
  width = 0;
  height = 0;
  /** Each edge to a child, from another or from outside, as an SVG path. @type {{from: Box | undefined, to: Box, path: string}[]} */
  edges = [];
  /** @type {Box[] | undefined} */
  #children;
  /** @type {GraphNode[] | undefined} */
  #nodes;
  #graph;

  /**
   * @param {import("./model.js").Graph} graph
   * @param {Folding | number} folding
   * @param {Box | null} parent
   */
  constructor(graph, folding, parent = null) {
    this.#graph = graph;
    /** @type {Folding} */
    this.folding = typeof folding === "number" ? { label: "", module: "", node: folding } : folding;
    this.node = graph.nodes[this.folding.node ?? -1];
    this.parent = parent;
  }

  get children() {
    return (this.#children ??= (this.folding.children ?? []).map((each) => new Box(this.#graph, each, this)));
  }

  /** Every node in it. */
  get nodes() {
    /** @type {(folding: Folding | number, found: GraphNode[]) => GraphNode[]} */
    const collect = (folding, found) => {
      const number = typeof folding === "number" ? folding : folding.node;
      if (number !== undefined) found.push(this.#graph.nodes[number]);
      else for (const child of /** @type {Folding} */ (folding).children ?? []) collect(child, found);
      return found;
    };
    return (this.#nodes ??= collect(this.folding, []));
  }

  /** The innermost box that holds all of the nodes. @type {(nodes: Set<GraphNode>) => Box} */
  around(nodes) {
    const holders = this.children.filter((child) => child.nodes.some((node) => nodes.has(node)));
    return holders.length === 1 ? holders[0].around(nodes) : this;
  }

  /** @returns {Box[]} */
  get ancestors() {
    return this.parent ? [...this.parent.ancestors, this.parent] : [];
  }

  /** @returns {import("./viewport.js").Area} */
  get area() {
    const path = [...this.ancestors, this];
    const [x, y] = [path.reduce((sum, box) => sum + box.x, 0), path.reduce((sum, box) => sum + box.y, 0)];
    return { x, y, width: this.width, height: this.height };
  }

  /**
   * Sizes it and places its children, in the ranks and columns that graph_layout.py chose.
   * @param {(box: Box) => boolean} isOpen
   * @param {(box: Box) => number} widthOf The width of its text.
   */
  arrange(isOpen, widthOf) {
    [this.width, this.height] = [this.parent ? widthOf(this) : 0, this.node ? 22 : 26];
    if (!isOpen(this)) return;
    const { children } = this;
    for (const child of children) child.arrange(isOpen, widthOf);
    const { spots, routes } = this.#graph.document.layouts[this.folding.layout ?? 0];
    const { centers, width } = columnCenters(spots, (at) => children[at]?.width ?? BEND_WIDTH);
    /** @type {number[]} */
    const heights = [];
    spots.forEach(([rank], at) => (heights[rank] = Math.max(heights[rank] ?? 0, children[at]?.height ?? 0)));
    const tops = [this.parent ? GAP.header + 4 : GAP.inside];
    for (const height of heights) tops.push(tops[tops.length - 1] + (height ?? 0) + GAP.rank);
    this.width = Math.max(this.width, width + 2 * GAP.inside);
    this.height = tops[tops.length - 1] - GAP.rank + GAP.inside;
    const x = centers.map((center) => center + (this.width - width) / 2);
    children.forEach((child, at) => ([child.x, child.y] = [x[at] - child.width / 2, tops[spots[at][0]]]));
    this.edges = routes.map((route) => {
      const [from, to] = [children[route[0]], children[route[route.length - 1]]];
      const entrance = `M${x[route[0]] - 2},${tops[spots[route[0]][0]]} a2,2 0 1 1 4,0 a2,2 0 1 1 -4,0 m2,0`;
      let path = from ? `M${x[route[0]]},${from.y + from.height}` : entrance;
      route.slice(1).forEach((spot, step) => {
        const [before, rank] = [route[step], spots[spot][0]];
        const [start, end] = [tops[spots[before][0] + 1] - GAP.rank, tops[rank]];
        // Only a layout without bends has an edge that skips ranks. It swings around the boxes between.
        const swing = rank - spots[before][0] > 1 ? this.width * 0.65 : 0;
        const middle = (start + end) / 2;
        path += ` V${start} C${x[before] + swing},${middle} ${x[spot] + swing},${middle} ${x[spot]},${end}`;
      });
      return { from, to, path };
    });
  }
}

/**
 * Packs the columns from the left. Spots of one column stay in line, and those of one rank never overlap.
 * @param {[number, number][]} spots
 * @param {(at: number) => number} widthOf
 */
function columnCenters(spots, widthOf) {
  const columns = [...new Set(spots.map(([, column]) => column))].sort((a, b) => a - b);
  /** @type {number[][]} */
  const [centers, free] = [[], []];
  let center = 0;
  for (const column of columns) {
    const members = [...spots.keys()].filter((at) => spots[at][1] === column);
    center = Math.max(center, ...members.map((at) => (free[spots[at][0]] ?? 0) + widthOf(at) / 2));
    for (const at of members)
      [centers[at], free[spots[at][0]]] = [center, center + widthOf(at) / 2 + GAP.column];
  }
  return { centers, width: Math.max(0, ...centers.map((each, at) => each + widthOf(at) / 2)) };
}

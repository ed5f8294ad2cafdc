import { svg } from "./dom.js";
import { counted, shortBackend, shortOp } from "./format.js";

/** @typedef {import("./graph_boxes.js").Box} Box */
/** @typedef {import("./readings.js").Reading} Reading */

/**
 * @typedef {object} Look How the boxes are drawn at present.
 * @property {(box: Box) => boolean} isOpen
 * @property {(box: Box) => Reading} reading
 * @property {(box: Box) => {text: string, heat: number, color?: string}} mark
 * @property {Set<GraphNode>} selected
 * @property {Box | null} current The box that is the selection, if there is one.
 * @property {Set<GraphNode>} found
 * @property {(box: Box) => void} onPick
 */

const LONGEST_LABEL = 26;
// As in styles/graph.css. A mark is measured in bold, as a culprit's is written.
const FONTS = { name: "600 11.5px", more: "10.5px", mark: "700 10.5px" };
const TEXT_GAP = 8;
const HALO = 3.5;

/** @param {string} text */
const clipped = (text) => (text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text);

/** A box's name, and what follows it in a lighter type. @param {Box} box */
function labelsOf({ node, folding, nodes }) {
  const label = clipped(folding.label);
  if (node?.kind === "input") return [clipped(node.name), "input"];
  // The operator that the user wrote stands in for one with a name like `_native_batch_norm_legit_no_training`.
  const op = node && clipped(shortOp(shortOp(node.op).length > LONGEST_LABEL ? node.aten_op : node.op));
  if (node) return label ? [label, op] : [op, ""];
  const size = folding.repeats ? `× ${folding.repeats}` : counted(nodes.length, "node");
  return [`▸ ${label || clipped(`${shortOp(nodes[0].op)} …`)}`, size];
}

/** @type {(box: Box, look: Look) => string} */
const markText = (box, look) => `${look.reading(box).blame === "culprit" ? "✕ " : ""}${look.mark(box).text}`;

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @type {(box: Box, look: Look, fontFamily: string) => number} */
export function widthOf(box, look, fontFamily) {
  /** @type {(text: string, font: string) => number} */
  function measure(text, font) {
    ruler.font = `${font} ${fontFamily}`;
    return text ? ruler.measureText(text).width + TEXT_GAP : 0;
  }
  const [name, more] = labelsOf(box);
  const mark = look.isOpen(box) ? "" : markText(box, look);
  return 12 + measure(name, FONTS.name) + measure(more, FONTS.more) + measure(mark, FONTS.mark);
}

/** @type {(box: Box, look: Look) => SVGElement} */
function drawBox(box, look) {
  const { node, folding, width, height } = box;
  const open = look.isOpen(box);
  const [name, more] = labelsOf(box);
  const { heat, color } = look.mark(box);
  const { blame } = look.reading(box);
  const classes = [
    open ? "etx-open" : node ? `etx-node etx-node-${node.kind}` : "etx-node etx-folded",
    blame && `etx-node-${blame}`,
    !open && box.nodes.some((each) => look.selected.has(each)) && "etx-selected",
    !open && look.found.size > 0 && box.nodes.some((each) => look.found.has(each)) && "etx-found",
  ];
  const about = node ? [node.name, node.op, node.module, node.source] : [folding.module];
  const face = svg(
    "g",
    {
      class: classes.filter(Boolean).join(" "),
      style: `--etx-heat:${Math.round(60 * heat)}%;--etx-hue:var(--etx-${color ?? "orange"})`,
      role: "button",
      tabindex: 0,
      "aria-label": node?.name ?? (folding.is_module ? folding.module : folding.label || name),
      "aria-expanded": node ? null : String(open),
      "aria-current": box === look.current,
      onclick: () => look.onPick(box),
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && look.onPick(box),
    },
    svg("title", {}, about.filter(Boolean).join("\n")),
    !open && Boolean(folding.repeats) && svg("rect", { x: 3, y: 3, width, height, rx: 6 }),
    svg("rect", { width, height: open ? 24 : height, rx: node?.kind === "input" ? 11 : node ? 4 : 6 }),
    svg(
      "text",
      { x: open ? width / 2 : 8, y: node ? 15 : 17, "text-anchor": open && "middle" },
      svg("tspan", { class: "etx-node-title" }, open ? name.replace("▸", "▾") : name),
      svg("tspan", { dx: 5 }, more),
    ),
    !open && svg("text", { x: width - 7, y: node ? 15 : 17, class: "etx-node-mark" }, markText(box, look)),
  );
  const frame =
    open && svg("rect", { class: `etx-frame ${blame ? "etx-frame-blamed" : ""}`, width, height, rx: 7 });
  return svg("g", { transform: `translate(${box.x},${box.y})` }, frame, face, open && drawInside(box, look));
}

/**
 * An outline hugs a partition's boxes and the edges between them, so that it never encloses a stranger.
 * @type {(box: Box, look: Look) => SVGElement[]}
 */
function partitionOutlines(box, look) {
  /** @param {Box} child */
  const partitionOf = (child) => look.reading(child).partition;
  const calls = new Set(box.children.filter((child) => !look.isOpen(child)).map(partitionOf));
  return [...calls].flatMap((call) => {
    if (call === null) return [];
    const members = box.children.filter((child) => partitionOf(child) === call && !look.isOpen(child));
    const inner = box.edges.filter(
      ({ from, to }) => from && partitionOf(from) === call && partitionOf(to) === call,
    );
    const shapes = () => [
      members.map(({ x, y, width, height }) =>
        svg("rect", { x: x - HALO, y: y - HALO, width: width + 2 * HALO, height: height + 2 * HALO, rx: 8 }),
      ),
      inner.map(({ path }) => svg("path", { d: path })),
    ];
    const blamed = members.some((member) => look.reading(member).blame);
    const name = `${shortBackend(look.reading(members[0]).backends[0])}, instruction ${call}`;
    return svg(
      "g",
      { class: `etx-partition ${blamed ? "etx-partition-blamed" : ""}` },
      svg("title", {}, name),
      svg("g", { class: "etx-partition-line" }, shapes()),
      svg("g", { class: "etx-partition-fill" }, shapes()),
    );
  });
}

/** The children of an open box, with their edges and partitions. @type {(box: Box, look: Look) => Child} */
export function drawInside(box, look) {
  const edges = box.edges.map(({ path }) => `${path} m-2.5,-4 l2.5,4 l2.5,-4`).join(" ");
  return [
    partitionOutlines(box, look),
    svg("path", { class: "etx-edge", d: edges }),
    box.children.map((child) => drawBox(child, look)),
  ];
}

/** Only the rectangles, for the minimap. @type {(box: Box, look: Look) => Child} */
export function drawOutline(box, look) {
  return box.children
    .map((child) =>
      look.isOpen(child)
        ? [svg("rect", { ...child.area, class: "etx-minimap-open" }), drawOutline(child, look)]
        : svg("rect", { ...child.area, class: look.reading(child).blame && "etx-minimap-blamed" }),
    )
    .flat(9);
}

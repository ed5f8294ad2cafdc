import { card, emptyState, fill, h } from "./dom.js";
import { counted, formatError, formatInteger, formatText, statusLabel } from "./format.js";
import { SELECTION } from "./model.js";

const MOST_NAMES = 2;

/** @type {(label: string, ...content: Child[]) => HTMLElement} */
const step = (label, ...content) => h("li", {}, h("span", {}, label), h("div", {}, content));

/** @type {(...content: Child[]) => HTMLElement} */
const dim = (...content) => h("span", { class: "etx-dim" }, content);

/**
 * The last few names, which are nearest to the tensor, and a button for the rest.
 * @param {string[]} names
 * @param {(name: string) => Child} chip
 */
function chips(names, chip) {
  const list = h("span", { class: "etx-chips" });
  if (names.length <= MOST_NAMES + 1) return fill(list, names.map(chip));
  const more = h(
    "button",
    { class: "etx-link", onclick: () => fill(list, names.map(chip)) },
    `${names.length - MOST_NAMES} more`,
  );
  return fill(list, names.slice(-MOST_NAMES).map(chip), more);
}

/**
 * @param {import("./model.js").Model} model
 * @param {Frame[]} frames Outermost first.
 * @param {string} source The user's own line among them.
 */
function sourceStep(model, frames, source) {
  /** @param {Frame} frame */
  const place = (frame) => `${frame.file}:${frame.line}`;
  /** @param {Frame} frame */
  const entry = (frame) =>
    h("span", { title: place(frame) }, h("b", {}, model.short(place(frame))), dim(` in ${frame.function}`));
  const own = frames.findLast((frame) => place(frame) === source);
  const stack = frames.map((frame) => [
    h("div", { class: "etx-dim" }, `${place(frame)} in ${frame.function}`),
    frame.text && h("pre", {}, frame.text.trim()),
  ]);
  return [
    own ? entry(own) : h("b", {}, source),
    frames.length > 0 &&
      h("details", {}, h("summary", {}, `Stack, ${counted(frames.length, "frame")}`), stack),
  ];
}

/** @type {(row: Row, handles: number[]) => Child} */
function instructionStep(row, handles) {
  const details = [
    row.method,
    row.run != null && `run ${row.run}`,
    row.output != null && `output ${row.output}`,
    handles.length > 3
      ? `${handles.length} debug handles`
      : handles.length && `debug handle ${formatText(handles)}`,
    row.evidence === "by handle" && "which may run only some of these nodes",
    row.pairing && `pairing: ${row.pairing}`,
  ];
  return (
    row.instruction != null &&
    step(
      "Instruction",
      h("b", {}, row.instruction),
      ` on ${row.backend}`,
      dim(", ", details.filter(Boolean).join(", ")),
    )
  );
}

/** @param {Row} row */
function figures(row) {
  /** @type {[string, string, unknown][]} */
  const entries = [
    ["Own error", formatError(row.own_rel_l2), true],
    [row.has_tolerance ? "Tolerance" : "Rounding explains", formatError(row.allowance), true],
    ["Accumulated", formatError(row.rel_l2), true],
    ["Max absolute", formatError(row.max_abs), true],
    [
      "NaN or ∞",
      `${formatInteger(row.nonfinite)} (reference ${formatInteger(row.reference_nonfinite)})`,
      row.nonfinite || row.reference_nonfinite,
    ],
    ["Quantization steps", formatInteger(row.own_max_steps), row.own_max_steps != null],
  ];
  const shown = entries.filter((entry) => entry[2]);
  return h(
    "dl",
    { class: "etx-facts" },
    shown.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}

/**
 * Says how the row relates to the selected node, module or line.
 * @param {import("./model.js").Model} model
 * @param {Place} place
 * @param {GraphNode[]} nodes
 */
function relation(model, place, nodes) {
  const [{ node, aten, module, line }, rows] = [place, model.related(place)];
  const name = h("code", {}, node ?? aten ?? module ?? model.short(line ?? ""));
  if (!nodes.length) return [name, " became no node of the edge graph. "];
  if (!rows.size) return [name, " has no row of its own. "];
  const holds = module || line ? ` has ${counted(nodes.length, "node")}.` : "";
  if (rows.size > 1) return [name, holds, ` This is the worst of its ${counted(rows.size, "row")}. `];
  return [
    name,
    holds,
    [...rows][0].partition ? " The row is of the whole partition. " : " This is its row. ",
  ];
}

/** The selected row's finding, and the way from the user's line to the instruction. @param {Context} context */
export function provenance({ model, store, select }) {
  const title = h("div", { class: "etx-title" });
  const body = h("div", { class: "etx-body" });

  function draw() {
    const { row, graph, nodes, isFocused } = model.selected(store.state);
    if (!row && !isFocused) {
      fill(title, h("h3", {}, "Selection"));
      fill(body, emptyState("Select a row, a node or a line."));
      return;
    }
    /** @param {"node" | "aten"} kind */
    const chip = (kind) => (/** @type {string} */ name) =>
      h(
        "button",
        {
          class: "etx-chip",
          "aria-current": store.state[kind] === name,
          onclick: () => select({ [kind]: name }),
        },
        name,
      );
    const shown = row && graph && !isFocused ? graph.ofRow(row) : nodes;
    /** @type {<K extends keyof GraphNode>(key: K, among?: GraphNode[]) => NonNullable<GraphNode[K]>[]} */
    const distinct = (key, among = shown) =>
      /** @type {any} */ (
        [...new Set(among.map((node) => node[key]))].filter((value) => value || value === 0)
      );
    const sources = store.state.line ? [store.state.line] : distinct("source", nodes);
    const source = sources[0] ?? (isFocused ? "" : row?.source);
    const traced = nodes.findLast((node) => node.frames.some((at) => model.lines[at] === source));
    const frames = (traced?.frames ?? []).map((at) => model.page.frames[at]);
    const modules = distinct("module");
    const isOne = isFocused && distinct("aten_op").length === 1 && modules.length <= 1;
    const isOwn = row && nodes.length === 1 && !row.partition && nodes[0].outputs.includes(row.value);
    const back =
      row &&
      h("button", { class: "etx-link", onclick: () => select({ row: row.row }) }, `Select row ${row.row}`);

    fill(
      title,
      statusLabel(row?.status),
      h("h3", {}, isOne ? nodes[0].aten_op : (row?.op ?? "Selection")),
      h("code", {}, isOne ? modules[0] : row?.module),
      row && h("span", { class: "etx-dim etx-push" }, `row ${row.row}`),
    );
    fill(
      body,
      isFocused && !isOwn && h("p", { class: "etx-visiting" }, relation(model, store.state, nodes), back),
      [...new Set([...(graph?.marksOf(nodes) ?? []).map(({ text }) => text), row?.finding])].map(
        (text) => text && h("p", { class: "etx-finding" }, text),
      ),
      row && model.compared && figures(row),
      h(
        "ol",
        { class: "etx-steps" },
        step(
          "Source",
          sources.length > 1
            ? dim(`${sources.length} lines, marked in the source view`)
            : source
              ? sourceStep(model, frames, source)
              : dim(model.page.left_out?.source || "The record has no source line here."),
        ),
        distinct("aten_node").length > 0 && step("ATen", chips(distinct("aten_node"), chip("aten"))),
        shown.length > 0 && step("Edge", chips(distinct("name"), chip("node"))),
        row &&
          (!isFocused || nodes.some((node) => node.instruction === row.instruction)) &&
          instructionStep(row, isFocused ? distinct("handle") : (row.debug_handles ?? [])),
      ),
      row &&
        row.suspects?.length > 0 &&
        h("p", { class: "etx-suspects" }, dim("Could also be "), chips(row.suspects, chip("aten"))),
    );
  }

  store.watch(SELECTION, draw);
  return card("selection", title, body);
}

import { card, emptyState, fill, h } from "./dom.js";
import { counted, formatError, formatInteger, formatText, shortSource, statusLabel } from "./format.js";

const MOST_NAMES = 4;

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
 * @param {Frame[]} frames Outermost first.
 * @param {string} source The user's own line among them.
 */
function sourceStep(frames, source) {
  /** @param {Frame} frame */
  const place = (frame) => `${frame.file}:${frame.line}`;
  /** @param {Frame} frame */
  const entry = (frame) => [
    h("div", { title: place(frame) }, h("b", {}, shortSource(place(frame))), dim(` in ${frame.function}`)),
    frame.text && h("pre", {}, frame.text.trim()),
  ];
  const own = frames.findLast((frame) => shortSource(place(frame)) === shortSource(source));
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

/**
 * Every line that a partition computes: any of them may be the wrong one.
 * @param {GraphNode[]} members One for each line.
 * @param {Frame[]} frames
 * @param {(node: GraphNode) => void} visit
 */
function partitionLines(members, frames, visit) {
  const lines = members.map((node) => {
    const frame = node.frames
      .map((at) => frames[at])
      .findLast(({ file, line }) => `${file}:${line}` === node.source);
    const attributes = { title: `${node.source}\n${frame?.text ?? ""}`, onclick: () => visit(node) };
    return h("button", attributes, h("b", {}, shortSource(node.source)), " ", h("code", {}, frame?.text));
  });
  return [dim(`${members.length} lines, computed together`), h("div", { class: "etx-lines" }, lines)];
}

/** @param {Row} row */
function figures(row) {
  /** @type {[string, string, unknown][]} */
  const entries = [
    ["Own error", formatError(row.own_rel_l2), true],
    ["Rounding explains", formatError(row.allowance), true],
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

/** The selected row's finding, and the way from the user's line to the instruction. @param {Context} context */
export function provenance({ model, store }) {
  const title = h("div", { class: "etx-title" });
  const body = h("div", { class: "etx-body" });

  function draw() {
    const { row, graph, node } = model.selected(store.state);
    if (!row) {
      fill(title, h("h3", {}, "Selection"));
      fill(body, emptyState("Select a row, or a point of the chart."));
      return;
    }
    const visiting = node?.name === store.state.node ? node : null;
    /** @type {(name: string, target: GraphNode | undefined) => Child} */
    const chip = (name, target) =>
      target
        ? h(
            "button",
            {
              class: "etx-chip",
              "aria-current": target === node,
              onclick: () => store.set(model.placeOf(target, row)),
            },
            name,
          )
        : h("span", { class: "etx-chip" }, name);
    /** @param {string} name */
    const atenChip = (name) =>
      chip(
        name,
        node?.aten_node === name ? node : graph?.nodes.findLast((other) => other.aten_node === name),
      );
    const source = (visiting ? visiting.source : row.source) ?? "";
    const frames = (node?.frames ?? []).map((at) => model.page.frames[at]);
    const module = visiting ? visiting.module : row.module;
    const members =
      row.partition && !visiting ? row.edge_nodes.flatMap((name) => graph?.byName.get(name) ?? []) : [];
    const lines = new Map(members.filter((member) => member.source).map((member) => [member.source, member]));
    const foreign = visiting && visiting.instruction !== row.instruction;
    const atenNodes = foreign ? [visiting.aten_node ?? ""].filter(Boolean) : (row.aten_nodes ?? []);
    const edgeNodes = foreign ? [visiting.name] : (row.edge_nodes ?? []);
    const handles = foreign
      ? [visiting.handle].filter((handle) => handle !== null)
      : (row.debug_handles ?? []);
    const { instruction, backend } = foreign ? visiting : row;
    const place = [
      row.method,
      row.run != null && `run ${row.run}`,
      !foreign && row.output != null && `output ${row.output}`,
    ];

    fill(
      title,
      statusLabel(row.status),
      h("h3", {}, row.op),
      h("code", {}, row.module),
      h("span", { class: "etx-dim etx-push" }, `row ${row.row}`),
    );
    fill(
      body,
      row.finding && h("p", { class: "etx-finding" }, row.finding),
      model.compared && figures(row),
      visiting &&
        h(
          "p",
          { class: "etx-visiting" },
          "Showing the origin of ",
          h("code", {}, visiting.name),
          model.compared && !model.rowLogging(visiting, row) ? ", which has no logged tensor. " : ". ",
          h("button", { class: "etx-link", onclick: () => store.select(row.row) }, `Back to row ${row.row}`),
        ),
      h(
        "ol",
        { class: "etx-steps" },
        step(
          "Source",
          lines.size > 1
            ? partitionLines([...lines.values()], model.page.frames, (target) =>
                store.select(row.row, target.name),
              )
            : source || frames.length
              ? sourceStep(frames, source)
              : dim(model.page.left_out?.source || "The record has no source line here."),
        ),
        visiting && module && step("Module", h("code", {}, module)),
        atenNodes.length > 0 && step("ATen", chips(atenNodes, atenChip)),
        edgeNodes.length > 0 &&
          step(
            "Edge",
            chips(edgeNodes, (name) => chip(name, graph?.byName.get(name))),
          ),
        instruction != null &&
          step(
            "Instruction",
            h("b", {}, instruction),
            ` on ${backend}`,
            dim(", ", place.filter(Boolean).join(", ")),
            handles.length > 0 &&
              h(
                "span",
                { class: "etx-dim", title: formatText(handles) },
                handles.length > 3
                  ? `, ${handles.length} debug handles`
                  : `, debug handle ${formatText(handles)}`,
              ),
            !foreign && row.evidence === "by handle" && dim(", which may run only some of these nodes"),
            !foreign && row.pairing && dim(`, pairing: ${row.pairing}`),
          ),
      ),
      row.suspects?.length > 0 &&
        h("p", { class: "etx-suspects" }, dim("Could also be "), chips(row.suspects, atenChip)),
    );
  }

  store.watch(["row", "node"], draw);
  return card("selection", title, body);
}

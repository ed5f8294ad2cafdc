import { card, dropdown, emptyState, fill, h } from "./dom.js";
import { Grid } from "./grid.js";
import { SELECTION, lineOf, sizeOf } from "./model.js";
import { Shares, backendsText, errorMark, read } from "./readings.js";
import { sorted } from "./sorting.js";

/** Without a number, it is a file's heading. @typedef {{number: number | null, text: string, place: string}} Line */

const LINE_HEIGHT = 20;
const BLAME = { culprit: ["✕", "Computes a culprit"], suspect: ["?", "A suspect"] };

/**
 * A file that is at hand is shown whole. The lines that the record holds of the others are shown together.
 * @param {import("./model.js").Model} model
 * @param {string[]} files
 * @param {string} chosen
 * @returns {Line[]}
 */
function linesOf(model, files, chosen) {
  const { page } = model;
  const whole = new Map(page.files);
  /** @type {(file: string, number: number, text: string) => Line} */
  const line = (file, number, text) => ({ number, text, place: `${file}:${number}` });
  if (whole.has(chosen)) return whole.get(chosen)?.map((text, at) => line(chosen, at + 1, text)) ?? [];
  return files
    .filter((file) => !whole.has(file))
    .flatMap((file) => {
      const texts = new Map(
        page.frames.filter((frame) => frame.file === file).map((frame) => [frame.line, frame.text]),
      );
      const lines = [...texts].sort(([a], [b]) => a - b).map(([number, text]) => line(file, number, text));
      return [{ number: null, text: model.short(file), place: file }, ...lines];
    });
}

/** The model's code, with what is known of each line beside it. @param {Context} context */
export function sourceView({ host, model, store, select, signal }) {
  const { page } = model;
  const title = h("h3", {}, "Source");
  const sources = new Set(
    page.graphs.flatMap(([, { nodes }]) => nodes.columns.find(([key]) => key === "source")?.[1]),
  );
  const files = [
    ...new Set(page.frames.filter((frame) => sources.has(lineOf(frame))).map(({ file }) => file)),
  ];
  if (!files.length)
    return card("source", title, emptyState(page.left_out?.source || "The record has no source lines."));

  const remark = h("span", { class: "etx-dim etx-push" });
  let [file, drawnAs] = [files[0], ""];
  /** The lines of the selected nodes. @type {Set<string>} */
  let marked = new Set();
  /** @type {string | undefined} */
  let current;
  /** @type {Share[] | null} */
  let times = null;
  const grid = new Grid({
    label: "Source",
    rowHeight: LINE_HEIGHT,
    signal,
    isSelected: ({ place }) => place === current,
    isRelated: ({ place }) => marked.has(place),
    onPick: ({ place }) => model.lines.includes(place) && select({ line: place }),
    onSort: () => refresh(true),
  });
  const menu = dropdown(
    "File",
    files.map((name) => [name, model.short(name)]),
    file,
    (chosen) => {
      file = chosen;
      refresh();
      grid.followSelection(({ place }) => place.startsWith(file));
    },
  );

  function refresh(again = false) {
    const { run, graph } = model.selected(store.state);
    if (!graph || (drawnAs === (drawnAs = [file, graph.method, run].join()) && !again)) return;
    const shares = times && new Shares(graph, times);
    const items = linesOf(model, files, file).map((line, position) => {
      const nodes = graph.ofLine(line.place);
      const reading = read(graph, nodes, run);
      const own = errorMark(reading, reading.own, "own_rel_l2");
      return {
        ...line,
        position,
        nodes,
        reading,
        own,
        time: shares?.of(nodes),
        backend: backendsText(reading),
      };
    });
    /** @typedef {(typeof items)[number]} Item */
    /** @type {(mark: {text: string, heat: number} | undefined, hue: string) => Child} */
    const heated = (mark, hue) =>
      mark?.text &&
      h(
        "div",
        { class: "etx-heated", style: `--etx-hue:var(--etx-${hue});--etx-heat:${60 * mark.heat}%` },
        mark.text,
      );
    /** @type {(key: "backend" | "text") => number} */
    const longest = (key) => items.reduce((most, item) => Math.max(most, item[key].length), 0);
    /** @type {(import("./grid.js").GridColumn | false)[]} */
    const columns = [
      model.compared && {
        ...{ key: "own", label: "Own error", width: 84, numeric: true },
        help: "The worst among the line's nodes. In parentheses: that of a partition which holds more.",
        cell: (/** @type {Item} */ { own }) => heated(own, "orange"),
      },
      page.shares.includes("time") && {
        ...{ key: "time", label: "Time", width: 76, numeric: true, help: "Share of a typical run" },
        cell: (/** @type {Item} */ { time }) => heated(time, "blue"),
      },
      {
        ...{
          key: "backend",
          label: "Backend",
          width: Math.max(70, 18 + 6.6 * longest("backend")),
          style: "etx-dim",
        },
        cell: (/** @type {Item} */ { backend }) => backend,
      },
      {
        ...{
          key: "number",
          label: "Line",
          width: 62,
          numeric: true,
          descendingFirst: false,
          style: "etx-dim",
        },
        cell: (/** @type {Item} */ { number, reading: { blame } }) => [
          blame && h("b", { class: "etx-bad", title: BLAME[blame][1] }, `${BLAME[blame][0]} `),
          number,
        ],
      },
      {
        ...{
          key: "text",
          label: "",
          width: 20 + 7.3 * Math.min(longest("text"), 160),
          grow: 1,
          style: "etx-code",
        },
        cell: (/** @type {Item} */ { number, text, nodes, reading }) =>
          number === null
            ? h("b", {}, text)
            : h("span", { class: reading.blame ? "etx-blamed" : !nodes.length && "etx-dim" }, text),
      },
    ];
    const { order } = grid;
    /** @param {Item} item */
    const valueOf = (item) =>
      ({ own: sizeOf(item.reading.own?.own_rel_l2), time: item.time?.heat, backend: item.backend })[
        order?.key ?? ""
      ] ?? item.position;
    grid.show(
      columns.filter((column) => column !== false),
      order ? sorted(items, valueOf, order.descending) : items,
    );
    const isWhole = page.files.some(([name]) => name === file);
    fill(remark, !isWhole && "The lines that the record holds");
    menu.value = menu.title = file;
  }

  store.watch(SELECTION, () => {
    const { row, nodes } = model.selected(store.state);
    marked = new Set(nodes.map((node) => node.source));
    current =
      store.state.line ??
      (marked.size === 1 || !marked.has(row?.source ?? "") ? nodes.at(-1)?.source : undefined);
    const shown = current ?? row?.source;
    const wanted = page.frames.find((frame) => lineOf(frame) === shown)?.file ?? "";
    if (files.includes(wanted)) file = wanted;
    refresh();
    grid.followSelection(({ place }) => place === shown);
  });
  if (page.shares.includes("time")) {
    host.part("shares-time").then(
      (shares) => ((times = shares), refresh(true)),
      (error) => fill(remark, error.message),
    );
  }
  return card("source", [title, menu, remark], grid.element);
}

import { Axes, SHAPES, linearScale, series } from "./axes.js";
import { card, dropdown, fill, h, svg } from "./dom.js";
import { formatInteger, shortOp } from "./format.js";
import { chosenMetric } from "./metrics.js";

/** @type {Record<string, string>} */
const KEY_HELP = {
  Own: "What this node added: the device against the reference run from the nearest logged tensors",
  Accumulated: "The device against the reference run from the model's inputs",
  Allowance: "The own error that rounding explains",
  Culprit: "More own error than rounding explains",
  Partition: "Computed by a delegate",
  Unchecked: "Logged, but not compared",
};
const STEPS = 1000;
const MOST_POINTS = 400;
const MOST_MARKED_RUNS = 12;
const DRAG_PIXELS = 6;

/**
 * The highest row of each stretch, so that thinning a long run never hides a peak.
 * @param {Row[]} rows
 * @param {(number | null)[]} heights
 */
function thinned(rows, heights = []) {
  const known = rows.filter(({ row }) => heights[row] != null);
  const stretch = Math.ceil(known.length / MOST_POINTS);
  const kept = [];
  for (let at = 0; at < known.length; at += stretch)
    kept.push(
      known
        .slice(at, at + stretch)
        .reduce((a, b) => (Number(heights[b.row]) > Number(heights[a.row]) ? b : a)),
    );
  return kept.map(({ row }) => ({ row, height: Number(heights[row]) }));
}

/** Joins the partitions that are too close to tell apart. @type {(spans: [number, number][], gap: number) => number[][]} */
function merged(spans, gap) {
  /** @type {number[][]} */
  const kept = [];
  for (const [start, end] of spans) {
    const last = kept.at(-1);
    if (last && start - last[1] < gap) last[1] = end;
    else kept.push([start, end]);
  }
  return kept;
}

/** A labeled rule where each run begins, if there are several and they have room. @type {(rows: Row[], pen: import("./axes.js").Pen) => Child} */
function runStarts(rows, { x, top, bottom }) {
  const starts = rows.filter((row, at) => row.run !== rows[at - 1]?.run);
  return (starts.length > 1 && starts.length <= MOST_MARKED_RUNS ? starts : []).map(({ row, run }) => [
    svg("path", { class: "etx-run-start", d: `M${x(row - 0.5)},${top} V${bottom}` }),
    svg("text", { x: x(row - 0.5) + 3, y: top + 8, "text-anchor": "start" }, `run ${run}`),
  ]);
}

/** Draws the chart that error_chart.py describes, for the rows that pass the filters. @param {Context} context */
export function errorChart(context) {
  const { host, model, store, select, signal } = context;
  const axes = new Axes(signal);
  const legend = h("div", { class: "etx-legend" });
  const marker = h("div", { class: "etx-marker" });
  const band = h("div", { class: "etx-band", hidden: true });
  const reset = h("button", { class: "etx-link etx-reset", onclick: () => show(null) }, "Reset zoom");
  /** @type {[number, number] | null} */
  let zoom = null;
  let range = [0, 1];
  /** @type {{row: number, height: number}[]} */
  let points = [];

  /** @param {[number, number] | null} wanted */
  async function show(wanted) {
    zoom = wanted;
    reset.hidden = !zoom;
    element.setAttribute("aria-busy", "true");
    const { metric } = store.state;
    try {
      const chart = await host.part(`chart-${model.page.metrics.findIndex(({ key }) => key === metric)}`);
      if (metric === store.state.metric) draw(chart);
    } catch (error) {
      fill(legend, String(error));
    }
    element.setAttribute("aria-busy", "false");
  }

  /** @param {Chart} chart */
  function draw({ heights, ticks, partitions, exact, broken }) {
    const { visible } = store.state;
    const [first, last] = [visible[0]?.row ?? 0, visible.at(-1)?.row ?? 0];
    const padding = 0.5 + (last - first) / 80;
    const [low, high] = (range = zoom ?? [first - padding, last + padding]);
    const rows = visible.filter(({ row }) => row >= low && row <= high);
    /** @param {string} status */
    const withStatus = (status) => rows.filter((row) => row.status === status);
    const [own, accumulated, allowance] = ["Own", "Accumulated", "Allowance"].map((name) =>
      thinned(rows, heights[name]),
    );
    const culprits = thinned(withStatus("culprit"), heights.Own ?? heights.Accumulated);
    const unchecked = thinned(withStatus("unchecked"), Array(model.rows.length).fill(0.97 * STEPS));
    const spans = merged(
      partitions.filter(([start, end]) => end >= low && start <= high),
      (high - low) / MOST_POINTS,
    );
    points = [...culprits, ...own, ...accumulated, ...unchecked];
    const size = rows.length > 150 ? 2.2 : rows.length > 60 ? 3 : 3.6;

    axes.show(linearScale(low, high, formatInteger, 1), { share: (step) => step / STEPS, ticks }, (pen) => {
      const { x, y, top, bottom } = pen;
      /** @type {(among: typeof points, shape: string, radius: number) => string[]} */
      const shapes = (among, shape, radius) =>
        among.map(({ row, height }) => SHAPES[shape](x(row), y(height), radius));
      /** Exact results are hollow, and NaN is a cross. @type {(among: typeof points, hue: string, shape: string, radius: number) => Child} */
      const errors = (among, hue, shape, radius) => [
        series(
          `etx-solid etx-${hue}`,
          shapes(
            among.filter(({ height }) => height !== exact && height !== broken),
            shape,
            radius,
          ),
        ),
        series(
          `etx-hollow etx-${hue}`,
          shapes(
            among.filter(({ height }) => height === exact),
            shape,
            radius,
          ),
        ),
        series(
          `etx-hollow etx-${hue}`,
          shapes(
            among.filter(({ height }) => height === broken),
            "cross",
            radius,
          ),
        ),
      ];
      // The line skips exact rows, such as a transposed weight, or it would zigzag to the floor.
      const trend = accumulated.filter(({ height }) => height !== exact);
      placeMarker(pen);
      return [
        series(
          "etx-span",
          spans.map(
            ([a, b]) =>
              `M${x(Math.max(low, a - 0.44))},${top} H${x(Math.min(high, b + 0.44))} V${bottom} H${x(Math.max(low, a - 0.44))}z`,
          ),
        ),
        runStarts(rows, pen),
        series("etx-hollow etx-dim", shapes(allowance, "dash", size)),
        series(
          "etx-hollow etx-blue",
          trend.map(({ row, height }, at) => `${at ? "L" : "M"}${x(row)},${y(height)}`),
        ),
        errors(accumulated, "blue", "circle", size - 1),
        errors(own, "orange", "diamond", size),
        series("etx-hollow etx-bad etx-rings", shapes(culprits, "circle", 7)),
        series("etx-solid etx-dim", shapes(unchecked, "triangle", 3)),
      ];
    });
    const drawn = {
      Own: own,
      Accumulated: accumulated,
      Allowance: allowance,
      Culprit: culprits,
      Partition: spans,
      Unchecked: unchecked,
    };
    const keys = Object.entries(drawn).filter(([, items]) => items.length);
    fill(
      legend,
      keys.map(([key]) =>
        h("span", { title: KEY_HELP[key] }, h("i", { class: `etx-key-${key.toLowerCase()}` }), key),
      ),
    );
  }

  function placeMarker(pen = axes.pen) {
    const row = store.state.row ?? NaN;
    marker.hidden = !(pen && row >= range[0] && row <= range[1]);
    if (pen) marker.style.cssText = `translate:${pen.x(row)}px ${pen.top}px;height:${pen.bottom - pen.top}px`;
  }

  /** @param {PointerEvent} event */
  function nearest({ clientX, clientY }) {
    const { pen } = axes;
    const { left, top } = axes.element.getBoundingClientRect();
    if (!pen || !points.length) return { x: clientX - left };
    /** @param {(typeof points)[number]} point */
    const distance = ({ row, height }) =>
      Math.hypot(pen.x(row) - clientX + left, (pen.y(height) - clientY + top) / 4);
    return {
      x: clientX - left,
      row: model.rows[points.reduce((a, b) => (distance(b) < distance(a) ? b : a)).row],
    };
  }

  /** Where the pointer went down. @type {number | null} */
  let start = null;
  /** A click selects only once it cannot be the first half of a double click, which resets a zoom. */
  let pendingClick = 0;
  axes.element.addEventListener("pointerdown", (event) => {
    start = nearest(event).x;
    axes.element.setPointerCapture(event.pointerId);
  });
  axes.element.addEventListener("pointermove", (event) => {
    const { x, row } = nearest(event);
    band.hidden = start === null || Math.abs(x - start) < DRAG_PIXELS;
    if (start !== null) band.style.cssText = `left:${Math.min(x, start)}px;width:${Math.abs(x - start)}px`;
    if (!row) return;
    const { own, key, format } = chosenMetric(context);
    const values = own ? `own ${format(row[own])}, accumulated ${format(row[key])}` : format(row[key]);
    axes.say(x, [
      [h("b", {}, `${row.row} ${shortOp(row.op)} `), row.status],
      row.module,
      model.short(row.source),
      values,
    ]);
  });
  axes.element.addEventListener("pointerup", (event) => {
    const { x, row } = nearest(event);
    const [from, pen] = [start, axes.pen];
    [start, band.hidden] = [null, true];
    if (from === null || !pen) return;
    clearTimeout(pendingClick);
    /** @param {number} pixel */
    const rowAt = (pixel) => (pixel - pen.x(0)) / (pen.x(1) - pen.x(0));
    if (Math.abs(x - from) >= DRAG_PIXELS) show([rowAt(Math.min(x, from)), rowAt(Math.max(x, from))]);
    else if (row) pendingClick = setTimeout(() => select({ row: row.row }), zoom ? 400 : 0);
  });
  axes.element.addEventListener("dblclick", () => zoom && (clearTimeout(pendingClick), show(null)));

  /** @type {[string, string][]} */
  const options = model.page.metrics.map(({ key, label }) => [key, label]);
  const menu = dropdown("Metric", options, store.state.metric, (metric) => store.set({ metric }));
  const title = h("h3", { title: "Click a point to select it, and drag to zoom" }, "Error by node");
  const element = card(
    "chart",
    [title, menu, legend],
    h("div", { class: "etx-chart-area" }, marker, axes.element, band, reset),
  );
  store.watch(["visible"], () => show(null));
  store.watch(["metric"], () => show(zoom));
  store.watch(["row"], () => placeMarker());
  return element;
}

import { csvButton } from "./csv.js";
import { dropdown, emptyState, fill, h, switcher } from "./dom.js";
import { counted, formatElement, formatError, formatInteger, formatNumber, unravel } from "./format.js";
import { difference } from "./heat_maps.js";
import { revive } from "./model.js";
import { Plot } from "./plot.js";
import { color } from "./theme.js";

const PAGES = ["Values", "Differences", "By channel", "By magnitude", "Worst"];

/** @type {(data: object[], xaxis: object, yaxis: object) => Figure} */
const figure = (data, xaxis, yaxis) => ({
  data,
  layout: {
    xaxis: { showgrid: false, ...xaxis },
    yaxis: { nticks: 5, ticksuffix: " ", ...yaxis },
    bargap: 0.08,
    hovermode: "x unified",
    showlegend: data.length > 1,
    legend: { x: 1, xanchor: "right" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
  },
});

/**
 * @param {Histogram} histogram
 * @param {string} title
 */
function histogramFigure({ low, width, counts }, title) {
  const data = Object.entries(counts).map(([name, y]) => {
    const x = y.map((_, at) => low + (at + 0.5) * width);
    if (name !== "reference")
      return { name, x, y, type: "bar", marker: { color: color("orange"), opacity: 0.7 } };
    return {
      name,
      x,
      y,
      mode: width ? "lines" : "markers",
      line: { color: color("blue"), shape: "hvh", width: 1.5 },
    };
  });
  // A few wrong elements beside thousands of right ones would have no height on a linear axis.
  const bars = counts.difference ?? counts.device;
  const peaked = Math.max(...bars) > 0.4 * bars.reduce((a, b) => a + b, 0);
  const scale = peaked ? { type: "log", dtick: 1, range: [-0.3, null] } : {};
  return figure(
    data,
    { title: { text: title } },
    { title: { text: "elements" }, exponentformat: "SI", ...scale },
  );
}

/** @param {TensorView["channels"][number]} channels */
function channelFigure({ axis, step, max, mean, nonfinite }) {
  const x = max.map((_, at) => at * step);
  const top = Math.max(...max) * 1.1 || 1;
  const data = [
    { name: "max", x, y: max, type: "bar", marker: { color: color("orange"), opacity: 0.7 } },
    { name: "mean", x, y: mean, mode: "lines", line: { color: color("blue"), shape: "hvh", width: 1.5 } },
    {
      name: "NaN or ∞",
      x: nonfinite,
      y: nonfinite.map(() => top),
      mode: "markers",
      hoverinfo: "name",
      marker: { symbol: "x", color: color("red") },
    },
  ];
  const text = `index on axis ${axis}${step > 1 ? `, ${step} to a bar` : ""}`;
  return figure(
    data.filter((trace) => trace.x.length),
    { title: { text }, dtick: x.length < 10 ? 1 : undefined },
    { title: { text: "absolute error" } },
  );
}

/** @param {TensorView["magnitude"]} bins */
function magnitudeFigure({ magnitude: x, mean, max }) {
  const data = [
    { name: "max", x, y: max, mode: "markers", marker: { color: color("orange"), symbol: "diamond" } },
    { name: "mean", x, y: mean, mode: "lines", line: { color: color("blue"), width: 1.5 } },
  ];
  /** @type {(text: string, values: number[]) => object} */
  const axis = (text, values) => {
    const positive = values.filter((value) => value > 0);
    const decades = Math.log10(Math.max(...positive) / Math.min(...positive));
    return {
      type: "log",
      title: { text },
      dtick: decades > 1.5 ? Math.ceil(decades / 5) : undefined,
    };
  };
  return figure(data, axis("magnitude of the reference", x), axis("absolute error", [...max, ...mean]));
}

/**
 * @param {TensorView} view
 * @param {number[]} shape
 */
function worstElements(view, shape) {
  const rows = view.worst.map((element) => {
    const [device, reference] = [revive(element.device), revive(element.reference)];
    const index = `[${unravel(element.at, shape).join(", ")}]`;
    return { index, reference, device, difference: difference(device, reference) };
  });
  const head = h(
    "tr",
    {},
    ["Index", "Reference", "Device", "Difference"].map((label) => h("th", {}, label)),
  );
  const lines = rows.map((row) => {
    const cells = [
      row.index,
      formatElement(row.reference),
      formatElement(row.device),
      formatNumber(row.difference),
    ];
    return h(
      "tr",
      {},
      cells.map((text) => h("td", {}, text)),
    );
  });
  const table = h(
    "div",
    { class: "etx-worst", tabindex: 0 },
    h("table", {}, h("thead", {}, head), h("tbody", {}, lines)),
  );
  return {
    table,
    csv: csvButton("worst elements", ["index", "reference", "device", "difference"], () => rows),
  };
}

/** Statistics of the whole tensor, one at a time. The choice stays as the selection moves. @param {Context} context */
export function tensorStatistics(context) {
  const plot = new Plot(context);
  const controls = h("div", { class: "etx-push" });
  const content = h("div", { class: "etx-statistic" });
  const caption = h("p", { class: "etx-caption" });
  let page = PAGES[0];
  let draw = () => {};
  const pages = switcher("etx-subtabs", PAGES, page, (chosen) => {
    page = chosen;
    draw();
  });
  const element = h(
    "div",
    { class: "etx-statistics" },
    h("div", { class: "etx-line" }, pages, controls),
    content,
    caption,
  );

  /** @param {Figure} shown */
  function chart(shown) {
    if (plot.element.parentNode !== content) fill(content, plot.element);
    plot.show(shown);
  }

  /**
   * @param {TensorView} view
   * @param {number[]} shape
   */
  function drawChannels({ channels }, shape) {
    if (!channels.length) return void fill(content, emptyState("The tensor has one element."));
    const usual =
      channels.find(({ axis }) => shape.length >= 4 && axis === 1) ?? channels[channels.length - 1];
    /** @type {[string, string][]} */
    const options = channels.map(({ axis }, at) => [String(at), `Axis ${axis}`]);
    fill(
      controls,
      dropdown("Channel axis", options, String(channels.indexOf(usual)), (at) =>
        chart(channelFigure(channels[Number(at)])),
      ),
    );
    chart(channelFigure(usual));
  }

  /**
   * @param {TensorView} view
   * @param {number[]} shape
   */
  function drawPage(view, shape) {
    const size = shape.reduce((a, b) => a * b, 1);
    const broken = view.values.nonfinite.device;
    fill(controls);
    fill(
      caption,
      view.compared
        ? `${formatInteger(view.differing)} of ${counted(size, "element")} differ.`
        : `${counted(size, "element")}.`,
      broken > 0 && ` NaN or infinite on the device: ${formatInteger(broken)}.`,
      page === "By magnitude" &&
        view.magnitude?.at_zero > 0 &&
        ` Where the reference is 0, the error reaches ${formatError(view.magnitude.at_zero)}.`,
    );
    if (page === "Values") chart(histogramFigure(view.values, "value"));
    else if (!view.compared) fill(content, emptyState("There is no reference to compare this tensor with."));
    else if (!view.differing) fill(content, emptyState("Every element equals the reference."));
    else if (page === "Differences") chart(histogramFigure(view.differences, "device − reference"));
    else if (page === "By channel") drawChannels(view, shape);
    else if (page === "By magnitude") chart(magnitudeFigure(view.magnitude));
    else {
      const { table, csv } = worstElements(view, shape);
      fill(content, table);
      fill(controls, csv);
    }
  }

  /** @type {(view: TensorView, shape: number[]) => void} */
  const show = (view, shape) => (draw = () => drawPage(view, shape))();
  return { element, show };
}

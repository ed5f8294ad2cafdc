import { Axes, SHAPES, linearScale, logScale, series } from "./axes.js";
import { csvButton } from "./csv.js";
import { dropdown, emptyState, fill, h, switcher } from "./dom.js";
import { counted, formatElement, formatError, formatInteger, formatNumber, unravel } from "./format.js";
import { difference } from "./heat_maps.js";
import { revive } from "./model.js";

const PAGES = ["Values", "Differences", "By channel", "By magnitude", "Worst"];

/**
 * Marks and a line over the same positions. Null stands for a chart without a finite value.
 * @typedef {object} Statistic
 * @property {number[]} x
 * @property {number} [barWidth] Without it, the marks are points.
 * @property {[string, number[]]} marks Their name and values.
 * @property {[string, number[]] | undefined} line
 * @property {number[]} [broken] Positions that hold NaN or infinity.
 * @property {import("./axes.js").Scale} across
 * @property {import("./axes.js").Scale} up
 */

/** @param {number} value */
const tick = (value) =>
  formatNumber(value)
    .replace(/(\.\d*?)0+(?=e|$)/, "$1")
    .replace(/\.(?=e|$)/, "");

/** @type {(histogram: Histogram, title: string) => Statistic | null} */
function histogramOf({ low, width, counts }, title) {
  const [name, bars] = counts.difference ? ["difference", counts.difference] : ["device", counts.device];
  const all = [...bars, ...(counts.reference ?? [])];
  if (!bars.some(Boolean)) return null;
  // A few wrong elements beside thousands of right ones would have no height on a linear axis.
  const peaked = Math.max(...bars) > 0.4 * bars.reduce((a, b) => a + b, 0);
  return {
    x: bars.map((_, at) => low + (at + 0.5) * width),
    barWidth: width,
    marks: [name, bars],
    line: counts.reference && ["reference", counts.reference],
    across: { ...linearScale(low, low + width * bars.length, tick), title },
    up: {
      ...(peaked ? logScale([1, ...all], tick) : linearScale(0, Math.max(...all), tick, 1)),
      title: "elements",
    },
  };
}

/** @type {(channels: TensorView["channels"][number]) => Statistic} */
function channelsOf({ axis, step, max, mean, nonfinite }) {
  const title = `index on axis ${axis}${step > 1 ? `, ${step} to a bar` : ""}`;
  return {
    x: max.map((_, at) => at * step),
    barWidth: step,
    marks: ["max", max],
    line: ["mean", mean],
    broken: nonfinite,
    across: { ...linearScale(-step / 2, (max.length - 0.5) * step, tick, 1), title },
    up: { ...linearScale(0, Math.max(...max) * 1.1 || 1, tick), title: "absolute error" },
  };
}

/** @type {(bins: TensorView["magnitude"]) => Statistic | null} */
function magnitudesOf({ magnitude: x, mean, max }) {
  if (!max.some(Boolean)) return null;
  const across = { ...logScale(x, tick), title: "magnitude of the reference" };
  const up = { ...logScale([...max, ...mean], tick), title: "absolute error" };
  return { x, marks: ["max", max], line: ["mean", mean], across, up };
}

/** @type {(axes: Axes, statistic: Statistic) => void} */
function drawStatistic(axes, { x: places, barWidth, marks, line, broken = [], across, up }) {
  axes.show(across, up, ({ x, y, top, bottom }) => {
    /** @type {(value: number, at: number) => string} */
    function mark(value, at) {
      if (barWidth === undefined) return SHAPES.diamond(x(places[at]), y(value), 3.5);
      const half = 0.46 * (x(places[at] + barWidth) - x(places[at])) || 8;
      return `M${x(places[at]) - half},${bottom} V${y(value)} h${2 * half} V${bottom}z`;
    }
    return [
      series("etx-solid etx-orange etx-bars", marks[1].map(mark)),
      series(
        "etx-hollow etx-blue",
        line?.[1].map((value, at) => `${at ? "L" : "M"}${x(places[at])},${y(value)}`) ?? [],
      ),
      series(
        "etx-hollow etx-bad",
        broken.map((place) => SHAPES.cross(x(place), top + 4, 3)),
      ),
    ];
  });
  axes.element.onpointermove = ({ offsetX }) => {
    const distances = places.map((place) => Math.abs(Number(axes.pen?.x(place)) - offsetX));
    const at = distances.indexOf(Math.min(...distances));
    const values = [marks, line].map((each) => each && `${each[0]} ${formatNumber(each[1][at])}`);
    axes.say(offsetX, [h("b", {}, formatNumber(places[at])), ...values]);
  };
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
  const axes = new Axes(context.signal);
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

  /** @param {Statistic | null} shown */
  function chart(shown) {
    if (!shown)
      return void fill(
        content,
        emptyState("There is nothing to draw: the values that matter are NaN, infinite or zero."),
      );
    /** @type {(style: string, name: string) => HTMLElement} */
    const key = (style, name) => h("span", {}, h("i", { class: `etx-key-${style}` }), name);
    const legend = h(
      "div",
      { class: "etx-legend" },
      key("own", shown.marks[0]),
      shown.line && key("accumulated", shown.line[0]),
    );
    fill(content, axes.element, legend);
    drawStatistic(axes, shown);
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
        chart(channelsOf(channels[Number(at)])),
      ),
    );
    chart(channelsOf(usual));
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
    if (page === "Values") chart(histogramOf(view.values, "value"));
    else if (!view.compared) fill(content, emptyState("There is no reference to compare this tensor with."));
    else if (!view.differing) fill(content, emptyState("Every element equals the reference."));
    else if (page === "Differences") chart(histogramOf(view.differences, "device − reference"));
    else if (page === "By channel") drawChannels(view, shape);
    else if (page === "By magnitude") chart(magnitudesOf(view.magnitude));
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

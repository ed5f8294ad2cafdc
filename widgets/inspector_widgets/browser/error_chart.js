import { card, dropdown, fill, h } from "./dom.js";
import { MARGIN, errorFigure } from "./error_figure.js";
import { chosenMetric, metricsOf } from "./metrics.js";
import { Plot } from "./plot.js";

/** @type {Record<string, string>} */
const KEY_HELP = {
  Own: "What this node added: the device against the reference run from the nearest logged tensors",
  Accumulated: "The device against the reference run from the model's inputs",
  Allowance: "The own error that rounding explains",
  Culprit: "More own error than rounding explains",
  Partition: "Computed by a delegate",
  Unchecked: "Logged, but not compared",
};

/** @param {Context} context */
export function errorChart(context) {
  const { model, store } = context;
  /** @type {[number, number] | null} */
  let zoom = null;
  /** @type {[number, number]} */
  let range = [0, 1];

  const plot = new Plot(context, {
    plotly_click: ({ points }) => store.select(points[0].x),
    plotly_relayout(change) {
      if ("xaxis.range[0]" in change) zoomTo([change["xaxis.range[0]"], change["xaxis.range[1]"]]);
      else if (change["xaxis.autorange"]) zoomTo(null);
    },
  });
  // Plain HTML above the chart: moving it costs nothing, where plotly would redraw every point.
  const marker = h("div", { class: "etx-marker" });
  const lane = h("div", { class: "etx-marker-lane" }, marker);
  lane.style.inset = `${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`;
  const legend = h("div", { class: "etx-legend" });
  const reset = h("button", { class: "etx-link etx-reset", onclick: () => zoomTo(null) }, "Reset zoom");

  /** @param {[number, number] | null} wanted */
  function zoomTo(wanted) {
    zoom = wanted;
    const { visible } = store.state;
    const [first, last] = [visible[0]?.row ?? 0, visible.at(-1)?.row ?? 0];
    const padding = 0.5 + (last - first) / 80;
    range = zoom ?? [first - padding, last + padding];
    const rows = visible.filter(({ row }) => row >= range[0] - 1 && row <= range[1] + 1);
    const metric = chosenMetric(context);
    const figure = errorFigure(rows, metric, range);
    const keys = Object.keys(KEY_HELP).filter((key) => figure.data.some(({ name }) => name === key));
    fill(
      legend,
      metric.axis && h("span", {}, `Plotted as ${metric.axis}`),
      keys.map((key) =>
        h("span", { title: KEY_HELP[key] }, h("i", { class: `etx-key-${key.toLowerCase()}` }), key),
      ),
    );
    reset.hidden = !zoom;
    plot.show(figure);
    placeMarker();
  }

  function placeMarker() {
    const share = ((store.state.row ?? NaN) - range[0]) / (range[1] - range[0]);
    marker.hidden = !(share >= 0 && share <= 1);
    marker.style.left = `${100 * share}%`;
  }

  /** @type {[string, string][]} */
  const options = metricsOf(model).map(({ key, label }) => [key, label]);
  const menu = dropdown("Metric", options, store.state.metric, (metric) => store.set({ metric }));
  store.watch(["visible"], () => zoomTo(null));
  store.watch(["metric"], () => zoomTo(zoom));
  store.watch(["row"], placeMarker);
  const header = [
    h("h3", { title: "Click a point to select it, and drag to zoom" }, "Error by node"),
    menu,
    legend,
  ];
  return card("chart", header, h("div", { class: "etx-chart-area" }, plot.element, lane, reset));
}

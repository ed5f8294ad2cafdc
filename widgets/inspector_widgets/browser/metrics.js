import { NUMBER_FORMATS } from "./format.js";

/** The metric that the chart and the table show. error_chart.py defines them. @param {Context} context */
export function chosenMetric({ model, store }) {
  const { metrics } = model.page;
  const metric = metrics.find(({ key }) => key === store.state.metric) ?? metrics[0];
  return { ...metric, format: NUMBER_FORMATS[metric?.style] };
}

/** From 0, for a relative error of 1e-8 or less, to 1 for one of 1 or more. @param {number | null} error */
export function severity(error) {
  if (!error) return Number.isNaN(error) ? 1 : 0;
  return Math.min(1, Math.max(0.02, 1 + Math.log10(error) / 8));
}

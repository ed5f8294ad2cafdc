import { formatError, formatFixed, formatNumber } from "./format.js";

/**
 * @typedef {object} Metric
 * @property {string} key The column of the accumulated error.
 * @property {string | null} own The column of the own error. A user's metric may have none.
 * @property {string} label
 * @property {(value: any) => string} format
 * @property {(value: number) => number} toError Zero where both tensors are equal, and larger where worse.
 * @property {(power: number) => string} tick The metric's value where `toError` gives ten to this power.
 * @property {string} [axis]
 * @property {boolean} [linear]
 * @property {boolean} [largerIsBetter]
 */

/** @type {(key: string, label: string, more?: Partial<Metric>) => Metric} */
const metric = (key, label, more) => ({
  key,
  own: `own_${key}`,
  label,
  format: formatError,
  toError: (value) => value,
  tick: (power) => (power === 0 ? "1" : `1e${power}`),
  ...more,
});

const BUILT_IN = [
  metric("rel_l2", "Relative L2"),
  metric("max_abs", "Max absolute"),
  metric("mean_abs", "Mean absolute"),
  metric("mse", "MSE"),
  metric("cosine", "Cosine", {
    format: formatFixed(6),
    toError: (value) => Math.max(0, 1 - value),
    axis: "1 − cosine",
    largerIsBetter: true,
  }),
  metric("sqnr_db", "SQNR (dB)", {
    format: formatFixed(1),
    toError: (value) => 10 ** (-value / 20),
    tick: (power) => `${-20 * power} dB`,
    largerIsBetter: true,
  }),
];

/** @param {import("./model.js").Model} model */
export function metricsOf({ page, rows }) {
  const names = page.custom_metrics;
  const custom = names
    .filter((name) => !(name.startsWith("own_") && names.includes(name.slice(4))))
    .map((name) =>
      metric(name, name, {
        own: names.includes(`own_${name}`) ? `own_${name}` : null,
        format: formatNumber,
        linear: rows.some((row) => row[name] < 0 || row[`own_${name}`] < 0),
      }),
    );
  return [...BUILT_IN, ...custom];
}

/** @param {Context} context */
export function chosenMetric({ model, store }) {
  return metricsOf(model).find(({ key }) => key === store.state.metric) ?? BUILT_IN[0];
}

/** From 0, for a relative error of 1e-8 or less, to 1 for one of 1 or more. @param {number | null} error */
export function severity(error) {
  if (!error) return Number.isNaN(error) ? 1 : 0;
  return Math.min(1, Math.max(0.02, 1 + Math.log10(error) / 8));
}

import { plotLabel, shortOp, shortSource } from "./format.js";
import { isDelegate } from "./model.js";
import { color } from "./theme.js";

/** @typedef {import("./metrics.js").Metric} Metric */

export const MARGIN = { l: 62, r: 14, t: 6, b: 24 };
const MOST_POINTS = 400;
const MOST_MARKED_RUNS = 12;

/**
 * A log axis with a lane below it for exact zeros and one above for NaN and infinity.
 * @param {number[]} errors
 * @param {Metric} metric
 */
function scaleOf(errors, metric) {
  const finite = errors.filter((error) => Number.isFinite(error) && (metric.linear || error > 0));
  const [least, most] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [1e-8, 1e-5];
  if (metric.linear) {
    const top = most + 0.15 * (most - least || 1);
    return { height: (/** @type {number} */ error) => (Number.isFinite(error) ? error : top), axis: {} };
  }
  const low = Math.max(-200, Math.floor(Math.log10(least)));
  const span = Math.min(200, Math.floor(Math.log10(most)) + 1) - low;
  const step = Math.ceil(span / 5);
  const powers = Array.from({ length: Math.floor(span / step) + 1 }, (_, at) => low + at * step);
  const lane = Math.max(span / 6, 0.2);
  const [zero, broken] = [low - lane, low + span + lane];
  const anyBroken = errors.some((error) => !Number.isFinite(error));
  return {
    height: (/** @type {number} */ error) => (Number.isFinite(error) ? error || 10 ** zero : 10 ** broken),
    axis: {
      type: "log",
      range: [zero - lane / 2, anyBroken ? broken + lane / 2 : low + span + lane / 2],
      tickvals: [zero, ...powers, broken].map((power) => 10 ** power),
      ticktext: ["exact", ...powers.map(metric.tick), "NaN, ∞"],
    },
  };
}

/**
 * The worst row of each stretch, so that thinning a long run never hides a peak.
 * @param {Row[]} rows
 * @param {(row: Row) => number | null} errorOf
 */
function thinned(rows, errorOf) {
  const stretch = Math.ceil(rows.length / MOST_POINTS);
  /** @param {Row} row */
  const size = (row) => (Number.isNaN(errorOf(row)) ? Infinity : (errorOf(row) ?? -Infinity));
  return Array.from({ length: rows.length && Math.ceil(rows.length / stretch) }, (_, at) =>
    rows.slice(at * stretch, (at + 1) * stretch).reduce((a, b) => (size(b) > size(a) ? b : a)),
  );
}

/**
 * All partitions as one filled trace. Those too close to tell apart merge.
 * @param {Row[]} rows
 */
function partitions(rows) {
  const gap = rows.length / MOST_POINTS;
  /** @type {[Row, Row][]} */
  const spans = [];
  for (const row of rows.filter(isDelegate)) {
    const span = spans.at(-1);
    const same = span && span[1].instruction === row.instruction && span[1].run === row.run;
    if (span && (same || row.row - span[1].row < gap)) span[1] = row;
    else spans.push([row, row]);
  }
  const edges = spans.map(([first, last]) => [first.row - 0.44, last.row + 0.44]);
  const x = edges.flatMap(([left, right]) => [left, left, right, right, left, null]);
  const y = spans.flatMap(() => [0, 1, 1, 0, 0, null]);
  const style = {
    mode: "none",
    fill: "toself",
    fillcolor: color("purple"),
    opacity: 0.11,
    hoverinfo: "skip",
  };
  return { name: "Partition", x, y, ...style };
}

/** A labeled rule where each run begins, if there are several and they have room. @param {Row[]} rows */
function runStarts(rows) {
  const starts = rows.filter((row, at) => row.run !== rows[at - 1]?.run);
  return (starts.length > 1 && starts.length <= MOST_MARKED_RUNS ? starts : []).map(({ row, run }) => ({
    ...{ type: "line", x0: row - 0.5, x1: row - 0.5, y0: 0, y1: 1, yref: "paper" },
    line: { color: color("gray"), width: 1, dash: "dot" },
    label: {
      text: `run ${run}`,
      textposition: "end",
      textangle: 0,
      xanchor: "left",
      yanchor: "top",
      font: { size: 10 },
    },
  }));
}

/**
 * @param {Row[]} rows In execution order.
 * @param {Metric} metric
 * @param {[number, number]} range
 * @returns {Figure}
 */
export function errorFigure(rows, metric, range) {
  /** @type {(key: string) => (row: Row) => number | null} */
  const errorIn = (key) => (row) => (typeof row[key] === "number" ? metric.toError(row[key]) : null);
  const blamed = metric.own ?? metric.key;
  /** @type {(key: string, among?: Row[]) => {key: string, rows: Row[], errors: (number | null)[]}} */
  const pick = (key, among = rows) => {
    const kept = thinned(among, errorIn(key));
    return { key, rows: kept, errors: kept.map(errorIn(key)) };
  };
  const accumulated = pick(metric.key);
  const own = pick(blamed, metric.own ? rows : []);
  const allowance = pick(
    "allowance",
    metric.key === "rel_l2" ? own.rows.filter((row) => row.allowance > 0 && row.allowance < Infinity) : [],
  );
  const culprits = pick(
    blamed,
    rows.filter((row) => row.status === "culprit"),
  );
  const unchecked = pick(
    blamed,
    rows.filter((row) => row.status === "unchecked"),
  );
  const errors = [accumulated, own, allowance]
    .flatMap((series) => series.errors)
    .filter((error) => error !== null);
  const scale = scaleOf(errors, metric);

  /** @param {Row} row */
  function hover(row) {
    const values = metric.own
      ? `own ${metric.format(row[metric.own])}, accumulated ${metric.format(row[metric.key])}`
      : metric.format(row[metric.key]);
    const lines = [row.module, shortSource(row.source), values].filter(Boolean).map(plotLabel);
    return [`<b>${row.row}  ${plotLabel(shortOp(row.op))}</b>  ${plotLabel(row.status)}`, ...lines].join(
      "<br>",
    );
  }
  /** @type {(name: string, series: ReturnType<typeof pick>, style: object) => object} */
  const trace = (name, series, style) => ({
    name,
    x: series.rows.map((row) => row.row),
    y: series.errors.map((error) => (error === null ? null : scale.height(error))),
    text: series.rows.map(hover),
    hoverinfo: "text",
    mode: "markers",
    yaxis: "y2",
    ...style,
  });
  /** @type {(series: ReturnType<typeof pick>, shape: string) => string[]} */
  const symbols = (series, shape) =>
    series.errors.map((error) => (error === 0 ? `${shape}-open` : Number.isFinite(error) ? shape : "x"));
  const size = rows.length > 150 ? 4.5 : rows.length > 60 ? 6 : 7;
  const data = [
    partitions(rows),
    trace("Allowance", allowance, {
      hoverinfo: "skip",
      marker: { symbol: "line-ew-open", size: size - 1, color: color("gray"), line: { width: 1.5 } },
    }),
    // The line passes over exact rows, such as a transposed weight, or it would zigzag to the floor.
    trace(
      "Trend",
      pick(
        metric.key,
        accumulated.rows.filter((_, at) => accumulated.errors[at]),
      ),
      {
        mode: "lines",
        hoverinfo: "skip",
        line: { color: color("blue"), width: 1.5 },
      },
    ),
    trace("Accumulated", accumulated, {
      uid: "accumulated",
      marker: { color: color("blue"), size: size - 2, symbol: symbols(accumulated, "circle") },
    }),
    trace("Own", own, { marker: { color: color("orange"), size, symbol: symbols(own, "diamond") } }),
    trace("Culprit", culprits, {
      marker: { color: color("red"), size: 16, symbol: "circle-open", line: { width: 2 } },
    }),
    trace("Unchecked", unchecked, {
      y: unchecked.rows.map(() => 0.985),
      yaxis: "y",
      marker: { color: color("gray"), size: 7, symbol: "triangle-down" },
    }),
  ];
  const fixed = { automargin: false, zeroline: false };
  const layout = {
    margin: MARGIN,
    shapes: runStarts(rows),
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 40,
    xaxis: {
      ...fixed,
      range,
      showgrid: false,
      tickformat: ",d",
      dtick: range[1] - range[0] < 12 ? 1 : undefined,
    },
    yaxis: { visible: false, range: [0, 1], fixedrange: true },
    yaxis2: { ...fixed, overlaying: "y", fixedrange: true, ...scale.axis },
  };
  return { data: data.filter((/** @type {any} */ { x }) => x.length), layout };
}

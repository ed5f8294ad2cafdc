import { h } from "./dom.js";

const MISSING = "–";
const INTEGER = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/**
 * @param {(value: number) => string} finite
 * @returns {(value: any) => string}
 */
function numeric(finite) {
  return (value) => {
    if (typeof value !== "number") return value == null ? MISSING : formatText(value);
    if (Number.isFinite(value)) return finite(value);
    return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "-∞";
  };
}

/** @type {(value: number, digits: number) => string} */
const scientific = (value, digits) => value.toExponential(digits).replace("e+0", "").replace("e+", "e");

/** @param {any} value */
export function formatText(value) {
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

export const formatInteger = numeric((value) => INTEGER.format(value));
export const formatError = numeric((value) => (value === 0 ? "0" : scientific(value, 1)));
export const formatNumber = numeric((value) => {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-3)) return scientific(value, 2);
  return size >= 1000 || Number.isInteger(value) ? INTEGER.format(value) : value.toPrecision(3);
});
/** Enough digits to tell two float32 values apart. */
export const formatElement = numeric((value) =>
  Number.isInteger(value) && Math.abs(value) < 1e16 ? String(value) : value.toPrecision(8),
);
export const formatPercent = numeric((value) =>
  value > 0 && value < 0.0005 ? "<0.1%" : `${(100 * value).toFixed(1)}%`,
);
export const formatBytes = numeric((value) => {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(value))) / 3));
  return `${formatNumber(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});
/** @param {number} digits */
export const formatFixed = (digits) => numeric((value) => value.toFixed(digits));

/** By the kind of a table's column. @type {Record<string, (value: any) => string>} */
export const NUMBER_FORMATS = {
  integer: formatInteger,
  number: formatNumber,
  error: formatError,
  percent: formatPercent,
  bytes: formatBytes,
  decibels: formatFixed(1),
  cosine: formatFixed(6),
};

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** `aten.add.Tensor` as `add`, also in a list of operators. @param {string} op */
export const shortOp = (op) =>
  op.replace(/(?<=^|, )(?:aten|dim_order_ops|quantized_decomposed|torchao)\.(\w+)(?:\.\w+)?(?=$|, )/g, "$1");

/** @param {string} backend */
export const shortBackend = (backend) => backend.replace(/(.)Backend$/, "$1");

/** @type {Map<string, [string, string]>} */
const STATUS_LOOKS = new Map();
for (const word of ["ok", "pass", "passed", "match", "ready"]) STATUS_LOOKS.set(word, ["good", "✓"]);
for (const word of ["culprit", "fail", "failed", "diverged", "blocked"]) STATUS_LOOKS.set(word, ["bad", "✕"]);
STATUS_LOOKS.set("inherited", ["warning", "↳"]).set("inconclusive", ["warning", "?"]);

/** A status's tone and glyph, so that color is never the only signal. @param {unknown} status */
export const statusLook = (status) => STATUS_LOOKS.get(String(status).toLowerCase()) ?? ["plain", "○"];

/** @param {any} status */
export function statusLabel(status) {
  if (status == null) return "";
  const [tone, glyph] = statusLook(status);
  return h(
    "span",
    { class: `etx-status etx-${tone}` },
    h("i", { "aria-hidden": true }, glyph),
    String(status),
  );
}

/** The index of a tensor's element from its position in memory order. @type {(at: number, shape: number[]) => number[]} */
export const unravel = (at, shape) =>
  shape.map((size, axis) => Math.floor(at / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % size);

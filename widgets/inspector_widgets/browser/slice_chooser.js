import { dropdown, h } from "./dom.js";
import { unravel } from "./format.js";

/**
 * The tensor's index with a field for each sliced axis, or a menu where a report holds only some slices.
 * @param {Overview} overview
 * @param {number[] | null} held The only slices on offer, worst first.
 * @param {number} worst
 * @param {(index: number) => void} onChoose
 */
export function sliceChooser({ shape, slice_axes: axes }, held, worst, onChoose) {
  if (!axes.length) return null;
  const sizes = axes.map((axis) => shape[axis]);
  const count = sizes.reduce((a, b) => a * b, 1);
  /** @type {<T>(chosen: T[]) => (T | string)[]} */
  const subscript = (chosen) =>
    shape.map((size, axis) => chosen[axes.indexOf(axis)] ?? (size > 1 ? ":" : "0"));

  if (held && held.length < count) {
    /** @type {[string, string][]} */
    const options = held.map((index) => [String(index), `[${subscript(unravel(index, sizes)).join(", ")}]`]);
    const menu = dropdown("Slice", options, String(worst), (index) => onChoose(Number(index)));
    const remark = `This report holds the worst ${held.length} of ${count} slices.`;
    return h("div", { class: "etx-slices" }, "Slice", menu, h("span", { class: "etx-dim" }, remark));
  }

  const fields = axes.map((axis) =>
    h("input", {
      type: "number",
      min: 0,
      max: shape[axis] - 1,
      "aria-label": `Axis ${axis}`,
      oninput: choose,
    }),
  );
  /** @param {number} index */
  const display = (index) => unravel(index, sizes).forEach((value, at) => (fields[at].value = String(value)));
  function choose() {
    if (fields.some((field) => !field.value || !field.validity.valid)) return;
    onChoose(fields.reduce((index, field, at) => index * sizes[at] + field.valueAsNumber, 0));
  }
  function toWorst() {
    display(worst);
    choose();
  }
  display(worst);
  const parts = subscript(fields).map((part, at) => [at > 0 && ", ", part]);
  return h(
    "div",
    { class: "etx-slices" },
    "Slice",
    h("code", {}, "[", parts, "]"),
    h("button", { class: "etx-link", onclick: toWorst }, "Worst slice"),
  );
}

import { fill, h } from "./dom.js";
import { formatInteger, shortOp, statusLook } from "./format.js";
import { sourceLabel } from "./node_columns.js";

const MOST_SHOWN = 3;

/**
 * The first few items, and a button for the rest.
 * @template T
 * @param {string} name
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} draw
 * @param {() => void} [onExpand]
 */
function shortList(name, items, draw, onExpand) {
  const list = h("div", { class: `etx-${name}` });
  const shown = items.length > MOST_SHOWN + 1 ? MOST_SHOWN : items.length;
  function expand() {
    fill(list, items.map(draw));
    onExpand?.();
  }
  const more = h(
    "button",
    { class: "etx-link", onclick: expand },
    `Show all ${formatInteger(items.length)} ${name}`,
  );
  return fill(list, items.slice(0, shown).map(draw), shown < items.length && more);
}

/** @param {Context} context */
function culprits({ model, store, select }) {
  /** @param {number} number */
  function draw(number) {
    const row = model.rows[number];
    const onclick = () => select({ row: number, tab: "" });
    return h(
      "button",
      { class: "etx-culprit", "data-row": number, onclick },
      h(
        "span",
        {},
        h("i", { class: "etx-bad", "aria-hidden": true }, "✕"),
        h("b", {}, row.module || shortOp(row.op)),
        row.module && ` ${shortOp(row.op)}`,
      ),
      h("code", { title: row.source }, sourceLabel(model, row)),
      h("span", { class: "etx-dim" }, row.judgment),
      h("span", { title: row.finding }, row.finding),
    );
  }
  function mark() {
    for (const line of list.querySelectorAll(".etx-culprit")) {
      line.setAttribute("aria-current", String(line.getAttribute("data-row") === String(store.state.row)));
    }
  }
  const list = shortList("culprits", model.page.culprits, draw, mark);
  store.watch(["row"], mark);
  return list;
}

/** @param {Page} page */
function coverage({ checked, total }) {
  const bar = h("i", {}, h("i", { style: `width:${total ? (100 * checked) / total : 0}%` }));
  const text = h(
    "span",
    {},
    h("b", {}, `${formatInteger(checked)} of ${formatInteger(total)}`),
    " tensors checked",
  );
  return h("div", { class: "etx-coverage" }, text, bar);
}

/** The answer first: the verdict, how much was checked, the culprits and the notes. @param {Context} context */
export function headline(context) {
  const { page } = context.model;
  const [tone, glyph] = statusLook(page.verdict);
  return h(
    "header",
    { class: "etx-headline" },
    h(
      "div",
      { class: "etx-verdict" },
      page.verdict &&
        h("strong", { class: `etx-badge etx-${tone}` }, h("i", { "aria-hidden": true }, glyph), page.verdict),
      h("h2", {}, page.summary || page.title),
      page.total > 0 && coverage(page),
    ),
    page.culprits.length > 0 && culprits(context),
    [...new Set(page.culprits.map((number) => context.model.rows[number].next_step))].map(
      (text) => text && h("p", { class: "etx-next-step" }, text),
    ),
    page.notes.length > 0 && shortList("notes", page.notes, (note) => h("p", { class: "etx-note" }, note)),
  );
}

import { STATUS_ORDER } from "./node_columns.js";

export const FOLDING_HELP = "Show each tensor once, from the run in which it is worst";

/** @type {(row: Row, other: Row) => boolean} */
function isWorse(row, other) {
  const gravity = STATUS_ORDER.indexOf(other.status ?? "") - STATUS_ORDER.indexOf(row.status ?? "");
  return gravity ? gravity > 0 : (row.own_rel_l2 ?? 0) > (other.own_rel_l2 ?? 0);
}

/**
 * One row for each tensor of the graph: the selected one, or else the worst of its runs.
 * @param {Row[]} rows
 * @param {number | null} selected
 */
export function foldRuns(rows, selected) {
  /** @type {Map<string, Row>} */
  const shown = new Map();
  for (const row of rows) {
    const key = [row.method, row.instruction, row.output, row.value].join("\n");
    const rival = shown.get(key);
    if (!rival || row.row === selected || (rival.row !== selected && isWorse(row, rival)))
      shown.set(key, row);
  }
  return [...shown.values()];
}

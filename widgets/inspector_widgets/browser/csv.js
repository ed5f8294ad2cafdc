import { h } from "./dom.js";

/** @param {any} value */
function field(value) {
  if (value == null) return "";
  if (typeof value === "number") return String(value);
  const text = Array.isArray(value) ? value.join(" ") : String(value);
  // A spreadsheet would run such a cell as a formula.
  const inert = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/**
 * @param {string} name
 * @param {string[]} keys
 * @param {() => Record<string, any>[]} rows
 */
export function csvButton(name, keys, rows) {
  const download = () => {
    const lines = [keys, ...rows().map((row) => keys.map((key) => row[key]))];
    const text = lines.map((line) => `${line.map(field).join(",")}\r\n`);
    const href = URL.createObjectURL(new Blob(text, { type: "text/csv" }));
    h("a", { href, download: `${name.toLowerCase().replace(/\W+/g, "-")}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return h("button", { class: "etx-button", title: "Save the rows shown", onclick: download }, "CSV");
}

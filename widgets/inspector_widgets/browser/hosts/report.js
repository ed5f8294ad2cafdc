import { inflate, loadApp, loadPlotly } from "./loader.js";

/** @param {string} id */
function block(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** @returns {Partial<Place>} */
function placeInFragment() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const row = fields.get("row");
  const place = { node: fields.get("node"), tab: fields.get("tab") ?? "", group: fields.get("group") ?? "" };
  return row ? { ...place, row: Number(row) } : place;
}

let pendingWrite = 0;

/** @param {Place} place */
function writeFragment(place) {
  const fields = Object.entries(place).filter(([, value]) => value !== null && value !== "");
  const fragment = new URLSearchParams(fields.map(([key, value]) => [key, String(value)]));
  // Browsers refuse more than a few history changes a second, and a held arrow key makes thirty.
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => history.replaceState(null, "", `#${fragment}`), 100);
}

const root = /** @type {HTMLElement} */ (document.getElementById("explorer"));
try {
  let needPlotly = () => {};
  const plotly = loadPlotly(block("plotly"), new Promise((resolve) => (needPlotly = () => resolve(null))));
  const [app, page] = await Promise.all([loadApp(block("code")), inflate(block("page")).json()]);
  const explorer = app.mount(root, {
    page,
    place: placeInFragment(),
    onMove: writeFragment,
    plotly() {
      needPlotly();
      return plotly;
    },
    overview: async (row) =>
      document.getElementById(`tensor-${row}`) ? inflate(block(`tensor-${row}`)).json() : null,
  });
  addEventListener("hashchange", () => explorer.moveTo(placeInFragment()));
} catch (error) {
  root.append(
    `This report cannot be opened (${error}). It needs a whole file and a browser of 2023 or later.`,
  );
  throw error;
}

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
  const names = ["row", "node", "aten", "module", "line"].map((name) => [name, fields.get(name) || null]);
  const { row, ...focus } = Object.fromEntries(names);
  const number = /^\d+$/.test(row) ? Number(row) : row;
  return { ...focus, row: number, tab: fields.get("tab") ?? "", group: fields.get("group") ?? "" };
}

let pendingWrite = 0;

/** @param {Place} place */
function writeFragment(place) {
  const fields = Object.entries(place).filter(([, value]) => value !== null && value !== "");
  const fragment = new URLSearchParams(fields.map(([key, value]) => [key, String(value)]));
  // A held arrow key selects thirty rows a second, and Back undoes them as one step.
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => history.pushState(null, "", `#${fragment}`), 100);
}

const root = /** @type {HTMLElement} */ (document.getElementById("explorer"));
try {
  /** @type {Promise<any> | undefined} */
  let plotly;
  const [app, page] = await Promise.all([loadApp(block("code")), inflate(block("page")).json()]);
  const explorer = app.mount(root, {
    page,
    place: location.hash ? placeInFragment() : {},
    onMove: writeFragment,
    plotly: () => (plotly ??= loadPlotly(block("plotly"))),
    part: (name) => inflate(block(name)).json(),
    overview: async (row) =>
      document.getElementById(`tensor-${row}`) ? inflate(block(`tensor-${row}`)).json() : null,
  });
  addEventListener("hashchange", () => {
    explorer.select(placeInFragment());
    clearTimeout(pendingWrite);
  });
} catch (error) {
  root.append(
    `This report cannot be opened (${error}). It needs a whole file and a browser of 2023 or later.`,
  );
  throw error;
}

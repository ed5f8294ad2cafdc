import { inflate, loadApp, loadPlotly } from "./loader.js";

const NO_KERNEL = "The kernel that made this explorer has stopped. Run the cell again to load more.";
/** The names of the `target` trait, and those of the front end. */
const FOCUS = /** @type {const} */ ([
  ["edge_node", "node"],
  ["aten_node", "aten"],
  ["module", "module"],
  ["source", "line"],
]);

/**
 * Loads something once for all explorers of the browser page.
 * @template T
 * @param {string} key
 * @param {() => Promise<T>} load
 * @returns {Promise<T>}
 */
function oncePerPage(key, load) {
  const shared = /** @type {any} */ (globalThis);
  const loads = (shared[Symbol.for("etinspect.loads")] ??= new Map());
  // The explorer that began the load may be closed before it ends.
  if (loads.has(key)) return loads.get(key).catch(() => oncePerPage(key, load));
  const loading = load().catch((error) => {
    loads.delete(key);
    throw error;
  });
  loads.set(key, loading);
  return loading;
}

/**
 * Requests to the kernel, each answered with one buffer or an error.
 * @param {any} model
 * @param {AbortSignal} signal
 * @returns {(request: object) => Promise<BlobPart>}
 */
function connect(model, signal) {
  const waiting = new Map();
  /** @type {(answer: {id: string, error?: string}, buffers: DataView[]) => void} */
  const onAnswer = ({ id, error }, buffers) => {
    if (error) waiting.get(id)?.reject(new Error(error));
    else waiting.get(id)?.resolve(buffers[0]);
    waiting.delete(id);
  };
  model.on("msg:custom", onAnswer);
  signal.addEventListener("abort", () => {
    model.off("msg:custom", onAnswer);
    for (const { reject } of waiting.values()) reject(signal.reason);
  });
  return (request) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const id = Math.random().toString(36).slice(2);
      waiting.set(id, { resolve, reject });
      try {
        model.send({ ...request, id });
      } catch {
        reject(new Error(NO_KERNEL));
      }
    });
}

/**
 * Stands in until the kernel answers, which in a saved notebook is never.
 * @param {any} model
 */
function summaryOf(model) {
  const summary = document.createElement("div");
  summary.className = "jp-RenderedHTMLCommon";
  summary.append(...new DOMParser().parseFromString(model.get("_summary"), "text/html").body.childNodes);
  return summary;
}

/**
 * @param {any} model
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
async function start(model, root, signal) {
  const ask = connect(model, signal);
  const askJson = async (/** @type {object} */ request) => inflate(await ask(request)).json();
  // First, so that a widget without a kernel never holds up the loads that others share.
  const page = await askJson({ want: "page" });
  const app = await oncePerPage(model.get("_version"), async () => loadApp(await ask({ want: "code" })));
  signal.throwIfAborted();
  const focus = () => Object.fromEntries(FOCUS.map(([trait, name]) => [name, model.get("target")[trait]]));
  const wanted = () => (Object.keys(model.get("target")).length ? focus() : { row: model.get("selection") });
  let writing = false;
  const explorer = app.mount(root, {
    page,
    place: wanted(),
    onMove(place) {
      writing = true;
      model.set("selection", place.row);
      model.set(
        "target",
        Object.fromEntries(FOCUS.flatMap(([trait, name]) => (place[name] ? [[trait, place[name]]] : []))),
      );
      writing = false;
      try {
        model.save_changes();
      } catch {
        explorer.say(NO_KERNEL);
      }
    },
    part: (name) => askJson({ want: "part", name }),
    plotly: () => oncePerPage("plotly", async () => loadPlotly(await ask({ want: "plotly" }))),
    overview: (row) => askJson({ want: "overview", row }),
    plane: (row, against, index) => askJson({ want: "plane", row, against, index }),
  });
  const follow = () => writing || explorer.select(wanted());
  model.on("change:selection", follow);
  model.on("change:target", follow);
  // A focus that was set before the explorer was shown has not chosen its row yet.
  if (Object.keys(model.get("target")).length) explorer.announce();
  signal.addEventListener("abort", () => {
    model.off("change:selection", follow);
    model.off("change:target", follow);
    explorer.destroy();
  });
}

export default {
  /** @param {{model: any, el: HTMLElement}} view */
  render({ model, el }) {
    const lifetime = new AbortController();
    const root = document.createElement("div");
    root.append(summaryOf(model));
    const twin = `.${CSS.escape(model.get("_static_class"))}`;
    const hideTwin = document.createElement("style");
    hideTwin.textContent = `${twin} {display: none} .jp-OutputArea-child:has(> * > ${twin}) {display: none}`;
    el.style.cssText +=
      "display: block; width: 100%; min-width: 0; color: var(--jp-content-font-color1, inherit)";
    el.append(hideTwin, root);
    start(model, root, lifetime.signal).catch((error) => {
      if (!lifetime.signal.aborted) root.append(`The explorer could not start: ${error.message}`);
    });
    return () => lifetime.abort();
  },
};

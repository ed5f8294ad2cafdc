import { afterPaint, card, emptyState, fill, h, switcher } from "./dom.js";
import { heatMaps } from "./heat_maps.js";
import { sliceChooser } from "./slice_chooser.js";
import { tensorStatistics } from "./tensor_statistics.js";

/**
 * Runs one task at a time and skips those that a later one overtook: each may cost the kernel a replay.
 * @param {(error: Error) => void} onError
 */
function latestOnly(onError) {
  let queue = Promise.resolve();
  let newest = 0;
  /** @param {(wanted: () => boolean) => Promise<void>} task */
  return (task) => {
    const ticket = ++newest;
    const wanted = () => ticket === newest;
    queue = queue
      .then(() => (wanted() ? task(wanted) : undefined))
      .catch((error) => void (wanted() && onError(error)));
  };
}

/** @param {Context} context */
export function tensorView(context) {
  const { host, model, store } = context;
  const facts = h("span", { class: "etx-dim" });
  const choice = h("div", { class: "etx-push" });
  const body = h("div", { class: "etx-body" });
  const maps = h("div");
  const statistics = tensorStatistics(context);
  const waiting = h("div", { class: "etx-waiting", role: "status" }, h("progress"), "Replaying the graph");
  const element = card("tensor", [h("h3", {}, "Tensor"), facts, choice], body, waiting);
  const schedule = latestOnly((error) => say(`The tensor could not be loaded: ${error.message}`));
  let repaint = () => {};

  /** @param {string} message */
  function say(message) {
    fill(choice);
    fill(body, emptyState(message));
    element.setAttribute("aria-busy", "false");
  }

  /**
   * @param {Row} row
   * @param {Overview} overview
   * @param {string} against
   */
  function show(row, overview, against) {
    const view = overview.views[against];
    /** @param {Plane} plane */
    function showPlane(plane) {
      repaint = () => void fill(maps, heatMaps(plane, overview.shape, store.state.dark));
      repaint();
      element.setAttribute("aria-busy", "false");
    }
    /** @param {number} index */
    const chooseSlice = (index) =>
      schedule(async (wanted) => {
        element.setAttribute("aria-busy", "true");
        const plane =
          view.planes.find((held) => held.index === index) ?? (await host.plane?.(row.row, against, index));
        if (plane && wanted()) showPlane(plane);
      });
    const held = host.plane ? null : view.planes.map(({ index }) => index);
    fill(
      body,
      h("div", {}, sliceChooser(overview, held, view.planes[0].index, chooseSlice), maps),
      statistics.element,
    );
    showPlane(view.planes[0]);
    statistics.show(view, overview.shape);
  }

  /**
   * @param {Row} row
   * @param {Overview} overview
   */
  function open(row, overview) {
    const kinds = Object.keys(overview.views);
    if (!kinds.length) return say(overview.note);
    const first = row.status === "inherited" ? kinds[kinds.length - 1] : kinds[0];
    /** @param {string} kind */
    const label = (kind) => (kind === "own" ? "Own" : "Accumulated");
    /** @param {string} chosen */
    const choose = (chosen) => schedule(async () => show(row, overview, chosen.toLowerCase()));
    const only = kinds[0] === "device" ? "No reference" : `${label(kinds[0])} error`;
    fill(
      choice,
      kinds.length > 1
        ? switcher("etx-segments", kinds.map(label), label(first), choose)
        : h("span", { class: "etx-dim" }, overview.note || only),
    );
    show(row, overview, first);
  }

  store.watch(["row"], () => {
    const { row } = model.selected(store.state);
    element.setAttribute("aria-busy", "true");
    fill(facts, row && [row.dtype, row.shape && `[${row.shape.join(", ")}]`].filter(Boolean).join(" "));
    schedule(async (wanted) => {
      await afterPaint();
      if (!row) return say("Select a row.");
      const overview = await host.overview(row.row);
      if (!wanted()) return;
      element.dataset.row = String(row.row);
      if (overview) open(row, overview);
      else say(model.page.left_out?.tensors || "This report holds no values for this tensor.");
    });
  });
  store.watch(["dark"], () => repaint());
  return element;
}

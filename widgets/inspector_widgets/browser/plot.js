import { afterPaint, emptyState, fill, h, onResize } from "./dom.js";
import { COLORS } from "./theme.js";

const DARK_COLORS = new Map(Object.values(COLORS).map(([light, dark]) => [light, dark])).set(
  "#1c2330",
  "#e3e7ee",
);
const FONT = 'Inter, system-ui, -apple-system, "Segoe UI", sans-serif';

/** @param {boolean} dark */
function template(dark) {
  const [text, dim, line, paper] = dark
    ? ["#e3e7ee", "#9aa4b4", "#2b313b", "#232831"]
    : ["#1c2330", "#5d6778", "#e8ebf0", "#ffffff"];
  const axis = {
    gridcolor: line,
    linecolor: line,
    zerolinecolor: line,
    automargin: true,
    ticks: "",
    exponentformat: "e",
    title: { standoff: 8, font: { size: 11 } },
  };
  const layout = {
    font: { family: FONT, size: 11, color: dim },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    colorway: Object.values(COLORS).map((pair) => pair[Number(dark)]),
    margin: { l: 16, r: 16, t: 12, b: 12 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: {
      bgcolor: paper,
      bordercolor: dim,
      align: "left",
      font: { family: FONT, size: 12, color: text },
    },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: dim, activecolor: text },
    xaxis: axis,
    yaxis: axis,
  };
  return { layout };
}

/**
 * A copy in the theme's colors. Plotly writes into what it is given.
 * @param {Figure} figure
 * @param {boolean} dark
 * @returns {Figure}
 */
function themed(figure, dark) {
  const text = JSON.stringify(figure);
  return JSON.parse(
    dark ? text.replace(/(?<=")#[0-9a-f]{6}(?=")/g, (hex) => DARK_COLORS.get(hex) ?? hex) : text,
  );
}

/** A plotly chart that follows the theme and its own size, and draws only while it is visible. */
export class Plot {
  element = h("div", { class: "etx-plot" });
  /** Plotly's own element, once drawn. @type {any} */
  chart = null;
  /** @type {Figure | null} */
  #figure = null;
  #drawnAs = "";
  #version = 0;
  #context;
  #events;

  /**
   * @param {Context} context
   * @param {Record<string, (event: any) => void>} events Listeners by plotly's event name.
   */
  constructor(context, events = {}) {
    this.#context = context;
    this.#events = events;
    context.store.watch(["dark"], () => this.#draw());
    onResize(this.element, context.signal, () => this.#draw());
  }

  /** @param {Figure} figure */
  show(figure) {
    this.#figure = figure;
    this.#version++;
    this.element.setAttribute("aria-busy", "true");
    this.#draw();
  }

  async #draw() {
    if (!this.#figure) return;
    try {
      await afterPaint();
      await this.#react(await this.#context.host.plotly());
    } catch (error) {
      this.chart = null;
      fill(this.element, emptyState(`The chart could not be drawn: ${error}`));
    }
  }

  /** @param {any} plotly */
  async #react(plotly) {
    const { store, signal } = this.#context;
    const { clientWidth: width, clientHeight: height } = this.element;
    const wanted = [this.#version, store.state.dark, width, height].join();
    if (!this.#figure || !width || wanted === this.#drawnAs || signal.aborted) return;
    this.#drawnAs = wanted;
    const { data, layout } = themed(this.#figure, store.state.dark);
    const fresh = !this.chart;
    if (fresh) fill(this.element, (this.chart = h("div")));
    const config = { displayModeBar: false, showTips: false, doubleClick: "autosize", typesetMath: false };
    await plotly.react(
      this.chart,
      data,
      { ...layout, width, height, template: template(store.state.dark) },
      config,
    );
    if (fresh) {
      for (const [name, listener] of Object.entries(this.#events)) this.chart.on(name, listener);
      signal.addEventListener("abort", () => plotly.purge(this.chart));
    }
    this.element.setAttribute("aria-busy", "false");
  }
}

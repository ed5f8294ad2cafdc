import { h, onResize } from "./dom.js";

/** The colors of sections.py, each with its counterpart in the dark theme. */
export const COLORS = {
  blue: ["#2f6fde", "#6ea3ff"],
  orange: ["#d9730d", "#f5a04a"],
  green: ["#1a7f4b", "#56c98a"],
  purple: ["#8250df", "#b392f7"],
  teal: ["#0e8a94", "#4cc3cd"],
  red: ["#cf2e3c", "#ff7b84"],
  gray: ["#7b8494", "#8d96a6"],
};

/**
 * Takes the theme from the inherited text color, which works in every notebook and in a plain page.
 * @param {HTMLElement} parent
 * @param {AbortSignal} signal
 * @param {(dark: boolean) => void} onTheme
 */
export function followTheme(parent, signal, onTheme) {
  // No event announces a new theme, but an inherited color that changes ends a transition.
  const probe = h("div", { style: "height:0;transition:color 1ms", ontransitionend: read });
  function read() {
    const computed = getComputedStyle(parent).color;
    const [red, green, blue] = computed.match(/[\d.]+/g)?.map(Number) ?? [0, 0, 0];
    onTheme(0.3 * red + 0.6 * green + 0.1 * blue > (computed.startsWith("rgb") ? 128 : 0.5));
  }
  parent.append(probe);
  onResize(probe, signal, read);
  // JupyterLab hides its shell while it switches, and hidden elements have no transitions.
  const observer = new MutationObserver(read);
  for (const host of [document.documentElement, document.body]) observer.observe(host, { attributes: true });
  signal.addEventListener("abort", () => observer.disconnect());
  read();
}

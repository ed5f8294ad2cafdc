/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, any>} attributes `on...` adds a listener; null and false add nothing.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, String(value));
  }
  return fill(element, children);
}

/**
 * Replaces an element's children. Strings become text nodes, never markup.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const shown = /** @type {any[]} */ (children).flat(9).filter((child) => child || child === 0);
  element.replaceChildren(...shown);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, any>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} label
 * @param {[string, string][]} options Each option's value and text.
 * @param {string} chosen
 * @param {(value: string) => void} onChoose
 */
export function dropdown(label, options, chosen, onChoose) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const select = h("select", { "aria-label": label, title: label }, items);
  select.addEventListener("change", () => onChoose(select.value));
  return select;
}

/**
 * A row of buttons of which one is pressed.
 * @param {string} style
 * @param {string[]} options
 * @param {string} chosen
 * @param {(value: string) => void} onChoose
 */
export function switcher(style, options, chosen, onChoose) {
  const buttons = options.map((option) => h("button", { onclick: () => choose(option) }, option));
  /** @param {string} option */
  const press = (option) =>
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", String(options[at] === option)));
  /** @param {string} option */
  const choose = (option) => {
    press(option);
    onChoose(option);
  };
  press(chosen);
  return Object.assign(h("div", { class: style, role: "group" }, buttons), { press });
}

/**
 * @param {string} label
 * @param {(words: string[]) => void} onSearch
 */
export function searchBox(label, onSearch) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  input.addEventListener("input", () => onSearch(input.value.toLowerCase().split(/\s+/).filter(Boolean)));
  return input;
}

/**
 * @param {string} name
 * @param {Child} header
 * @param {Child[]} body
 */
export function card(name, header, ...body) {
  return h("section", { class: `etx-card etx-${name}` }, header && h("header", {}, header), body);
}

/** @param {Child[]} content */
export function emptyState(...content) {
  return h("div", { class: "etx-empty" }, content);
}

/**
 * Calls back when a visible element's size changes.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @param {() => void} callback
 */
export function onResize(element, signal, callback) {
  const observer = new ResizeObserver(() => requestAnimationFrame(() => element.clientWidth && callback()));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** Resolves once the browser has painted, so that slow drawing never delays the answer to a click. */
export function afterPaint() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

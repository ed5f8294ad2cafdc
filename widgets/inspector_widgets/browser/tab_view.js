import { card, fill, h, switcher } from "./dom.js";
import { SELECTION } from "./model.js";
import { Plot } from "./plot.js";
import { tabTable } from "./tab_table.js";

/** @param {TextSection} section */
function text({ title, paragraphs, tone, preformatted }) {
  if (preformatted) return card("section", title && h("h3", {}, title), h("pre", {}, paragraphs.join("\n")));
  const style = tone === "plain" ? null : `etx-note etx-note-${tone}`;
  return h(
    "div",
    { class: "etx-text" },
    title && h("h3", {}, title),
    paragraphs.map((line) => h("p", { class: style }, line)),
  );
}

/**
 * @param {Context} context
 * @param {EntriesSection} section
 */
function entryList({ model, store }, { title, entries }) {
  const items = entries.map(({ facts, lines, tone, link }) => {
    const place = model.follow(link, store.state.row);
    const onclick = () => store.set({ ...place, tab: "" });
    const [name, ...rest] = facts.filter(Boolean);
    return h(
      "div",
      { class: "etx-entry" },
      h(
        "p",
        {},
        h("b", { class: tone !== "plain" && `etx-${tone}` }, name),
        rest.map((fact) => h("span", {}, fact)),
        place && h("button", { class: "etx-link", onclick }, "Node ›"),
      ),
      lines.map((line) => line && h("div", {}, line)),
    );
  });
  return card("section", title && h("h3", {}, title), items);
}

/**
 * @param {Context} context
 * @param {ShadedSection} section
 */
function shadedText({ model, store }, { title, spans }) {
  const parts = spans.map(({ text, shade, note, marked, link }) => {
    const place = model.follow(link, store.state.row);
    const attributes = {
      class: marked && "etx-marked",
      style: `--etx-heat:${Math.round(60 * shade)}%`,
      title: note,
    };
    const onclick = () => store.set({ ...place, tab: "" });
    return place ? h("button", { ...attributes, onclick }, text) : h("span", attributes, text);
  });
  return card("section", title && h("h3", {}, title), h("div", { class: "etx-shaded" }, parts));
}

/** @param {FiguresSection} section */
function keyFigures({ title, figures }) {
  const entries = figures.map(({ label, value, detail, tone }) =>
    h(
      "div",
      {},
      h("dt", {}, label),
      h("dd", { class: tone !== "plain" && `etx-${tone}` }, value),
      detail && h("small", {}, detail),
    ),
  );
  return card("section", title && h("h3", {}, title), h("dl", { class: "etx-key-figures" }, entries));
}

/**
 * @param {Context} context
 * @param {PlotSection} section
 */
function plot(context, { title, figure, height, links }) {
  const { model, store } = context;
  const opener = h("button", { class: "etx-link etx-push", onclick: () => store.set({ tab: "" }) });
  const chart = new Plot(context, {
    plotly_click({ points: [{ customdata }] }) {
      const place = model.follow(links[customdata?.[0] ?? customdata], store.state.row);
      if (!place) return;
      store.set(place);
      fill(opener, "Show in Nodes ›");
    },
  });
  store.watch(SELECTION, () => fill(opener));
  chart.element.style.height = `${height}px`;
  chart.show(figure);
  return card("section", title && [h("h3", {}, title), opener], chart.element);
}

/**
 * @param {Context} context
 * @param {Section} section
 */
function content(context, section) {
  if (section.type === "text") return text(section);
  if (section.type === "entries") return entryList(context, section);
  if (section.type === "shaded") return shadedText(context, section);
  if (section.type === "figures") return keyFigures(section);
  return section.type === "table" ? tabTable(context, section) : plot(context, section);
}

/**
 * Draws a tab that Python described (sections.py). A group is built when it is first opened.
 * @param {Context} context
 * @param {Section[]} all
 */
export function tabView(context, all) {
  const { store } = context;
  const sections = all.filter(
    (/** @type {any} */ { paragraphs, entries, figures, type, title }) =>
      (paragraphs ?? entries ?? figures)?.length !== 0 || (type === "text" && title),
  );
  /** @param {Section} section */
  function drawn(section) {
    const element = content(context, section);
    element.classList.toggle("etx-half", section.half);
    if (section.caption) element.append(h("p", { class: "etx-caption" }, section.caption));
    return element;
  }
  /** @param {string} group */
  function page(group) {
    const own = sections.filter((section) => section.group === group);
    const routine = own.filter((section) => section.routine).map(drawn);
    return h(
      "div",
      { class: "etx-sections" },
      own.filter((section) => !section.routine).map(drawn),
      routine.length > 0 &&
        h(
          "details",
          { class: "etx-routine" },
          h("summary", {}, "More"),
          h("div", { class: "etx-sections" }, routine),
        ),
    );
  }
  const groups = [...new Set(sections.map(({ group }) => group))].filter(Boolean);
  if (!groups.length) return page("");

  const navigation = switcher("etx-segments", groups, groups[0], (group) => store.set({ group }));
  const slot = h("div");
  const pages = new Map();
  store.watch(["group"], () => {
    const group = groups.includes(store.state.group) ? store.state.group : groups[0];
    if (!pages.has(group)) pages.set(group, slot.appendChild(page(group)));
    for (const [name, element] of pages) element.hidden = name !== group;
    navigation.press(group);
  });
  return h("div", { class: "etx-stack" }, page(""), groups.length > 1 && navigation, slot);
}

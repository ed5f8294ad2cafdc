/** @param {BlobPart} packed */
export function inflate(packed) {
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** @param {BlobPart[]} parts */
function moduleUrl(parts) {
  return URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
}

/**
 * Links the modules through blob URLs, and adds their style to the page.
 * @param {BlobPart} packed
 * @returns {Promise<typeof import("../app.js")>}
 */
export async function loadApp(packed) {
  const { modules, style } = await inflate(packed).json();
  const urls = new Map();
  /** @type {(name: string) => string} */
  const link = (name) => {
    if (!urls.has(name)) {
      const source = String(modules[name]).replace(
        / from "\.\/(\w+\.js)";/g,
        (_, to) => ` from "${link(to)}";`,
      );
      urls.set(name, moduleUrl([source, `\n//# sourceURL=etinspect/${name}`]));
    }
    return urls.get(name);
  };
  document.head.append(Object.assign(document.createElement("style"), { textContent: style }));
  return import(link("app.js"));
}

/** @param {BlobPart} packed */
export async function loadPlotly(packed) {
  // Handing the bundle a `module` keeps it away from a page's require.js.
  const before = "const module = { exports: {} }, exports = module.exports, define = undefined;\n";
  // With this hint and the preload below, Chromium compiles the bundle off the main thread.
  const hint = "//# allFunctionsCalledOnLoad\n";
  const url = moduleUrl([hint, before, await inflate(packed).blob(), "\n;export default module.exports;"]);
  document.head.append(Object.assign(document.createElement("link"), { rel: "modulepreload", href: url }));
  return (await import(url)).default;
}

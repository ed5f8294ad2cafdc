/** A module with its rows and submodules, in the order in which the sorted rows first reach them. */
export class Group {
  /** @type {(Group | Row)[]} */
  children = [];
  /** Every row below it. @type {Row[]} */
  rows = [];

  /**
   * @param {string} path
   * @param {number} depth
   */
  constructor(path, depth) {
    this.path = path;
    this.depth = depth;
  }
}

/** `a.b.c` gives `a`, `a.b` and `a.b.c`. @param {string} module */
export function ancestry(module) {
  const paths = [];
  for (let dot = module.indexOf(".", 1); dot > 0; dot = module.indexOf(".", dot + 1))
    paths.push(module.slice(0, dot));
  if (module) paths.push(module);
  return paths;
}

/**
 * @param {Row[]} rows
 * @param {Set<string>} open The paths of the groups that show their content.
 * @returns {(Group | Row)[]}
 */
export function moduleTree(rows, open) {
  const root = new Group("", -1);
  const groups = new Map();
  for (const row of rows) {
    let parent = root;
    for (const path of ancestry(row.module)) {
      if (!groups.has(path)) {
        groups.set(path, new Group(path, parent.depth + 1));
        parent.children.push(groups.get(path));
      }
      parent = groups.get(path);
      parent.rows.push(row);
      if (!open.has(path)) break;
    }
    parent.children.push(row);
  }
  /** @type {(item: Group | Row) => (Group | Row)[]} */
  const unfold = (item) =>
    item instanceof Group && open.has(item.path) ? [item, ...item.children.flatMap(unfold)] : [item];
  return root.children.flatMap(unfold);
}

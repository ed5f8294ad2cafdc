/** The one state that all views of an explorer follow. */
export class Store {
  /** @type {[(keyof State)[], () => void][]} */
  #watchers = [];

  /** @param {State} state */
  constructor(state) {
    this.state = state;
  }

  /** @param {Partial<State>} change */
  set(change) {
    const before = this.state;
    this.state = { ...before, ...change };
    const after = this.state;
    for (const [keys, callback] of [...this.#watchers]) {
      if (keys.some((key) => before[key] !== after[key])) callback();
    }
  }

  /**
   * Calls back now, and whenever one of the keys changes.
   * @param {(keyof State)[]} keys
   * @param {() => void} callback
   */
  watch(keys, callback) {
    this.#watchers.push([keys, callback]);
    callback();
  }
}

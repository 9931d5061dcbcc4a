// What has been typed and not yet sent. It is kept here, not in its field, so it outlasts
// the field; and in the tab's storage, so it outlasts a reload.

import { valueOf } from "./dom.js";
import { redraw } from "./state.js";

/** @type {Map<string, string | undefined>} */
const known = new Map();
const stored = (/** @type {string} */ key) => `stretto draft ${location.pathname} ${key}`;

export const drafts = {
  /** @param {string} key */
  get(key) {
    if (!known.has(key)) known.set(key, sessionStorage.getItem(stored(key)) ?? undefined);
    return known.get(key);
  },

  /**
   * @param {string} key
   * @param {string | undefined} text
   * @param {string | undefined} [afterReload] if a reload should find more than is shown now
   */
  set(key, text, afterReload = text) {
    known.set(key, text);
    try {
      sessionStorage.removeItem(stored(key));
      if (afterReload !== undefined) sessionStorage.setItem(stored(key), afterReload);
    } catch {
      // The storage is full, so this draft lasts only as long as the page.
    }
    redraw();
  },
};

/**
 * The props of a field that holds a draft.
 * @param {string} key
 * @param {string} [initial]
 */
export const drafted = (key, initial = "") => ({
  value: drafts.get(key) ?? initial,
  oninput: (/** @type {Event} */ event) => drafts.set(key, valueOf(event)),
});

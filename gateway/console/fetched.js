// What a view needs only while it is open, read when it is first drawn.

/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";
import { change, explain } from "./state.js";

/** @type {Map<string, {version?: unknown, busy?: boolean, value?: any, error?: string}>} */
const cache = new Map();

export const forgetFetched = () => cache.clear();

/**
 * Shows what load returns, and loads it again when version changes. The old value stays meanwhile.
 * @template T
 * @param {string} key
 * @param {string | number} version
 * @param {() => Promise<T>} load
 * @param {(value: T) => Child} view
 * @returns {Child}
 */
export function fetched(key, version, load, view) {
  const entry = cache.get(key) ?? {};
  cache.set(key, entry);
  if (entry.version !== version && !entry.busy) {
    Object.assign(entry, { version, busy: true });
    load()
      .then((value) => ({ value, error: "" }), (error) => ({ error: explain(error) }))
      .then((outcome) => (Object.assign(entry, outcome, { busy: false }), change()));
  }
  const retry = () => ((entry.version = undefined), change());
  return [
    entry.error && h("p.refusal", { role: "alert" }, `${entry.error}. `, h("button.quiet", { onclick: retry }, "Try again")),
    entry.value === undefined ? !entry.error && h("p.muted.loading", {}, "Loading…") : view(entry.value),
  ];
}

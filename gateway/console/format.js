/** @import {Usage} from "./types.js" */
import { h } from "./dom.js";

/** @param {number} ms */
export function duration(ms) {
  const s = Math.max(0, ms) / 1000;
  if (s < 1) return `${Math.round(s * 1000)} ms`;
  if (s < 60) return `${s.toFixed(1)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${Math.floor(s % 60)} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
}

/**
 * @param {string} time
 * @param {number} now
 */
export function ago(time, now) {
  const minutes = Math.floor((now - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @param {Usage} u */
export const tokens = (u) => count(u.input_tokens + u.output_tokens + u.cache_read_tokens + u.cache_write_tokens, "token");

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");

/**
 * @param {string} text
 * @param {number} limit
 */
export const clip = (text, limit) => (text.length > limit ? text.slice(0, limit) + "…" : text);

/**
 * Writes text for someone who must judge it: characters that hide or reorder text are escaped.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => {
    const hex = (c.codePointAt(0) ?? 0).toString(16);
    return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
  });

/** @param {unknown} value */
export const json = (value) => visible(JSON.stringify(value, null, 2) ?? "");

/**
 * Prices have no currency of their own, so neither has a cost.
 * @param {number | undefined} cost
 */
export const money = (cost) =>
  cost?.toLocaleString("en", cost > 0 && cost < 1 ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @param {Record<string, string> | undefined} scope */
export const pairs = (scope) => Object.entries(scope ?? {}).map(([name, value]) => `${name}=${value}`);

/** @param {string} state of a conversation, a turn, a call or a task */
export const badge = (state) => h("span.badge", { "data-state": state }, words(state));

// A call's arguments, for reading: each under its name, text as text, and a replacement as a diff.

/** @import {Child} from "./dom.js" */
import { diff } from "./diff.js";
import { h, memo } from "./dom.js";
import { json, visible } from "./format.js";
import { long } from "./long.js";

// As edit_file, and the common MCP servers, name the two sides of an edit.
const replacements = [["old_text", "new_text"], ["oldText", "newText"], ["old_string", "new_string"], ["old_str", "new_str"]];

/**
 * An integer that is kept as its digits is no instance of Object.
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export const isObject = (value) => value instanceof Object && !Array.isArray(value);

/** @param {unknown} value */
const replacementIn = (value) => (isObject(value) ? replacements.find((names) => names.every((name) => typeof value[name] === "string")) : undefined);

/**
 * @param {string} key
 * @param {unknown} args
 * @returns {Child}
 */
export function argumentList(key, args) {
  if (!isObject(args)) return args !== undefined && valueView(key, args);
  const [from, to] = replacementIn(args) ?? [];
  /** @type {(name: string, value: Child) => Child} */
  const row = (name, value) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value));
  return h("dl.arguments", {},
    Object.keys(args).map((name) => name !== from && name !== to && row(visible(name), valueView(`${key} ${name}`, args[name]))),
    from && to && h("div.change", {}, h("dt", {}, `${from} → ${to}`), h("dd", {}, diffView(key, args[from], args[to]))),
    !Object.keys(args).length && h("p.muted", {}, "No arguments."),
  );
}

/**
 * @param {string} key
 * @param {unknown} value
 * @returns {Child}
 */
function valueView(key, value) {
  if (Array.isArray(value) && value.length && value.every(replacementIn)) return value.map((edit, i) => argumentList(`${key} ${i}`, edit));
  const isText = typeof value === "string" && value.trim() !== "";
  return long(key, isText ? visible(value) : json(value), (text) => h(isText ? "pre" : "pre.literal", {}, text));
}

/**
 * @param {string} key
 * @param {string} before
 * @param {string} after
 */
function diffView(key, before, after) {
  const line = (/** @type {string} */ text) => h({ "+": "ins", "-": "del" }[text[0]] ?? "span", {}, text);
  return long(key, diff(visible(before), visible(after)), (text) => memo(h("pre.diff"), text, () => text.split("\n").map(line)));
}

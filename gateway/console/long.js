// Nothing is cut without a way to the rest.

/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";
import { clip, count } from "./format.js";
import { setOpened, state } from "./state.js";

// Laying out more than this would stall the page.
const tooLongToShow = 2_000_000;

/**
 * Shows the start of a text, and all of it on demand.
 * @param {string} key
 * @param {string} text
 * @param {(text: string) => Child} view
 * @param {number} [limit]
 * @returns {Child}
 */
export function long(key, text, view, limit = 20_000) {
  if (text.length <= limit || state.opened.has(`all ${key}`)) return view(text);
  const [verb, onclick] = text.length > tooLongToShow ? ["Download", () => download("text.txt", text)] : ["Show", () => setOpened(`all ${key}`, true)];
  return [view(clip(text, limit)), h("button.quiet.more", { type: "button", onclick }, `${verb} all ${count(text.length, "character")}`)];
}

/**
 * A text under a caption, if there is any.
 * @param {string} key of what it is a part of
 * @param {string} caption
 * @param {string | undefined} text
 * @returns {Child}
 */
export const figure = (key, caption, text) =>
  text && h("figure", { key: caption }, h("figcaption", {}, caption), long(`${key} ${caption}`, text, (shown) => h("pre", { tabindex: 0 }, shown)));

/**
 * A <details> whose body is built only while it is open.
 * @param {string} selector
 * @param {Record<string, any> & {key: string}} props the key is unique in the page
 * @param {Child} summary
 * @param {() => Child} body
 */
export function disclosure(selector, props, summary, body) {
  const open = state.opened.has(props.key);
  const ontoggle = (/** @type {Event} */ event) => setOpened(props.key, /** @type {HTMLDetailsElement} */ (event.target).open);
  return h(selector, { ...props, open, ontoggle }, summary, open && body());
}

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

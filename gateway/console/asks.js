// The calls that wait for a person: approvals, and results of external tools.

/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */
/** @import {PendingCall} from "./types.js" */
import { request } from "./api.js";
import { h, memo } from "./dom.js";
import { json } from "./format.js";
import { hashOf } from "./links.js";
import { act } from "./state.js";

/** @param {Session} session */
export function asks(session) {
  const { approvals = [], results = [] } = session.conversation ?? {};
  return h("div.asks", {}, approvals.map((call) => approval(session, call)), results.map((call) => result(session, call)));
}

/**
 * @param {Session} session
 * @param {PendingCall} call
 */
function approval(session, call) {
  const decide = answer(session, "approvals", call);
  return card(session, call, "needs approval", [
    h("input", { placeholder: "Reason (optional)", "aria-label": "Reason" }),
    h("button", { onclick: decide((reason) => ({ approve: false, reason })) }, "Deny"),
    h("button.primary", { onclick: decide((reason) => ({ approve: true, reason })) }, "Approve"),
  ]);
}

/**
 * @param {Session} session
 * @param {PendingCall} call
 */
function result(session, call) {
  const post = answer(session, "results", call);
  return card(session, call, "waits for a result", [
    h("textarea", { rows: 1, placeholder: "Text or JSON", "aria-label": "Result" }),
    h("button", { onclick: post((text) => ({ error: text || "The call failed." })) }, "Fail"),
    h("button.primary", { onclick: post((text) => ({ result: text })) }, "Post result"),
  ]);
}

/**
 * Makes click handlers that post a body built from the text beside the button.
 * @param {Session} session
 * @param {string} route
 * @param {PendingCall} call
 * @returns {(body: (text: string) => object) => (event: MouseEvent) => void}
 */
function answer(session, route, call) {
  return (body) => (event) => {
    // The second half of a double click would land on the card that takes this one's place.
    if (event.detail > 1) return;
    const field = /** @type {HTMLInputElement} */ (/** @type {Element} */ (event.currentTarget).parentElement?.firstElementChild);
    act(`${route} ${call.call}`, async () => {
      await request("POST", session.url(route, call.call), body(field.value));
      document.getElementById("message")?.focus();
    });
  };
}

/**
 * @param {Session} session
 * @param {PendingCall} call
 * @param {string} need
 * @param {Child} controls
 */
function card(session, call, need, controls) {
  return memo(h("section.ask-card", { key: `${call.call} ${need}`, "aria-label": `${call.tool} ${need}` }), 0, () => [
    h("header", {},
      h("h2", {}, h("code", {}, call.tool), " ", need),
      call.task && h("a", { href: hashOf(session.id, call.task) }, `from ${call.task}`),
      call.expires && h("span", {}, `until ${new Date(call.expires).toLocaleString()}`),
    ),
    h("pre", { tabindex: 0 }, json(call.arguments)),
    h("div.controls", {}, controls),
  ]);
}

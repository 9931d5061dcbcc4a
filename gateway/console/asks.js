// The calls that wait for a person: approvals, and results of external tools.

/** @import {Session} from "./session.js" */
/** @import {PendingCall} from "./types.js" */
import { request } from "./api.js";
import { h, memo } from "./dom.js";
import { json } from "./format.js";
import { hashOf } from "./links.js";
import { act } from "./state.js";

/** By route: what a call waits for, its field, and for each button the body to post, given the field's text. */
const kinds = {
  approvals: {
    need: "needs approval",
    field: h("input", { placeholder: "Reason (optional)", "aria-label": "Reason" }),
    no: { label: "Deny", body: (/** @type {string} */ reason) => ({ approve: false, reason }) },
    yes: { label: "Approve", body: (/** @type {string} */ reason) => ({ approve: true, reason }) },
  },
  results: {
    need: "waits for a result",
    field: h("textarea", { rows: 1, placeholder: "Text or JSON", "aria-label": "Result" }),
    no: { label: "Fail", body: (/** @type {string} */ text) => ({ error: text || "The call failed." }) },
    yes: { label: "Post result", body: (/** @type {string} */ text) => ({ result: text }) },
  },
};

/** @param {Session} session */
export function asks(session) {
  const { approvals = [], results = [] } = session.conversation ?? {};
  return h("div.asks", {}, approvals.map((call) => card(session, "approvals", call)), results.map((call) => card(session, "results", call)));
}

/**
 * @param {Session} session
 * @param {keyof typeof kinds} route
 * @param {PendingCall} call
 */
function card(session, route, call) {
  const { need, field, no, yes } = kinds[route];
  const post = (/** @type {(text: string) => object} */ body) => (/** @type {MouseEvent} */ event) => {
    // The second half of a double click would land on the card that takes this one's place.
    if (event.detail > 1) return;
    const { value } = /** @type {HTMLInputElement} */ (/** @type {Element} */ (event.currentTarget).parentElement?.firstElementChild);
    act(`${route} ${call.call}`, async () => {
      await request("POST", session.url(route, call.call), body(value));
      document.getElementById("message")?.focus();
    });
  };
  return memo(h("section.ask-card", { key: `${call.call} ${need}`, "aria-label": `${call.tool} ${need}` }), 0, () => [
    h("header", {},
      h("h2", {}, h("code", {}, call.tool), " ", need),
      call.task && h("a", { href: hashOf(session.id, call.task) }, `from ${call.task}`),
      call.expires && h("span", {}, `until ${new Date(call.expires).toLocaleString()}`),
    ),
    h("pre", { tabindex: 0 }, json(call.arguments)),
    h("div.controls", {}, field, h("button", { onclick: post(no.body) }, no.label), h("button.primary", { onclick: post(yes.body) }, yes.label)),
  ]);
}

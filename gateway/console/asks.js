// The calls that wait for a person: approvals, and results of external tools.

/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */
/** @import {PendingCall} from "./types.js" */
import { parse, path, request } from "./api.js";
import { argumentList, isObject } from "./arguments.js";
import { focusField } from "./composer.js";
import { h, memo } from "./dom.js";
import { drafted, drafts } from "./drafts.js";
import { hashOf } from "./links.js";
import { refreshList } from "./list.js";
import { act, state } from "./state.js";

/** @param {Session} session */
export function asks(session) {
  const { approvals = [], results = [] } = session.conversation ?? {};
  return h("div.asks", {}, approvals.map((call) => approval(call)), results.map(result));
}

/** @param {PendingCall} call */
const keyOf = (call) => `ask ${call.conversation} ${call.call} ${call.requested}`;

/** @param {PendingCall} call */
const fieldsOf = (call) => Object.entries(isObject(call.arguments) ? call.arguments : {});

/**
 * @param {PendingCall} call
 * @param {string} route
 * @param {(text: string) => object} body given the card's reason or result
 */
const post = (call, route, body) => () =>
  act(keyOf(call), async () => {
    await request("POST", path(call.conversation, route, call.call), body(drafts.get(keyOf(call)) ?? ""));
    drafts.set(keyOf(call), undefined);
    discardEdits(call);
    focusField("message");
    await refreshList();
  });

/**
 * @param {PendingCall} call
 * @param {string} need
 * @param {Child} origin
 * @param {() => Child} body
 */
function card(call, need, origin, body) {
  return h("section.ask-card", { key: `${keyOf(call)} ${need}`, "aria-label": `${call.tool} ${need}` },
    h("header", {},
      h("h2", {}, h("code", {}, call.tool), " ", need),
      origin,
      call.task && h("a", { href: hashOf(call.conversation, call.task) }, `from ${call.task}`),
      call.sender && h("span", {}, `for ${call.sender}`),
      call.expires && h("span", {}, `until ${new Date(call.expires).toLocaleString()}`),
    ),
    body(),
  );
}

/** @param {PendingCall} call */
function shownArguments(call) {
  return memo(h("div.asked", { tabindex: 0 }), state.version, () => argumentList(keyOf(call), call.arguments));
}

/**
 * @param {PendingCall} call
 * @param {Child} [origin] where it waits, if that is not plain
 */
export function approval(call, origin) {
  const key = keyOf(call);
  const editing = Boolean(drafts.get(`${key} editing`));
  /** @param {boolean} remember */
  const approve = (remember) => post(call, "approvals", (reason) => ({ approve: true, reason, remember, arguments: editing ? edited(call) : undefined }));
  const toggle = () => (editing ? discardEdits(call) : drafts.set(`${key} editing`, "yes"));
  return card(call, "needs approval", origin, () => [
    editing ? editor(call) : shownArguments(call),
    h("div.controls", {},
      h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", ...drafted(key) }),
      fieldsOf(call).length > 0 && h("button.quiet", { key: "edit", onclick: toggle }, editing ? "Discard edits" : "Edit"),
      h("button", { key: "deny", onclick: post(call, "approvals", (reason) => ({ approve: false, reason })) }, "Deny"),
      h("button", { key: "always", title: `Approve, and stop asking about ${call.tool} in this conversation`, onclick: approve(true) }, "Always"),
      h("button.primary", { onclick: approve(false) }, "Approve"),
    ),
  ]);
}

/** @param {PendingCall} call */
function result(call) {
  return card(call, "waits for a result", undefined, () => [
    shownArguments(call),
    h("div.controls", {},
      h("textarea", { rows: 1, placeholder: "Text or JSON", "aria-label": "Result", ...drafted(keyOf(call)) }),
      h("button", { onclick: post(call, "results", (text) => ({ error: text || "The call failed." })) }, "Fail"),
      h("button.primary", { onclick: post(call, "results", (text) => ({ result: text })) }, "Post result"),
    ),
  ]);
}

/**
 * Text is edited as text, and any other value as JSON.
 * @param {PendingCall} call
 */
function editor(call) {
  return h("div.asked.editor", {}, fieldsOf(call).map(([name, value]) => {
    const initial = typeof value === "string" ? value.replace(/\r\n?/g, "\n") : JSON.stringify(value, null, 2); // as a field would
    return h("label", { key: name }, h("span", {}, name), h("textarea", { rows: 1, spellcheck: "false", ...drafted(`${keyOf(call)} = ${name}`, initial) }));
  }));
}

/**
 * The arguments with the user's changes. One that was not touched goes back exactly as it came.
 * @param {PendingCall} call
 */
function edited(call) {
  return Object.fromEntries(fieldsOf(call).map(([name, value]) => {
    const text = drafts.get(`${keyOf(call)} = ${name}`);
    if (text === undefined) return [name, value];
    if (typeof value === "string") return [name, value.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text];
    try {
      return [name, text.trim() ? parse(text) : undefined];
    } catch {
      throw new Error(`the value of ${name} is not JSON`);
    }
  }));
}

/** @param {PendingCall} call */
function discardEdits(call) {
  for (const part of ["editing", ...fieldsOf(call).map(([name]) => `= ${name}`)]) drafts.set(`${keyOf(call)} ${part}`, undefined);
}

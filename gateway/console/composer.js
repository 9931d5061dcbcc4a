/** @import {Child} from "./dom.js" */
import { request } from "./api.js";
import { h } from "./dom.js";
import { act } from "./state.js";

/** @param {number} length */
export const randomId = (length) => Array.from(crypto.getRandomValues(new Uint8Array(length)), (b) => (b % 32).toString(32)).join("");

/** The last message that was not acknowledged. Sent again it keeps its id, so it cannot run twice. */
let unsure = { what: "", id: "" };

/**
 * A form that posts a message. Enter sends, and with Ctrl or ⌘ it steers.
 * @param {object} options
 * @param {string} options.id of the text field
 * @param {string} options.url
 * @param {string} options.label
 * @param {boolean} options.busy whether there is a turn to steer or interrupt
 * @param {Child} [options.extra] controls on the left; a select named agent is sent along
 * @param {() => void} [options.sent]
 */
export function composer({ id, url, label, busy, extra, sent }) {
  /** @type {(target: EventTarget | null, mode: string) => void} */
  const send = (target, mode) => {
    const { form } = /** @type {HTMLButtonElement} */ (target);
    const field = form?.querySelector("textarea");
    const text = field?.value ?? "";
    if (!form || !field || !text.trim()) return field?.focus();
    const what = `${url} ${text}`;
    if (unsure.what !== what) unsure = { what, id: randomId(20) };
    const message = { text, mode, id: unsure.id, agent: new FormData(form).get("agent") ?? undefined };
    field.value = "";
    field.focus();
    act(`send ${message.id}`, async () => {
      unsure = { what: "", id: "" };
      try {
        await request("POST", url, message);
      } catch (error) {
        unsure = { what, id: message.id };
        field.value = [text, field.value].filter(Boolean).join("\n");
        throw error;
      }
      sent?.();
    });
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send(event.target, event.ctrlKey || event.metaKey ? "steer" : "queue");
  };
  /** @type {(selector: string, name: string, mode: string, title: string) => Child} */
  const button = (selector, name, mode, title) =>
    h(selector, { key: mode, type: "button", title, onclick: (/** @type {Event} */ event) => send(event.target, mode) }, name);

  return h("form.composer", { key: url },
    h("textarea", { id, rows: 1, placeholder: label, "aria-label": label, dir: "auto", onkeydown }),
    h("div.controls", {},
      h("span.extra", {}, extra),
      busy && button("button.quiet", "Interrupt", "interrupt", "Cancel the running turn and send this next"),
      busy && button("button", "Steer", "steer", "Join the running turn at its next step (Ctrl+Enter)"),
      button(busy ? "button" : "button.primary", busy ? "Queue" : "Send", "queue", "Enter"),
    ),
  );
}

/** @import {Child} from "./dom.js" */
import { randomId } from "./api.js";
import { h, valueOf } from "./dom.js";
import { drafts } from "./drafts.js";
import { act, change } from "./state.js";

const mediaTypes = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];
// The server has the real limit. This one keeps a file that is plainly too large out of memory.
const maxFileBytes = 100 << 20;

// A touch keyboard has no Shift+Enter, and covers half the screen.
const touch = () => matchMedia("(pointer: coarse)").matches;

/** @param {string} id */
export const focusField = (id) => touch() || document.getElementById(id)?.focus();

/** A message that is being written. Its text stays in storage until the server has it. */
class Draft {
  /** @type {File[]} */
  files = [];
  /** @type {string[]} */
  #sending = [];

  /** @param {string} key */
  constructor(key) {
    this.key = key;
  }

  get text() {
    return drafts.get(this.key) ?? "";
  }

  set text(text) {
    drafts.set(this.key, text, lines(...this.#sending, text) || undefined);
  }

  /** @param {Iterable<File>} files */
  attach(files) {
    act("attach", async () => {
      for (const file of files) {
        if (!mediaTypes.includes(file.type)) throw new Error(`cannot attach ${file.name}: it is not a PNG, JPEG, GIF, WebP or PDF file`);
        if (file.size > maxFileBytes) throw new Error(`cannot attach ${file.name}: it is too large`);
        this.files.push(file);
      }
    });
  }

  /** @param {(message: object) => Promise<unknown>} post */
  send(post) {
    const { text, files } = this;
    // Sent again after a failure, a message keeps its id, so it cannot run twice.
    const what = [text, ...files.map((file) => `${file.name} ${file.size}`)].join("\n");
    const unsure = `${this.key} unsure`;
    const id = (drafts.get(unsure)?.slice(20) === what && drafts.get(unsure)?.slice(0, 20)) || randomId(20);
    drafts.set(unsure, undefined, id + what);
    this.#sending.push(text);
    [this.text, this.files] = ["", []];
    act(`send ${id}`, async () => {
      let kept = "";
      try {
        await post({ id, text, parts: await Promise.all(files.map(partOf)) });
        drafts.set(unsure, undefined);
      } catch (error) {
        drafts.set(unsure, id + what);
        [kept, this.files] = [text, [...files, ...this.files]];
        throw error;
      } finally {
        this.#sending.splice(this.#sending.indexOf(text), 1);
        this.text = lines(kept, this.text);
      }
    });
  }
}

/** @param {string[]} texts */
const lines = (...texts) => texts.filter(Boolean).join("\n");

/** @param {File} file */
async function partOf(file) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`cannot read ${file.name}`));
    reader.readAsDataURL(file);
  });
  return { type: "media", media_type: file.type, name: file.name, data: String(reader.result).split(",")[1] };
}

/** @type {Map<string, Draft>} */
const all = new Map();

/** @param {string} key */
export function draftOf(key) {
  const draft = all.get(key) ?? new Draft(key);
  all.set(key, draft);
  return draft;
}

/**
 * A form that posts a message. On a keyboard Enter sends, and with Ctrl or ⌘ it steers.
 * @param {object} options
 * @param {string} options.id of the text field
 * @param {string} options.key of the draft
 * @param {string} options.label
 * @param {boolean} options.busy whether there is a turn to steer or interrupt
 * @param {Child} [options.extra] controls on the left
 * @param {(message: object) => Promise<unknown>} options.post
 */
export function composer({ id, key, label, busy, extra, post }) {
  const draft = draftOf(key);
  const send = (/** @type {string} */ mode) => {
    const field = /** @type {HTMLTextAreaElement} */ (document.getElementById(id));
    focusField(id);
    if (!draft.text.trim() && !draft.files.length) return;
    draft.send((message) => post({ ...message, mode }));
    field.value = ""; // the next key may come before the next frame
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const steer = event.ctrlKey || event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || (touch() && !steer)) return;
    event.preventDefault();
    send(steer ? "steer" : "queue");
  };
  /** @type {(event: Event, files: FileList | null | undefined) => void} */
  const take = (event, files) => {
    if (!files?.length) return;
    event.preventDefault();
    draft.attach([...files]);
  };
  const onchange = (/** @type {Event} */ event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    take(event, input.files);
    input.value = "";
  };
  /** @type {(selector: string, name: string, mode: string, title: string) => Child} */
  const button = (selector, name, mode, title) => h(selector, { key: mode, type: "button", title, onclick: () => send(mode) }, name);
  const chip = (/** @type {File} */ file) =>
    h("li", {}, h("span", {}, file.name), h("button.quiet", {
      type: "button", "aria-label": `Remove ${file.name}`, onclick: () => ((draft.files = draft.files.filter((other) => other !== file)), change()),
    }, "×"));

  return h("form.composer", {
    onsubmit: (/** @type {Event} */ event) => event.preventDefault(),
    ondragover: (/** @type {DragEvent} */ event) => void (event.dataTransfer?.types.includes("Files") && event.preventDefault()),
    ondrop: (/** @type {DragEvent} */ event) => take(event, event.dataTransfer?.files),
  },
    h("textarea", {
      id, rows: 1, placeholder: label, "aria-label": label, dir: "auto", value: draft.text, onkeydown,
      oninput: (/** @type {Event} */ event) => void (draft.text = valueOf(event)),
      // Text copied from a document may come with a picture of itself.
      onpaste: (/** @type {ClipboardEvent} */ event) => void (event.clipboardData?.getData("text/plain") || take(event, event.clipboardData?.files)),
    }),
    draft.files.length > 0 && h("ul.files", {}, draft.files.map(chip)),
    h("div.controls", {},
      h("input", { id: `${id}-files`, type: "file", multiple: true, hidden: true, accept: mediaTypes.join(), onchange }),
      h("button.quiet", { key: "attach", type: "button", title: "Images and PDFs", onclick: () => document.getElementById(`${id}-files`)?.click() }, "Attach"),
      h("span.extra", {}, extra),
      busy && button("button.quiet", "Interrupt", "interrupt", "Cancel the running turn and send this next"),
      busy && button("button", "Steer", "steer", "Join the running turn at its next step (Ctrl+Enter)"),
      button(busy ? "button" : "button.primary", busy ? "Queue" : "Send", "queue", "Enter"),
    ),
  );
}

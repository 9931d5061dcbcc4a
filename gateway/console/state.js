// What the whole page shares. Change it, then call redraw.

/** @import {Conversation} from "./types.js" */
/** @import {Session} from "./session.js" */
import { statusOf } from "./api.js";

export const state = {
  /** @type {Conversation[]} */
  conversations: [],
  pages: 1,
  more: false,
  filter: "",
  /** @type {Conversation[]} Those that wait for someone, whatever the filter. */
  waiting: [],
  /** @type {string[]} */
  agents: [],
  /** @type {{namespace: string, temporal_ui?: string} | undefined} */
  deployment: undefined,
  /** @type {Session | undefined} The open conversation. */
  session: undefined,
  /** Counts the times that the list was read. A screen is read again with it. */
  polls: 0,
  /** The screen that is shown in place of the conversation, if any. */
  screen: "",
  /** @type {Set<string>} The rows that the user has opened, and the texts shown in full. */
  opened: new Set(),
  /** Counts the changes that no event made, for views that are kept until something changes. */
  version: 0,
  /** @type {"list" | "chat" | "tasks"} What a narrow window shows. */
  pane: "chat",
  /** Why the server wants a login, if it does. */
  locked: "",
  /** Why the server cannot be read, if it cannot. */
  trouble: "",
  /** Why the user's last action failed. */
  failure: "",
};

let draw = () => {};
let due = false;

/** @param {() => void} fn */
export function onRedraw(fn) {
  draw = fn;
}

export function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    draw();
  });
}

/** @param {Partial<typeof state>} [fields] */
export function change(fields) {
  Object.assign(state, fields);
  state.version++;
  redraw();
}

/**
 * @param {string} key
 * @param {boolean} open
 */
export function setOpened(key, open) {
  state.opened[open ? "add" : "delete"](key);
  change();
}

/** @param {unknown} error */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  if (statusOf(error) === 401) state.locked = text;
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @type {Set<string>} */
const underWay = new Set();

/**
 * Runs something that the user asked for, unless it is already running, and shows its failure.
 * @param {string} name
 * @param {() => Promise<unknown>} action
 */
export async function act(name, action) {
  if (underWay.has(name)) return;
  underWay.add(name);
  state.failure = "";
  try {
    await action();
  } catch (error) {
    state.failure = explain(error);
  }
  underWay.delete(name);
  state.session?.refresh();
  change();
}

/**
 * Returns a function that runs load, one run at a time: calls made meanwhile share one more.
 * @param {() => Promise<void>} load must not throw
 */
export function coalesced(load) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; redraw()) {
      wanted = false;
      await load();
    }
    running = false;
  };
}

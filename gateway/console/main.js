// The page: its address, its keys and its clock. The address is #/CONVERSATION
// or #/CONVERSATION/TASK, and may end in token=… after a ?, an & or the # itself.

import { token } from "./api.js";
import { chat } from "./chat.js";
import { randomId } from "./composer.js";
import { h, patch } from "./dom.js";
import { hashOf } from "./links.js";
import { list, listed, refreshList } from "./list.js";
import { isLive } from "./log.js";
import { Session } from "./session.js";
import { change, onRedraw, redraw, state } from "./state.js";
import { tasks } from "./tasks.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
/** The id of the field to focus once it is drawn. */
let focusNext = "";

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  const given = /[#?&]token=([^&]*)/.exec(location.hash);
  if (given) {
    token.set(decode(given[1]));
    history.replaceState(null, "", location.hash.slice(0, given.index) || "#/");
    refreshList();
  }
  const [id, task] = location.hash.replace(/^#\/?/, "").split("/").map(decode);
  let session = state.session;
  if (!session || (id ? id !== session.id : !session.draft)) {
    session?.pause();
    session = state.session = new Session(id || `chat-${randomId(8)}`, !id);
    session.resume();
    Object.assign(state, { pane: "chat", failure: "" });
    if (!id) focusNext = "message";
  }
  session.select(task);
  if (task) state.pane = "tasks";
  redraw();
}

/** @param {Session} session */
function page(session) {
  const hasTasks = session.tasks.length > 0;
  const pane = state.pane === "tasks" && !hasTasks ? "chat" : state.pane;
  /** @type {(name: typeof pane, label: string) => import("./dom.js").Child} */
  const tab = (name, label) =>
    h("button", { key: name, "data-pane": name, "aria-pressed": String(pane === name), onclick: () => change({ pane: name }) }, label);
  const trouble = session.error || state.trouble;
  return h("div.page", { "data-pane": pane, "data-tasks": hasTasks },
    h("div.tabs", {}, tab("list", "Conversations"), tab("chat", "Chat"), hasTasks && tab("tasks", `Tasks (${session.tasks.length})`)),
    list(),
    chat(session),
    hasTasks && tasks(session),
    h("div.toasts", { role: "alert" },
      (trouble || session.feed.lost) && h("p.trouble", {}, `${trouble || "The connection was lost"}. Trying again…`),
      state.failure && h("p.failure", {}, state.failure, h("button.quiet", { onclick: () => change({ failure: "" }) }, "Dismiss")),
    ),
  );
}

function login() {
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    token.set(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
    focusNext = "message";
    await refreshList();
    state.session?.refresh();
  };
  return h("form.login", { onsubmit },
    h("img", { src: "assets/icon.svg", alt: "", width: 48, height: 48 }),
    h("h1", {}, "Stretto"),
    h("label", { for: "token" }, "Enter this server's token, which is kept until you close the tab. If the site has its own login, sign in there and reload."),
    h("input", { id: "token", name: "token", type: "password", placeholder: "Token", autocomplete: "off", required: true }),
    h("p.refusal", { role: "alert" }, token.get() && `Refused: ${state.locked}.`),
    h("button.primary", {}, "Continue"),
  );
}

function draw() {
  // A log that is scrolled to its end stays there as it grows, and a new one opens there.
  const logs = () => [...root.querySelectorAll("[data-follow]")];
  const range = (/** @type {Element} */ log) => log.scrollHeight - log.clientHeight;
  const before = new Map(logs().map((log) => [log, { range: range(log), away: range(log) - log.scrollTop > 24 }]));
  const wasLocked = Boolean(root.querySelector(".login"));
  patch(root, state.locked ? login() : state.session && page(state.session));
  for (const log of logs()) {
    if (!before.get(log)?.away && before.get(log)?.range !== range(log)) log.scrollTop = log.scrollHeight;
  }

  const field = document.getElementById(state.locked && !wasLocked ? "token" : focusNext);
  field?.focus();
  if (field?.id === focusNext) focusNext = "";
  const c = state.session?.conversation;
  document.title = c ? `${c.state === "waiting" ? "● " : ""}${c.id} · Stretto` : "Stretto";
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || state.locked) return;
  if (event.target instanceof Element && event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") document.getElementById("transcript")?.focus();
    return;
  }
  const key = event.key.toLowerCase();
  if (key === "/" || key === "n") {
    event.preventDefault();
    if (key === "n") location.hash = "#/";
    else focusNext = "message";
    change({ pane: "chat" });
  } else if (key === "j" || key === "k") {
    const all = listed();
    const next = all[all.findIndex((c) => c.id === state.session?.id) + (key === "j" ? 1 : -1)];
    if (next) location.hash = hashOf(next.id);
  }
}

/**
 * @param {number} period
 * @param {() => void} fn
 */
const whileVisible = (period, fn) => setInterval(() => document.hidden || state.locked || fn(), period);

onRedraw(draw);
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => (document.hidden ? state.session?.pause() : state.session?.resume()));
whileVisible(3000, refreshList);
whileVisible(1500, () => state.session?.needsPolling && state.session.refresh());
whileVisible(100, () => (state.session?.conversation?.turn || state.session?.tasks.some((task) => isLive(task.state))) && redraw());
navigate();
refreshList();

// The page: its address, its keys and its clock. The address is #/CONVERSATION
// or #/CONVERSATION/TASK or #SCREEN, and may end in token=… after a ?, an & or the # itself.

import { randomId, token } from "./api.js";
import { chat } from "./chat.js";
import { focusField } from "./composer.js";
import { h, patch } from "./dom.js";
import { forgetFetched } from "./fetched.js";
import { hashOf } from "./links.js";
import { list, refreshList, retitle } from "./list.js";
import { isLive } from "./log.js";
import { screen, screens } from "./screens.js";
import { Session } from "./session.js";
import { change, onRedraw, redraw, state } from "./state.js";
import { tasks } from "./tasks.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
/** The id of the field to focus once it is drawn. */
let focusNext = "";
/** How many rows were open at the last drawing. */
let opened = 0;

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
  const name = location.hash.slice(1);
  const [id, task] = name.replace(/^\//, "").split("/").map(decode);
  const before = state.screen || state.session;
  state.screen = screens.has(name) ? name : "";
  if (state.screen) {
    state.session?.pause();
    state.session = undefined;
  } else if (!state.session || (id ? id !== state.session.id : !(state.session.draft && state.session.unnamed))) {
    state.session?.pause();
    state.session = new Session(id || `chat-${randomId(8)}`, !id);
    state.session.resume();
    if (!id) focusNext = "message";
  }
  state.session?.select(task);
  const moved = before !== (state.screen || state.session);
  if (moved) {
    forgetFetched();
    Object.assign(state, { opened: new Set(), failure: "" });
  }
  change({ pane: task || (!moved && state.pane === "tasks") ? "tasks" : "chat" });
}

/** @param {Session | undefined} session */
function page(session) {
  const hasTasks = Boolean(session?.tasks.length);
  const pane = state.pane === "tasks" && !hasTasks ? "chat" : state.pane;
  /** @type {(name: typeof pane, label: string) => import("./dom.js").Child} */
  const tab = (name, label) =>
    h("button", { key: name, "data-pane": name, "aria-pressed": String(pane === name), onclick: () => change({ pane: name }) }, label);
  const trouble = session?.error || state.trouble;
  return h("div.page", { "data-pane": pane, "data-tasks": hasTasks },
    h("div.tabs", {},
      tab("list", "Conversations"),
      tab("chat", screens.get(state.screen)?.label ?? "Chat"),
      hasTasks && tab("tasks", `Tasks (${session?.tasks.length}${session?.earlierTasks ? "+" : ""})`),
    ),
    list([...screens].map(([name, { label }]) => [name, label])),
    session ? chat(session) : screen(state.screen),
    session && hasTasks && tasks(session),
    h("div.toasts", { role: "alert" },
      (trouble || session?.lost) && h("p.trouble", {}, `${trouble || "The connection was lost"}. Trying again…`),
      state.failure && h("p.failure", {}, state.failure, h("button.quiet", { onclick: () => change({ failure: "" }) }, "Dismiss")),
    ),
  );
}

function login() {
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    token.set(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
    focusNext = "message";
    forgetFetched();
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
  // A log that is scrolled to its end stays there as it grows, unless the user has opened a row, and a new one opens there.
  // Otherwise its first turn stays where it is, though earlier ones are put above it.
  const logs = () => [...root.querySelectorAll("[data-follow]")];
  const range = (/** @type {Element} */ log) => log.scrollHeight - log.clientHeight;
  const before = new Map(logs().map((log) => {
    const first = log.querySelector(".turn");
    return [log, { range: range(log), away: range(log) - log.scrollTop > 24 || state.opened.size > opened, first, top: first?.getBoundingClientRect().top ?? 0 }];
  }));
  opened = state.opened.size;
  const wasLocked = Boolean(root.querySelector(".login"));
  patch(root, state.locked ? login() : page(state.session));
  for (const log of logs()) {
    const was = before.get(log);
    if (was?.first?.isConnected && was.first !== log.querySelector(".turn")) log.scrollTop += was.first.getBoundingClientRect().top - was.top;
    else if (!was?.away && was?.range !== range(log)) log.scrollTop = log.scrollHeight;
  }

  if (state.locked && !wasLocked) document.getElementById("token")?.focus();
  if (document.getElementById(focusNext)) {
    focusField(focusNext);
    focusNext = "";
  }
  retitle();
}

/** @param {MouseEvent} event */
function onClick(event) {
  if (!(event.target instanceof Element)) return;
  // After the first half of a double click, the same button may stand for the next turn or call.
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
  // Following a link to the page's own address fires no event.
  if (event.target.closest("a")?.hash === location.hash && event.target.closest("a[href^='#']")) navigate();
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
    const all = state.conversations;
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
addEventListener("click", onClick, { capture: true });
document.addEventListener("visibilitychange", () => {
  state.session?.[document.hidden ? "pause" : "resume"]();
  if (!state.locked) refreshList();
});
setInterval(() => state.locked || refreshList(), 3000); // hidden too, for the title; the browser then slows it down
whileVisible(1500, () => state.session?.needsPolling && state.session.refresh());
whileVisible(100, () => (state.session?.conversation?.turn || state.session?.tasks.some((task) => isLive(task.state))) && redraw());
navigate();
refreshList();

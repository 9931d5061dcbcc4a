/** @import {Conversation} from "./types.js" */
import { now, readPages, request, statusOf, token } from "./api.js";
import { h, valueOf } from "./dom.js";
import { parseFilter, query, withState } from "./filter.js";
import { ago, count } from "./format.js";
import { hashOf } from "./links.js";
import { change, coalesced, explain, state } from "./state.js";

// More that wait than this are counted as "99+".
const maxWaiting = 100;
/** The filter that the list's rows answer. */
let answered = "";
/** @type {Conversation[]} The latest, whatever the filter. */
let latest = [];
/** When the tab was last in view. */
let seen = now();

/** @type {(filter: string, limit: number, pages: number) => Promise<{items: Conversation[], more: boolean}>} */
function search(filter, limit, pages) {
  const { scope, ...others } = parseFilter(filter);
  const url = `v1/conversations?${query(scope, { ...others, order: "updated", limit: String(limit) })}`;
  return readPages(url, "conversations", pages).catch(orIfForbidden({ items: [], more: false }));
}

export const refreshList = coalesced(async () => {
  try {
    if (!state.deployment) change({ deployment: await request("GET", "v1/deployment").catch(orIfForbidden({})) });
    if (!state.agents.length) state.agents = (await request("GET", "v1/agents").catch(orIfForbidden({ agents: [] }))).agents;
    const filter = state.filter;
    const [found, waiting] = await Promise.all([search(filter, 50, state.pages), search("waiting", maxWaiting, 1)]);
    latest = filter && document.hidden ? (await search("", 50, 1)).items : found.items;
    // A conversation may move up between two pages.
    const conversations = [...new Map(found.items.map((c) => [c.id, c])).values()];
    Object.assign(state, { conversations, more: found.more, waiting: waiting.items, trouble: "", locked: "" });
    answered = filter;
    state.polls++;
  } catch (error) {
    if (statusOf(error) === 400) Object.assign(state, { conversations: [], more: false, failure: explain(error) });
    else state.trouble = explain(error);
  }
  retitle(); // a hidden tab is not drawn
});

/**
 * A login may let someone into a conversation and nothing else.
 * @template T
 * @param {T} fallback
 */
const orIfForbidden = (fallback) => (/** @type {unknown} */ error) => (statusOf(error) === 403 ? fallback : Promise.reject(error));

/**
 * A conversation's state or, if it has settled on a turn that went wrong, that turn's status.
 * @param {Conversation} c
 */
export const standing = (c) => (c.state === "settled" && c.status && !["completed", "cancelled"].includes(c.status) ? c.status : c.state);

const waitingCount = () => (state.waiting.length < maxWaiting ? String(state.waiting.length) : `${maxWaiting - 1}+`);

/** The title counts the conversations that wait, and those that have failed out of sight or are open. */
export function retitle() {
  if (!document.hidden) seen = now();
  const open = state.screen ? undefined : state.session?.conversation;
  const known = new Map([...(open ? [open] : []), ...latest.map(freshest)].map((c) => [c.id, c]));
  const failed = [...known.values()].filter((c) => standing(c) === "failed" && (c.id === open?.id || Date.parse(c.updated) > seen)).length;
  const marks = [state.waiting.length > 0 && `${waitingCount()} waiting`, failed > 0 && `${failed} failed`].filter(Boolean).join(", ");
  document.title = [marks && `● ${marks}`, open?.title ?? open?.id, "Stretto"].filter(Boolean).join(" · ");
}

/** @param {Conversation} c */
function freshest(c) {
  const open = state.session?.conversation;
  return c.id === open?.id && open.seq > c.seq ? open : c;
}

/** @param {string} filter */
function setFilter(filter) {
  change({ filter, pages: 1, failure: "" });
  refreshList();
}

/** @param {[name: string, label: string][]} screens */
export function list(screens) {
  const more = () => {
    state.pages++;
    refreshList();
  };
  const signOut = () => {
    token.forget();
    location.reload();
  };
  const only = parseFilter(state.filter).state;
  /** @type {(name: string, label: string) => import("./dom.js").Child} */
  const chip = (name, label) =>
    h("button.quiet", { key: label[0], "aria-pressed": String(only === name), onclick: () => setFilter(withState(state.filter, name)) }, label);
  return h("nav.list", { "aria-label": "Conversations" },
    h("header.bar-top", {},
      h("span.brand", {}, h("img", { src: "assets/icon.svg", alt: "", width: 22, height: 22 }), "Stretto"),
      h("a.button", { href: "#/", title: "New conversation (N)" }, "New"),
    ),
    h("input", {
      type: "search", placeholder: "Search, or tenant=acme", "aria-label": "Filter conversations", value: state.filter,
      oninput: (/** @type {Event} */ event) => setFilter(valueOf(event)),
    }),
    h("div.chips", {}, chip("", "All"), chip("waiting", state.waiting.length ? `Waiting ${waitingCount()}` : "Waiting"), chip("running", "Running")),
    h("div.scroll", { "aria-busy": String(answered !== state.filter) },
      h("ul", {}, state.conversations.map(freshest).map(entry)),
      !state.conversations.length && state.polls > 0 && h("p.muted", {}, state.filter ? "None match." : "No conversations yet."),
      state.more && h("button.quiet", { onclick: more }, "Show older"),
    ),
    h("footer", {},
      screens.map(([name, label]) => h("a", { key: name, href: `#${name}`, "aria-current": name === state.screen && "page" }, label)),
      h("a", { href: "openapi.json" }, "API"),
      token.get() && h("button.quiet", { onclick: signOut }, "Forget token"),
    ),
  );
}

/** @param {Conversation} c */
function entry(c) {
  const mark = standing(c) === "settled" && c.unknown_calls ? "unknown" : standing(c);
  return h("li", { key: c.id },
    h("a.item", { href: hashOf(c.id), "aria-current": c.id === state.session?.id && !state.screen && "page" },
      h("span.name", { dir: "auto" }, c.title ?? c.id),
      h("time.sub.end", { datetime: c.updated }, ago(c.updated, now())),
      h("span.sub", {}, [c.title ? c.id : c.agent, count(c.turns, "turn")].filter(Boolean).join(" · ")),
      mark !== "settled" && h("span.status.end", { "data-state": mark }, mark.replaceAll("_", " ")),
    ),
  );
}

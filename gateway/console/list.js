/** @import {Conversation} from "./types.js" */
import { now, request, statusOf, token } from "./api.js";
import { h } from "./dom.js";
import { ago, count } from "./format.js";
import { hashOf } from "./links.js";
import { change, coalesced, explain, state } from "./state.js";

// In the filter, a word such as tenant=acme asks the server for that scope.
// Other words are looked for in the conversations that have been loaded.
const terms = () => state.filter.split(/\s+/).filter(Boolean);
const isPair = (/** @type {string} */ term) => term.indexOf("=") > 0;

export const refreshList = coalesced(async () => {
  try {
    state.deployment ??= await request("GET", "v1/deployment").catch(orIfForbidden({}));
    if (!state.agents.length) state.agents = (await request("GET", "v1/agents").catch(orIfForbidden({ agents: [] }))).agents;
    const query = new URLSearchParams(terms().filter(isPair).map((pair) => ["scope", pair]));
    const found = [];
    let next = "";
    for (let n = 0; n < state.pages && next !== undefined; n++) {
      const page = await request("GET", `v1/conversations?${query}&limit=50&cursor=${next}`).catch(orIfForbidden({ conversations: [] }));
      found.push(...page.conversations);
      next = page.next;
    }
    Object.assign(state, { conversations: found, more: next !== undefined, trouble: "", locked: "" });
  } catch (error) {
    state.trouble = explain(error);
  }
});

/**
 * A login may let someone into a conversation and nothing else.
 * @param {object} fallback
 */
const orIfForbidden = (fallback) => (/** @type {unknown} */ error) => (statusOf(error) === 403 ? fallback : Promise.reject(error));

/** The conversations that the list shows. */
export function listed() {
  const words = terms().filter((term) => !isPair(term));
  const open = state.session?.conversation;
  return state.conversations
    .map((c) => (c.id === open?.id && open.seq >= c.seq ? open : c))
    .filter((c) => words.every((word) => `${c.id} ${c.agent} ${c.state}`.toLowerCase().includes(word.toLowerCase())));
}

export function list() {
  const oninput = (/** @type {Event} */ event) => {
    change({ filter: /** @type {HTMLInputElement} */ (event.target).value });
    refreshList();
  };
  const more = () => {
    state.pages++;
    refreshList();
  };
  const signOut = () => {
    token.forget();
    location.reload();
  };
  const shown = listed();
  return h("nav.list", { "aria-label": "Conversations" },
    h("header.bar-top", {},
      h("span.brand", {}, h("img", { src: "assets/icon.svg", alt: "", width: 22, height: 22 }), "Stretto"),
      h("a.button", { href: "#/", title: "New conversation (N)", onclick: showChat }, "New"),
    ),
    h("input", { type: "search", placeholder: "Filter, or tenant=acme", "aria-label": "Filter conversations", oninput }),
    h("div.scroll", {},
      h("ul", {}, shown.map(entry)),
      !shown.length && h("p.muted", {}, state.filter ? "None match." : "No conversations yet."),
      state.more && h("button.quiet", { onclick: more }, "Show older"),
    ),
    h("footer", {}, h("a", { href: "openapi.json" }, "API"), token.get() && h("button.quiet", { onclick: signOut }, "Forget token")),
  );
}

// Following a link to the page's own address fires no event.
const showChat = () => change({ pane: "chat" });

/** @param {Conversation} c */
function entry(c) {
  return h("li", { key: c.id },
    h("a.item", { href: hashOf(c.id), "aria-current": c.id === state.session?.id && "page", onclick: showChat },
      h("span.name", {}, c.id),
      h("time.sub.end", { datetime: c.updated }, ago(c.updated, now())),
      h("span.sub", {}, [c.agent, count(c.turns, "turn")].filter(Boolean).join(" · ")),
      c.state !== "settled" && h("span.status.end", { "data-state": c.state }, c.state),
    ),
  );
}

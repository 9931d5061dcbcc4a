/** @import {Session} from "./session.js" */
import { request } from "./api.js";
import { asks } from "./asks.js";
import { composer } from "./composer.js";
import { h } from "./dom.js";
import { badge, tokens } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { refreshList } from "./list.js";
import { act, state } from "./state.js";
import { transcript } from "./transcript.js";

/** @param {Session} session */
export function chat(session) {
  const c = session.conversation;
  const lastTurn = session.feed.log.turns.findLast((turn) => turn.start);
  const announcement = c?.state === "waiting" ? "A call waits for you." : lastTurn?.status && `Turn ${lastTurn.number} ${lastTurn.status}.`;
  return h("main.chat", { key: session.id },
    header(session),
    h("div.scroll", { id: "transcript", "data-follow": true, tabindex: 0, role: "region", "aria-label": "Transcript" },
      c ? h("div.column", { key: c.created }, transcript(session.feed.log, { conversation: c.id, workflow: c.workflow })) : c === null && welcome(),
    ),
    h("div.dock.column", {},
      asks(session),
      c?.focus && h("p.notice", {},
        h("span", {}, "Messages go to ", h("a", { href: hashOf(c.id, c.focus) }, `task ${c.focus}`), "."),
        h("button.quiet", { onclick: () => act("focus", () => request("DELETE", session.url("focus"))) }, "Lift focus"),
      ),
      messageForm(session),
    ),
    h("p.unseen", { role: "status" }, announcement),
  );
}

/** @param {Session} session */
function header(session) {
  const c = session.conversation;
  if (!c) return h("header.bar-top", {}, h("h1", {}, session.draft ? "New conversation" : session.id));
  const remove = async () => {
    if (!confirm(`Delete ${c.id} with its tasks? This cannot be undone.`)) return;
    await request("DELETE", session.url());
    location.hash = "#/";
    await refreshList();
  };
  const scope = Object.entries(c.scope ?? {}).map(([name, value]) => `${name}=${value}`);
  return h("header.bar-top", {},
    h("div.title", {},
      h("div", {}, h("h1", {}, c.id), badge(c.state)),
      h("p", {}, [c.agent, ...scope, tokens(c.usage)].filter(Boolean).join(" · ")),
    ),
    temporalLink(c.workflow),
    c.state !== "settled" && h("button.quiet", {
      key: "cancel", title: "Cancel every turn and task", onclick: () => act("cancel", () => request("POST", session.url("cancel"))),
    }, "Cancel all"),
    h("button.quiet", { key: "delete", onclick: () => act("delete", remove) }, "Delete"),
  );
}

/** @param {Session} session */
function messageForm(session) {
  const c = session.conversation;
  const stop = () => act("stop", async () => {
    await request("POST", session.url("turns", String(c?.turn), "cancel"));
    document.getElementById("message")?.focus();
  });
  return composer({
    id: "message",
    url: session.url("messages"),
    label: "Message",
    busy: Boolean(c?.turn),
    extra: [
      c === null && state.agents.length > 1 &&
        h("select", { name: "agent", "aria-label": "Agent" }, state.agents.map((name) => h("option", { key: name }, name))),
      Boolean(c?.turn) && h("button.quiet.danger", { type: "button", title: "Cancel this turn. Background tasks go on.", onclick: stop }, "Stop"),
    ],
    sent() {
      if (session.draft && session === state.session) history.replaceState(null, "", hashOf(session.id));
      session.draft = false;
      document.getElementById("transcript")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
      refreshList();
    },
  });
}

function welcome() {
  const keys = [["Enter", "send"], ["Ctrl Enter", "steer"], ["Esc", "leave the field"], ["/", "write"], ["N", "new"], ["J K", "next, previous"]];
  return h("div.welcome", {},
    h("img", { src: "assets/icon.svg", alt: "", width: 56, height: 56 }),
    h("h2", {}, "Start a conversation"),
    h("p", {}, "Each tool starts while the model is still writing the next. Every turn draws its own timeline here, as it happens."),
    h("ul.keys", {}, keys.map(([key, use]) => h("li", {}, key.split(" ").map((k) => h("kbd", {}, k)), use))),
  );
}

/** @import {Child} from "./dom.js" */
/** @import {Turn} from "./log.js" */
/** @import {Session} from "./session.js" */
/** @import {Conversation} from "./types.js" */
import { request } from "./api.js";
import { asks } from "./asks.js";
import { editKey, editNotice, rewindBefore, turnActions } from "./branches.js";
import { composer, draftOf, focusField } from "./composer.js";
import { h } from "./dom.js";
import { drafted, drafts } from "./drafts.js";
import { parseFilter } from "./filter.js";
import { badge, count, money, pairs, tokens } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { refreshList, standing } from "./list.js";
import { isLive } from "./log.js";
import { figure } from "./long.js";
import { act, change, state } from "./state.js";
import { turnView } from "./transcript.js";

/** @param {Session} session */
export function chat(session) {
  const c = session.conversation;
  if (c === null && !session.draft) return notFound(session);
  const lastTurn = session.feed?.log.turns.findLast((turn) => turn.start);
  const announcement = c?.state === "waiting" ? "A call waits for you." : lastTurn?.status && `Turn ${lastTurn.number} ${lastTurn.status}.`;
  return h("main.chat", { key: session.id },
    c ? header(session, c) : h("header.bar-top", {}, h("h1", {}, session.unnamed && session.draft ? "New conversation" : session.id)),
    c && unknownCalls(session, c),
    h("div.scroll", { id: "transcript", "data-follow": true, tabindex: 0, role: "region", "aria-label": "Transcript" },
      c ? h("div.column", { key: c.created }, transcript(session, c)) : session.draft && welcome(),
    ),
    h("div.dock.column", {},
      asks(session),
      c?.focus && h("p.notice", { key: "focus" },
        h("span", {}, "Messages go to ", h("a", { href: hashOf(c.id, c.focus) }, `task ${c.focus}`), "."),
        h("button.quiet", { onclick: () => act("focus", () => request("DELETE", session.url("focus"))) }, "Lift focus"),
      ),
      session.editing !== undefined && editNotice(session),
      messageForm(session),
    ),
    h("p.unseen", { role: "status" }, announcement),
  );
}

/**
 * @param {Session} session
 * @param {Conversation} c
 * @returns {Child}
 */
function transcript(session, c) {
  const log = session.feed?.log;
  if (!log) return h("p.muted.loading", {}, "Loading…");
  const turns = log.turns;
  const place = { conversation: c.id, workflow: c.workflow, actions: (/** @type {Turn} */ turn) => turnActions(session, turn) };
  // Steers share their turn's answer, which follows the last of them.
  const lastRouted = new Map(turns.map((turn) => [`${turn.routed?.task} ${turn.routed?.turn}`, turn]));
  /** @param {NonNullable<Turn["routed"]>} routed */
  const answers = ({ task, turn }) => {
    const workflow = session.tasks.find((other) => other.task === task)?.workflow ?? "";
    return session.taskFeeds.get(task)?.log.continuation(turn).map((answer) => turnView(answer, { conversation: c.id, workflow, task, answers: true }));
  };
  return [
    log.first > 1 && h("button.quiet.earlier", { onclick: () => session.showEarlier() }, "Show earlier turns"),
    turns.map((turn) => [
      turnView(turn, place, `${c.state === "settled"} ${c.focus}`),
      turn.routed && turn === lastRouted.get(`${turn.routed.task} ${turn.routed.turn}`) && answers(turn.routed),
    ]),
  ];
}

/**
 * @param {Session} session
 * @param {Conversation} c
 */
function header(session, c) {
  const remove = async () => {
    if (!confirm(`Delete ${c.title ?? c.id} with its tasks? This cannot be undone.`)) return;
    await request("DELETE", session.url());
    location.hash = "#/";
    await refreshList();
  };
  const rename = async () => {
    const title = prompt("Title", c.title ?? "");
    if (title === null) return;
    await request("PATCH", session.url(), { title });
    await refreshList();
  };
  const facts = [c.title && c.id, c.agent, ...pairs(c.scope), tokens(c.usage), c.usage.cost && `cost ${money(c.usage.cost)}`].filter(Boolean).join(" · ");
  return h("header.bar-top", {},
    h("div.title", {}, h("div", {}, h("h1", { dir: "auto" }, c.title ?? c.id), badge(standing(c))), h("p", { title: facts }, facts)),
    temporalLink(c.workflow),
    c.state !== "settled" && h("button.quiet", {
      key: "cancel", title: "Cancel every turn and task", onclick: () => act("cancel", () => request("POST", session.url("cancel"))),
    }, "Cancel all"),
    h("button.quiet", { key: "rename", onclick: () => act("rename", rename) }, "Rename"),
    h("button.quiet", { key: "delete", onclick: () => act("delete", remove) }, "Delete"),
  );
}

/**
 * @param {Session} session
 * @param {Conversation} c
 */
function unknownCalls(session, c) {
  const where = session.tasks.filter((task) => task.unknown_calls || task.outcome === "unknown");
  return Boolean(c.unknown_calls) && h("p.warning", {},
    `The outcome of ${count(c.unknown_calls ?? 0, "call")} is unknown: a write may or may not have taken effect.`,
    where.map((task) => [" ", h("a", { key: task.task, href: hashOf(c.id, task.task) }, `Task ${task.task}`)]),
  );
}

/** @param {Session} session */
function messageForm(session) {
  const { conversation: c, draft, editing } = session;
  const focused = session.tasks.find((task) => task.task === c?.focus && isLive(task.state));
  /** @type {(name: string, title: string, ...segments: string[]) => Child} */
  const stop = (name, title, ...segments) => h("button.quiet.danger", {
    key: name, type: "button", title, onclick: () => act(name, () => (focusField("message"), request("POST", session.url(...segments, "cancel")))),
  }, name);
  const agent = state.agents.find((name) => name === drafts.get("new agent")) ?? state.agents[0];
  const post = async (/** @type {object} */ message) => {
    const { q, state: word, scope } = parseFilter(drafts.get("new scope") ?? "");
    if (draft && (q || word)) throw new Error("write the scope as pairs, such as tenant=acme user=42");
    if (editing !== undefined) await rewindBefore(session, editing);
    await request("POST", session.url("messages"), draft ? { ...message, scope, agent: state.agents.length > 1 ? agent : undefined } : { ...message, create: false });
    if (draft && session === state.session && !state.screen) history.replaceState(null, "", hashOf(session.id));
    if (draft && session.unnamed) draftOf(session.url("messages")).text = takeText("new");
    [session.draft, session.editing, session.conversation] = [false, undefined, session.conversation ?? undefined];
    document.getElementById("transcript")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
    refreshList();
  };
  return composer({
    id: "message",
    key: editing !== undefined ? editKey(session) : draft && session.unnamed ? "new" : session.url("messages"),
    label: "Message",
    busy: Boolean(c?.focus ? focused : c?.turn),
    post,
    extra: [
      draft && state.agents.length > 1 &&
        h("select", { "aria-label": "Agent", ...drafted("new agent"), value: agent }, state.agents.map((name) => h("option", { key: name }, name))),
      draft && h("input", { placeholder: "Scope: tenant=acme", "aria-label": "Scope", ...drafted("new scope") }),
      focused && stop("Stop", `Cancel what task ${focused.task} is doing`, "tasks", focused.task),
      !focused && Boolean(c?.turn) && stop("Stop", "Cancel this turn. Background tasks go on.", "turns", String(c?.turn)),
    ],
  });
}

/**
 * What was typed while the first message was on its way belongs to the conversation that it made.
 * @param {string} key
 */
function takeText(key) {
  const { text } = draftOf(key);
  draftOf(key).text = "";
  return text;
}

/** @param {Session} session */
function notFound(session) {
  return h("main.chat", { key: "none" },
    h("div.welcome", {},
      h("h1", {}, "Not found"),
      h("p", {}, "There is no conversation ", h("code", {}, session.id), ". It may have been deleted, or its id mistyped."),
      h("button", { onclick: () => ((session.draft = true), (session.unnamed = false), change()) }, "Start one with this id"),
      figure("unsent", "Your unsent message", draftOf(session.url("messages")).text),
    ),
  );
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

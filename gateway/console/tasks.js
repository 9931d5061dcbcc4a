// The tree of a conversation's background tools and subagents, and the one that is open.

/** @import {Session} from "./session.js" */
/** @import {Task} from "./types.js" */
import { now, request } from "./api.js";
import { argumentList } from "./arguments.js";
import { composer } from "./composer.js";
import { unknownMeans } from "./details.js";
import { h, memo } from "./dom.js";
import { badge, count, duration } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { isLive } from "./log.js";
import { figure } from "./long.js";
import { act, state } from "./state.js";
import { turnView } from "./transcript.js";

/** @param {Session} session */
export function tasks(session) {
  const live = session.tasks.filter((task) => isLive(task.state)).length;
  const open = session.selected?.task;
  return h("aside.tasks", { "aria-label": "Tasks" },
    h("header.bar-top", {}, h("h2", {}, "Tasks"), h("span.muted", {}, live > 0 && `${live} live`)),
    h("ul.tree", {},
      session.earlierTasks && h("li", {}, h("button.quiet", { onclick: () => (session.taskPages++, session.refresh()) }, "Show earlier tasks")),
      session.tasks.map((task) => node(session, task)),
    ),
    open && detail(session, open),
  );
}

/**
 * The id, from the root, of the call that a background tool is.
 * @param {Task} task
 */
const fromRoot = (task) => task.tool && task.task.replace(/[^.]+$/, task.call ?? "");

/**
 * @param {Session} session
 * @param {Task} task
 */
function node(session, task) {
  const open = task.task === session.selected?.id;
  const depth = task.task.split(".").length - 1;
  // A subagent's clock stops while a call of its tree waits for someone.
  const { approvals = [], results = [] } = session.conversation ?? {};
  const waits = [...approvals, ...results].some((call) => call.call.startsWith(`${task.task}.`) || call.call === fromRoot(task));
  const worked = (task.worked_ms ?? 0) + (task.state === "running" && !waits ? now() - session.tasksRead : 0);
  return h("li", { key: task.task, style: `--depth:${depth}`, "data-nested": depth > 0, "data-task": task.task },
    h("a.item", { href: hashOf(session.id, open ? undefined : task.task), "aria-current": open && "true" },
      h("span.name", {}, h("code", {}, task.task), " ", task.agent ?? task.tool),
      badge(task.outcome === "unknown" ? task.outcome : waits ? "waiting" : task.state),
      task.agent && task.unknown_calls
        ? h("span.status", { "data-state": "unknown" }, `${count(task.unknown_calls, "call")} unknown`)
        : h("span.sub", {}, task.agent ? task.label || "subagent" : "background tool"),
      h("span.sub.end", { title: "Time worked" }, duration(worked)),
    ),
  );
}

/**
 * @param {Session} session
 * @param {Task} task
 */
function detail(session, task) {
  const url = (/** @type {string} */ route) => session.url("tasks", task.task, route);
  const log = session.taskFeeds.get(task.task)?.log;
  const focused = session.conversation?.focus === task.task;
  const focus = () => act("focus", () => (focused ? request("DELETE", session.url("focus")) : request("PUT", session.url("focus"), { task: task.task })));
  const [key, call] = [url(""), task.agent ? undefined : log?.calls.get(task.call ?? "")];
  return h("section.task", { key: task.task, "aria-label": `Task ${task.task}` },
    h("header", {},
      h("h3", {}, h("code", {}, task.task), " ", task.agent ?? task.tool),
      temporalLink(task.workflow),
      task.agent && h("button.quiet", {
        key: "focus", title: "Route the conversation's messages to this task", "aria-pressed": String(focused), onclick: focus,
      }, "Focus"),
      isLive(task.state) && h("button.quiet.danger", { onclick: () => act(url("cancel"), () => request("POST", url("cancel"))) }, "Kill"),
    ),
    h("div.scroll", { "data-follow": true, tabindex: 0, role: "region", "aria-label": "Log" },
      task.agent && log?.turns.map((turn) => turnView(turn, { conversation: session.id, task: task.task, workflow: task.workflow ?? "" })),
      task.outcome === "unknown" && h("p.refusal", {}, unknownMeans),
      call && memo(h("div"), `${call.decided} ${state.version}`, () => argumentList(key, call.arguments)),
      figure(key, "Log", call?.progress),
      !task.agent && figure(key, "Result", task.result),
      figure(key, "Error", task.error),
    ),
    task.agent && composer({
      id: "task-message", key: url("messages"), label: `Continue ${task.task}`, busy: Boolean(log?.turns.some((turn) => turn.start && !turn.status)),
      post: (message) => request("POST", url("messages"), message),
    }),
  );
}

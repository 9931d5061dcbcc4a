// The tree of a conversation's background tools and subagents, and the one that is open.

/** @import {Session} from "./session.js" */
/** @import {Task} from "./types.js" */
import { now, request } from "./api.js";
import { composer } from "./composer.js";
import { h } from "./dom.js";
import { badge, clip, duration, json } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { isLive } from "./log.js";
import { act } from "./state.js";
import { transcript } from "./transcript.js";

/** @param {Session} session */
export function tasks(session) {
  const live = session.tasks.filter((task) => isLive(task.state)).length;
  const open = session.selected?.task;
  return h("aside.tasks", { "aria-label": "Tasks" },
    h("header.bar-top", {}, h("h2", {}, "Tasks"), h("span.muted", {}, live > 0 && `${live} live`)),
    h("ul.tree", {}, session.tasks.map((task) => node(session, task))),
    open && detail(session, open),
  );
}

/**
 * @param {Session} session
 * @param {Task} task
 */
function node(session, task) {
  const open = task.task === session.selected?.id;
  const depth = task.task.split(".").length - 1;
  const took = (isLive(task.state) ? now() : Date.parse(task.updated)) - Date.parse(task.created);
  return h("li", { key: task.task, style: `--depth:${depth}`, "data-nested": depth > 0, "data-task": task.task },
    h("a.item", { href: hashOf(session.id, open ? undefined : task.task), "aria-current": open && "true" },
      h("span.name", {}, h("code", {}, task.task), " ", task.agent ?? task.tool),
      badge(task.state),
      h("span.sub", {}, task.agent ? task.label || "subagent" : "background tool"),
      h("span.sub.end", {}, duration(took)),
    ),
  );
}

/**
 * @param {Session} session
 * @param {Task} task
 */
function detail(session, task) {
  const url = (/** @type {string} */ route) => session.url("tasks", task.task, route);
  const log = (session.selected?.feed ?? session.feed).log;
  const focused = session.conversation?.focus === task.task;
  const focus = () => act("focus", () => (focused ? request("DELETE", session.url("focus")) : request("PUT", session.url("focus"), { task: task.task })));
  const call = log.calls.get(task.call ?? "");
  const texts = task.agent ? [] : [["Arguments", json(call?.arguments)], ["Log", call?.progress], ["Result", task.result]];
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
      task.agent && session.selected?.feed && transcript(log, { conversation: session.id, task: task.task, workflow: task.workflow ?? "" }),
      [...texts, ["Error", task.error]].map(([name, text]) => text && h("figure", { key: name }, h("figcaption", {}, name), h("pre", {}, clip(text)))),
    ),
    task.agent && composer({
      id: "task-message", url: url("messages"), label: `Continue ${task.task}`, busy: log.turns.some((turn) => turn.start && !turn.status),
    }),
  );
}

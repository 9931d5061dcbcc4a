/** @import {Child} from "./dom.js" */
/** @import {Block, Turn} from "./log.js" */
import { now, path, request } from "./api.js";
import { h, memo } from "./dom.js";
import { badge, count } from "./format.js";
import { long } from "./long.js";
import { markdown } from "./markdown.js";
import { act, state } from "./state.js";
import { waterfall } from "./waterfall.js";

/**
 * @typedef {object} Place Whose log is shown.
 * @property {string} conversation
 * @property {string} workflow
 * @property {string} [task] set for a subagent's
 * @property {boolean} [answers] the messages that these turns answer are shown elsewhere
 * @property {(turn: Turn) => Child} [actions] what can be done with a turn that has ended
 */

/**
 * @param {Turn} turn
 * @param {Place} place
 * @param {string} [context] changes when the place's actions do
 */
export function turnView(turn, place, context) {
  const time = now();
  const status = turn.status ?? (turn.start ? "running" : "queued");
  const key = `${place.conversation} ${place.task ?? ""} ${turn.number}`;
  const version = `${turn.version} ${status === "running" && time} ${state.version} ${context}`;
  return memo(h("article.turn", { key, "data-status": status }), version, () => [
    turn.blocks.map((b) => !(place.answers && b.kind === "user") && block(`${key} ${b.key}`, b, turn, time)),
    status === "running" && !turn.streams.at(-1)?.end && h("p.pulse", { "aria-hidden": "true" }, h("i"), h("i"), h("i")),
    ending(turn, status, place),
    waterfall(key, turn, place, time),
  ]);
}

/**
 * @param {string} key
 * @param {Block} b
 * @param {Turn} turn
 * @param {number} time
 * @returns {Child}
 */
function block(key, b, turn, time) {
  const plain = () => long(key, b.text, (text) => text && h("p", { dir: "auto" }, text), 100_000);
  switch (b.kind) {
    case "user":
      return h("div.user", { key }, b.tag && h("small", {}, b.tag), plain(), Boolean(b.attachments) && h("em", {}, count(b.attachments ?? 0, "attachment")));
    case "note":
      return h("p.note", { key }, b.text);
    case "retry": {
      const due = b.until !== undefined && !turn.status && `Attempt ${(b.attempt ?? 0) + 1} starts in ${Math.max(0, Math.ceil((b.until - time) / 1000))} s.`;
      return h("p.retry", { key, "data-due": Boolean(due) }, `Attempt ${b.attempt} failed: ${b.text.replace(/\.$/, "")}. `, due && h("b", {}, due));
    }
    case "reasoning":
      return h("details.reasoning", { key }, h("summary", {}, "Reasoning"), plain());
    case "text":
      return [
        long(key, b.text, (text) => memo(h("div.reply", { key, dir: "auto", "data-stopped": b.stopped }), text.length, () => markdown(text)), 500_000),
        b.stopped && b === turn.blocks.findLast((other) => other.kind === "text") && h("p.note", {}, "Stopped here"),
      ];
  }
}

/**
 * @param {Turn} turn
 * @param {string} status
 * @param {Place} place
 */
function ending(turn, status, place) {
  if (status === "queued") {
    const withdraw = () => act(`cancel ${turn.number}`, () => request("POST", path(place.conversation, "turns", String(turn.number), "cancel")));
    return h("p.ending.queued", {}, badge(status), !place.task && h("button.quiet", { onclick: withdraw }, "Withdraw"));
  }
  return !["running", "completed", "routed"].includes(status) && h("p.ending", {}, badge(status), turn.error);
}

/** @import {Block, Log, Turn} from "./log.js" */
import { now, path, request } from "./api.js";
import { h, memo } from "./dom.js";
import { badge, clip } from "./format.js";
import { markdown } from "./markdown.js";
import { act, state } from "./state.js";
import { waterfall } from "./waterfall.js";

/**
 * @typedef {object} Place Whose log is shown.
 * @property {string} conversation
 * @property {string} workflow
 * @property {string} [task] set for a subagent's
 */

/**
 * @param {Log} log
 * @param {Place} place
 */
export function transcript(log, place) {
  const time = now();
  return log.turns.map((turn) => {
    const status = turn.status ?? (turn.start ? "running" : "queued");
    const version = `${turn.version} ${status === "running" && time} ${state.deployment?.temporal_ui}`;
    return memo(h("article.turn", { key: turn.number, "data-status": status }), version, () => [
      turn.blocks.map(block),
      status === "running" && !turn.streams.at(-1)?.end && h("p.pulse", { "aria-hidden": "true" }, h("i"), h("i"), h("i")),
      ending(turn, status, place),
      waterfall(turn, place, time),
    ]);
  });
}

/** @param {Block} b */
function block(b) {
  const props = { key: b.key };
  switch (b.kind) {
    case "user":
      return memo(h("div.user", props), 0, () => [b.tag && h("small", {}, b.tag), h("p", { dir: "auto" }, clip(b.text) || "(an attachment)")]);
    case "note":
      return h("p.note", props, b.text);
    case "reasoning":
      return h("details.reasoning", props, h("summary", {}, "Reasoning"), h("p", { dir: "auto" }, clip(b.text)));
    case "text":
      return memo(h("div.reply", { ...props, dir: "auto" }), b.text.length, () => markdown(clip(b.text, 500_000)));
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

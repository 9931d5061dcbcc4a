// Draws a turn against time: each request to the model, and under it each call
// from its seal to its start to its end.

/** @import {Child} from "./dom.js" */
/** @import {Call, Stream, Turn} from "./log.js" */
/** @import {Place} from "./transcript.js" */
import { callDetail, stateOf, stepDetail } from "./details.js";
import { h } from "./dom.js";
import { clip, count, duration, money, tokens, words } from "./format.js";
import { temporalLink } from "./links.js";
import { disclosure } from "./long.js";
import { scale } from "./timing.js";

// Less than this is within the noise of the timestamps.
const worthShowing = 50;

const legend = [
  ["stream", "model"],
  ["held", "sealed"],
  ["run", "running"],
  ["ask", "waits for someone"],
  ["background", "offloaded"],
];

/** @param {Call} call */
const failed = (call) => Boolean(call.outcome) && call.outcome !== "ok" && call.outcome !== "running";

/**
 * @param {string} key
 * @param {Turn} turn
 * @param {Place} place
 * @param {number} now
 */
export function waterfall(key, turn, place, now) {
  if (!turn.start) return undefined;
  const { calls, usage, saved = 0, copied } = turn;
  const facts = copied ? ["copied"] : [duration((turn.end ?? now) - turn.start), usage && tokens(usage), usage?.cost && `cost ${money(usage.cost)}`];
  if (calls.length) facts.splice(1, 0, count(calls.length, "call"));
  const unknown = calls.filter((call) => call.outcome === "unknown").length;
  return h("details.waterfall", { open: calls.length > 0 && !copied && (!place.task || place.answers) },
    h("summary", {},
      h("span.name", {}, place.answers && `${place.task} · `, `Turn ${turn.number}`),
      h("span.facts", {}, facts.filter(Boolean).join(" · ")),
      turn.status && place.actions?.(turn),
      unknown > 0 && h("span.badge", { "data-state": "unknown" }, `${unknown} unknown`),
      saved >= worthShowing && h("span.saved", { title: "Estimated against starting the same calls once the model's message has ended" }, `${duration(saved)} saved`),
    ),
    h("div.rows", {}, rows(key, turn, place, now)),
    !copied && h("footer", {},
      h("ul.legend", { "aria-hidden": "true" }, legend.map(([kind, name]) => h("li", {}, h(`i.bar.${kind}`), name))),
      temporalLink(`${place.workflow}/turn/${turn.number}`),
    ),
  );
}

/**
 * @param {string} key
 * @param {Turn} turn
 * @param {Place} place
 * @param {number} now
 */
function rows(key, turn, place, now) {
  const { at, folds } = scale(turn, now);
  const percent = (/** @type {number} */ x) => `${(100 * x).toFixed(2)}%`;
  /** @type {(kind: string, from: number | undefined, to: number | undefined, title?: string) => Child} */
  const bar = (kind, from, to = now, title = undefined) =>
    from !== undefined && from <= to && h(`i.bar.${kind}`, { title, style: `--from:${percent(at(from))};--width:${percent(at(to) - at(from))}` });
  /** @type {(stream: Stream | undefined, ...bars: Child[]) => Child} */
  const track = (stream, ...bars) =>
    h("span.track", { "aria-hidden": "true" }, !turn.copied && [
      bars,
      stream?.end !== undefined && h("i.message-end", { style: `left:${percent(at(stream.end))}` }),
      folds.map((x) => h("i.fold", { style: `left:${percent(x)}`, title: "This wait is drawn shorter" })),
    ]);

  const callRow = (/** @type {Call} */ call) => {
    const start = call.starts.at(-1);
    const summary = h("summary.row", {},
      h("span.label", {}, h("b", {}, call.tool), call.starts.length > 1 && h("em", {}, `×${call.starts.length}`), " ", h("span", {}, gist(call.arguments))),
      track(call.stream,
        bar("held", call.sealed, call.starts[0] ?? call.end),
        bar("ask", call.asked, call.decided ?? call.backgroundEnd ?? (call.offloaded ? now : call.end)),
        call.starts.slice(1).map((next, i) => bar("lost", call.starts[i], next, "This attempt's worker was lost")),
        bar(call.external ? "ask" : failed(call) ? "failed" : "run", start, call.end),
        call.offloaded && start !== undefined && bar(failed(call) ? "background.failed" : "background", Math.max(start, call.end ?? 0), call.backgroundEnd),
        h("i.seal", { style: `left:${percent(at(call.sealed))}` }),
      ),
      h("span.figure", {}, figure(call, now)),
    );
    const props = { key: `${key} ${call.id}`, "data-call": call.id, "data-state": stateOf(call) };
    return disclosure("details.call", props, summary, () => callDetail(props.key, call, place));
  };
  if (turn.copied) return turn.calls.map(callRow);

  return turn.streams.map((stream, i) => {
    const summary = h("summary.row", { title: stream.error },
      h("span.label", {}, h("b", {}, `Step ${stream.step}`), " ", h("span", {}, stream.error ?? stream.model)),
      track(stream, bar(stream.error ? "failed" : "stream", stream.start, stream.end)),
      h("span.figure", {}, stream.error ? "failed" : duration((stream.end ?? now) - stream.start)),
    );
    const props = { key: `${key} step ${i}`, "data-state": stream.error && "failed" };
    return [
      disclosure("details.model", props, summary, () => stepDetail(props.key, stream, turn, place)),
      turn.calls.filter((call) => call.stream === stream).map(callRow),
    ];
  });
}

/**
 * @param {Call} call
 * @param {number} now
 */
function figure(call, now) {
  const state = stateOf(call);
  if (state === "background" && call.task) return `→ ${call.task}`;
  if (!call.starts.length || call.turn.copied || (state !== "ok" && state !== "running")) return words(state);
  return duration((call.backgroundEnd ?? call.end ?? now) - call.starts[0]);
}

/** @param {unknown} args */
function gist(args) {
  const values = Object.values(args ?? {}).filter((value) => typeof value === "string" || typeof value === "number").map((value) => clip(String(value), 80));
  return values.find((value) => !value.includes("\n")) ?? values[0];
}

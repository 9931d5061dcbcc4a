// Draws a turn against time: each request to the model, and under it each call
// from its seal to its start to its end.

/** @import {Child} from "./dom.js" */
/** @import {Call, Stream, Turn} from "./log.js" */
/** @import {Place} from "./transcript.js" */
import { h, memo } from "./dom.js";
import { badge, clip, count, duration, json, tokens, words } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { scale, timeSaved } from "./timing.js";

// Less than this is within the noise of the timestamps.
const worthShowing = 50;

const legend = [
  ["stream", "model"],
  ["held", "sealed"],
  ["run", "running"],
  ["ask", "waits for someone"],
  ["background", "offloaded"],
];

/**
 * @param {Turn} turn
 * @param {Place} place
 * @param {number} now
 */
export function waterfall(turn, place, now) {
  if (!turn.start) return undefined;
  const saved = timeSaved(turn, now);
  const facts = [duration((turn.end ?? now) - turn.start), turn.calls.length > 0 && count(turn.calls.length, "call"), turn.usage && tokens(turn.usage)];
  return h("details.waterfall", { open: turn.calls.length > 0 && !place.task },
    h("summary", {},
      h("span.name", {}, `Turn ${turn.number}`),
      h("span.facts", {}, facts.filter(Boolean).join(" · ")),
      saved >= worthShowing && h("span.saved", { title: "Estimated against starting the same calls once the model's message has ended" }, `${duration(saved)} saved`),
    ),
    h("div.rows", {}, rows(turn, place, now)),
    h("footer", {},
      h("ul.legend", { "aria-hidden": "true" }, legend.map(([kind, name]) => h("li", {}, h(`i.bar.${kind}`), name))),
      temporalLink(`${place.workflow}/turn/${turn.number}`),
    ),
  );
}

/**
 * @param {Turn} turn
 * @param {Place} place
 * @param {number} now
 */
function rows(turn, place, now) {
  const { at, folds } = scale(turn, now);
  const percent = (/** @type {number} */ x) => `${(100 * x).toFixed(2)}%`;
  /** @type {(kind: string, from: number | undefined, to: number | undefined) => Child} */
  const bar = (kind, from, to = now) =>
    from !== undefined && h(`i.bar.${kind}`, { style: `--from:${percent(at(from))};--width:${percent(at(to) - at(from))}` });
  /** @type {(stream: Stream, ...bars: Child[]) => Child} */
  const track = (stream, ...bars) =>
    h("span.track", { "aria-hidden": "true" },
      bars,
      stream.end !== undefined && h("i.message-end", { style: `left:${percent(at(stream.end))}` }),
      folds.map((x) => h("i.fold", { style: `left:${percent(x)}`, title: "This wait is drawn shorter" })),
    );

  /** @type {(call: Call, stream: Stream) => Child} */
  const callRow = (call, stream) => {
    const kind = call.external ? "ask" : !call.outcome || call.outcome === "ok" || call.offloaded ? "run" : "failed";
    return h("details.call", { key: call.id, "data-call": call.id, "data-state": stateOf(call) },
      h("summary.row", {},
        h("span.label", {}, h("b", {}, call.tool), " ", h("span", {}, gist(call.arguments))),
        track(stream,
          bar("held", call.sealed, call.start ?? call.end),
          bar("ask", call.asked, call.decided ?? call.end),
          bar(kind, call.start, call.end),
          call.offloaded && bar("background", call.end, call.backgroundEnd),
          h("i.seal", { style: `left:${percent(at(call.sealed))}` }),
        ),
        h("span.figure", {}, figure(call, now)),
      ),
      memo(h("div.detail"), turn.version, () => detail(call, place)),
    );
  };

  return turn.streams.map((stream, i) => [
    h("div.row.model", { key: i, title: stream.error },
      h("span.label", {}, h("b", {}, `Step ${stream.step}`), " ", h("span", {}, stream.model)),
      track(stream, bar(stream.error ? "failed" : "stream", stream.start, stream.end)),
      h("span.figure", {}, stream.error ? "cut off" : duration((stream.end ?? now) - stream.start)),
    ),
    turn.calls.filter((call) => call.stream === stream).map((call) => callRow(call, stream)),
  ]);
}

/** @param {Call} call */
function stateOf(call) {
  if (call.outcome) return call.outcome === "running" ? "background" : call.outcome;
  if (call.external || (call.asked && !call.decided)) return "waiting";
  return call.start ? "running" : "sealed";
}

/**
 * @param {Call} call
 * @param {number} now
 */
function figure(call, now) {
  const state = stateOf(call);
  if (state === "background") return `→ ${call.task}`;
  if (!call.start || (state !== "ok" && state !== "running")) return words(state);
  return duration((call.backgroundEnd ?? call.end ?? now) - call.start);
}

/** @param {unknown} args */
function gist(args) {
  const first = Object.values(args ?? {}).find((value) => typeof value === "string" || typeof value === "number");
  return clip(String(first ?? ""), 80);
}

/**
 * @param {Call} call
 * @param {Place} place
 */
function detail(call, place) {
  const since = (/** @type {number} */ time) => duration(time - (call.turn.start ?? time));
  const times = [`sealed at ${since(call.sealed)}`];
  if (call.start) times.push(`started at ${since(call.start)}`);
  if (call.end) times.push(`${call.offloaded ? "offloaded" : "ended"} at ${since(call.end)}`);
  if (call.backgroundEnd) times.push(`ended at ${since(call.backgroundEnd)}`);
  const task = call.task && (place.task ? `${place.task}.${call.task}` : call.task);
  return [
    h("p.meta", {},
      badge(stateOf(call)),
      h("span", {}, `${call.id} ${times.join(", ")}`),
      task && h("a", { href: hashOf(place.conversation, task) }, `Task ${task}`),
      call.offloaded && temporalLink(`${place.workflow}/call/${call.id}`),
    ),
    call.decision && h("p.decision", {}, call.decision),
    [["Arguments", json(call.arguments)], ["Progress", call.progress], ["Result", call.result]].map(
      ([name, text]) => text && h("figure", { key: name }, h("figcaption", {}, name), h("pre", {}, clip(text, 20_000))),
    ),
  ];
}

// What a row of the waterfall opens to: a whole call, or an attempt at a step with its request.

/** @import {Child} from "./dom.js" */
/** @import {Call, Stream, Turn} from "./log.js" */
/** @import {Place} from "./transcript.js" */
/** @import {Part, StepRequest, WholeCall} from "./types.js" */
import { path, request } from "./api.js";
import { argumentList } from "./arguments.js";
import { h, memo } from "./dom.js";
import { fetched } from "./fetched.js";
import { badge, clip, count, duration, json } from "./format.js";
import { hashOf, temporalLink } from "./links.js";
import { disclosure, download, figure } from "./long.js";
import { state } from "./state.js";

/** @param {Call} call */
export function stateOf(call) {
  if (call.outcome && call.outcome !== "running") return call.outcome;
  if (call.external || (call.asked && !call.decided)) return "waiting";
  return call.outcome ? "background" : call.starts.length ? "running" : "sealed";
}

export const unknownMeans = "It started, and nobody can say whether it took effect. Check before it is tried again.";

/**
 * @param {string} key
 * @param {Call} call
 * @param {Place} place
 * @returns {Child}
 */
export function callDetail(key, call, place) {
  const since = (/** @type {number} */ time) => duration(time - (call.turn.start ?? time));
  const times = [`sealed at ${since(call.sealed)}`, ...call.starts.map((start, i) => `started ${i ? "again " : ""}at ${since(start)}`)];
  if (call.end) times.push(`${call.offloaded ? "offloaded" : "ended"} at ${since(call.end)}`);
  if (call.backgroundEnd) times.push(`ended at ${since(call.backgroundEnd)}`);
  const fromRoot = (/** @type {string} */ id) => (place.task ? `${place.task}.${id}` : id);
  const url = path(place.conversation, "calls", fromRoot(call.id));
  /** @param {WholeCall} whole */
  const body = (whole) => [
    argumentList(key, whole.arguments ?? call.arguments),
    call.original !== undefined && h("figure", {}, h("figcaption", {}, "Before the edits"), argumentList(`${key} original`, call.original)),
    figure(key, "Progress", call.progress),
    figure(key, "Result", whole.result),
  ];
  return h("div.detail", {},
    h("p.meta", {},
      badge(stateOf(call)),
      h("span", {}, call.id, !call.turn.copied && ` ${times.join(", ")}`),
      call.task && !call.turn.copied && h("a", { href: hashOf(place.conversation, fromRoot(call.task)) }, `Task ${fromRoot(call.task)}`),
      call.offloaded && !call.turn.copied && temporalLink(`${place.workflow}/call/${call.id}`),
    ),
    call.outcome === "unknown" && h("p.refusal", {}, unknownMeans),
    call.decision && h("p.decision", {}, call.decision),
    memo(h("div.whole"), `${stateOf(call)} ${call.progress.length} ${state.version}`, () => fetched(url, stateOf(call), () => request("GET", url), body)),
  );
}

/**
 * @param {string} key
 * @param {Stream} stream
 * @param {Turn} turn
 * @param {Place} place
 * @returns {Child}
 */
export function stepDetail(key, stream, turn, place) {
  const url = `${path(place.conversation, ...(place.task ? ["tasks", place.task] : []), "steps", String(stream.step), "request")}?turn=${turn.number}`;
  const version = `${stream.start} ${stream.end}`;
  // Only the request of a step's last attempt is kept.
  const last = stream === turn.streams.findLast((other) => other.step === stream.step);
  return h("div.detail", {},
    stream.error && h("p.refusal", {}, stream.error),
    last && memo(h("div"), `${version} ${state.version}`, () => fetched(url, version, () => request("GET", url), (sent) => requestView(key, sent))),
  );
}

/**
 * @param {string} key
 * @param {StepRequest} sent
 */
function requestView(key, sent) {
  /** @type {(name: string, label: string, gist: string, body: (key: string) => Child) => Child} */
  const section = (name, label, gist, body) =>
    disclosure("details.section", { key: `${key} ${name}` }, h("summary", {}, h("b", {}, label), " ", clip(gist, 200)), () => body(`${key} ${name}`));
  return h("div.request", {},
    h("p.meta", {},
      `The request to ${sent.model}`,
      h("button.quiet", { onclick: () => download("request.json", JSON.stringify(sent, null, 2)) }, "Download JSON"),
    ),
    sent.instructions && section("instructions", "instructions", sent.instructions, (k) => figure(k, "text", sent.instructions)),
    sent.tools.length > 0 && section("tools", count(sent.tools.length, "tool"), sent.tools.map((tool) => tool.name).join(", "), (k) =>
      sent.tools.map((tool) => figure(k, tool.name, `${tool.description}\n\n${json(tool.schema)}`))),
    sent.messages.map(({ role, parts }, i) =>
      section(String(i), role, parts.map((part) => clip(part.text || partName(part), 200)).join(" "), (k) =>
        parts.map((part, j) => figure(`${k} ${j}`, partName(part), part.text || json(part.arguments) || "(no text)")))),
  );
}

/** @param {Part} part */
const partName = (part) => [part.type, part.call, part.tool, part.outcome, part.media_type, part.name].filter(Boolean).join(" ");

// Folds a conversation's events into turns. Times are in milliseconds.

/** @import {LogEvent, Usage} from "./types.js" */

/**
 * @typedef {object} Block Something said in a turn.
 * @property {number} key
 * @property {"user" | "text" | "reasoning" | "note"} kind
 * @property {string} text
 * @property {number} [step]
 * @property {string} [tag]
 *
 * @typedef {object} Stream One attempt at a step.
 * @property {number} step
 * @property {string} model
 * @property {number} start
 * @property {number} [end]
 * @property {string} [error] why it was discarded
 *
 * @typedef {object} Call
 * @property {string} id
 * @property {string} tool
 * @property {unknown} arguments
 * @property {Turn} turn
 * @property {Stream | undefined} stream
 * @property {number} sealed
 * @property {number} [asked] for approval
 * @property {number} [decided]
 * @property {string} [decision]
 * @property {boolean} [external]
 * @property {number} [start]
 * @property {number} [end] in the foreground
 * @property {boolean} [offloaded]
 * @property {number} [backgroundEnd]
 * @property {string} [task]
 * @property {string} [outcome]
 * @property {string} [result]
 * @property {string} progress
 *
 * @typedef {object} Turn
 * @property {number} number
 * @property {number} order the event that places it among the others
 * @property {number} version the last event that changed it
 * @property {Block[]} blocks
 * @property {Stream[]} streams
 * @property {Call[]} calls
 * @property {number} [start]
 * @property {number} [end]
 * @property {string} [status]
 * @property {string} [error]
 * @property {Usage} [usage]
 * @property {string} [routed] the task that got this message, which is then no turn of this log
 */

/** @param {string | undefined} state */
export const isLive = (state) => state === "accepted" || state === "queued" || state === "running";

export class Log {
  seq = 0;
  /** @type {Map<number, Turn>} */
  #turns = new Map();
  /** @type {Map<string, Call>} */
  calls = new Map();

  /** The turns in the order in which they ran, then those that wait. */
  get turns() {
    const waits = (/** @type {Turn} */ t) => Number(!t.start && !t.status);
    return [...this.#turns.values()].sort((a, b) => waits(a) - waits(b) || a.order - b.order);
  }

  /** @param {LogEvent} e */
  apply(e) {
    if (e.seq <= this.seq) return;
    this.seq = e.seq;
    const at = Date.parse(e.time);
    if (e.call && e.type !== "tool_sealed") {
      // A subagent's approval names a call that this log never sealed.
      const call = this.calls.get(e.call);
      if (call) applyToCall(call, e, at);
    } else if (e.turn) {
      this.#applyToTurn(this.#turn(e.turn, e), e, at);
    } else if (e.type === "message_accepted") {
      const routed = Object.assign(this.#turn(-e.seq, e), { status: "routed", routed: e.task });
      routed.blocks.push({ key: e.seq, kind: "user", text: e.text ?? "", tag: `to ${e.task}` });
    }
  }

  /**
   * @param {number} number
   * @param {LogEvent} e
   */
  #turn(number, e) {
    const turn = this.#turns.get(number) ?? { number, order: e.seq, version: 0, blocks: [], streams: [], calls: [] };
    this.#turns.set(number, turn);
    turn.version = e.seq;
    return turn;
  }

  /**
   * @param {Turn} turn
   * @param {LogEvent} e
   * @param {number} at
   */
  #applyToTurn(turn, e, at) {
    const stream = turn.streams.at(-1);
    const note = (/** @type {string} */ text) => turn.blocks.push({ key: e.seq, kind: "note", text });
    switch (e.type) {
      case "message_accepted": {
        const tag = turn.blocks.length || turn.start ? "steer" : e.mode === "interrupt" ? e.mode : undefined;
        turn.blocks.push({ key: e.seq, kind: "user", text: e.text ?? "", tag });
        break;
      }
      case "turn_started":
        turn.start = at;
        turn.order = e.seq;
        if (e.cause === "task") note(`Task ${e.task} has finished`);
        break;
      case "step_started":
        if (stream && !stream.end) Object.assign(stream, { end: at, error: "The request was made again." });
        turn.streams.push({ step: e.step ?? 0, model: e.model ?? "", start: at });
        break;
      case "text":
      case "reasoning": {
        // A steer may have come between two deltas of one part.
        const last = turn.blocks.findLast((block) => block.step);
        if (last?.kind === e.type && last.step === e.step) last.text += e.text ?? "";
        else turn.blocks.push({ key: e.seq, kind: e.type, text: e.text ?? "", step: e.step });
        break;
      }
      case "text_discarded":
        turn.blocks = turn.blocks.filter((block) => block.step !== e.step);
        if (stream) Object.assign(stream, { end: stream.end ?? at, error: e.error ?? "The text was withdrawn." });
        break;
      case "step_finished":
        if (stream) stream.end ??= at;
        break;
      case "tool_sealed": {
        const call = { id: e.call ?? "", tool: e.tool ?? "", arguments: e.arguments, turn, stream, sealed: at, progress: "" };
        this.calls.set(call.id, call);
        turn.calls.push(call);
        break;
      }
      case "step_retrying":
        note(`Trying the model again in ${Math.ceil((e.wait_ms ?? 0) / 1000)} s`);
        break;
      case "request_adjusted":
        note(`The request was adjusted: ${e.text}`);
        break;
      case "compacted":
        note("Earlier messages were summarised for the model");
        break;
      case "turn_finished":
        if (!turn.start) turn.order = e.seq;
        if (stream) stream.end ??= at;
        Object.assign(turn, { end: at, status: e.status, error: e.error, usage: e.usage });
    }
  }
}

/**
 * @param {Call} call
 * @param {LogEvent} e
 * @param {number} at
 */
function applyToCall(call, e, at) {
  call.turn.version = e.seq;
  call.task ??= e.task;
  switch (e.type) {
    case "approval_requested":
      Object.assign(call, { asked: at, arguments: e.arguments });
      break;
    case "approval_decided":
      call.decided = at;
      call.decision = (e.approved ? "Approved" : "Denied") + (e.by ? ` by ${e.by}` : "") + (e.reason ? `: ${e.reason}` : "");
      break;
    case "result_requested":
      call.external = true;
      break;
    case "tool_started":
      call.start ??= at;
      break;
    case "tool_progress":
      call.progress = (call.progress + (e.text ?? "").replace(/\n?$/, "\n")).slice(-20_000);
      break;
    case "tool_finished":
      Object.assign(call, { end: at, outcome: e.outcome, result: e.text, offloaded: e.outcome === "running" });
      break;
    case "task_updated":
      if (call.offloaded && !isLive(e.state)) Object.assign(call, { backgroundEnd: at, outcome: e.outcome ?? e.state });
  }
}

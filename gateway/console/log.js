// Folds a conversation's events into turns. Times are in milliseconds.

/** @import {LogEvent, Usage} from "./types.js" */

/**
 * @typedef {object} Block Something said in a turn.
 * @property {number} key
 * @property {"user" | "text" | "reasoning" | "note" | "retry"} kind
 * @property {string} text
 * @property {number} [step]
 * @property {string} [tag]
 * @property {number} [attachments]
 * @property {boolean} [stopped] the text was cut short, and the model will not see it again
 * @property {number} [attempt] of a retry: the one that failed
 * @property {number} [until] of a retry: when the next attempt is due, until it has begun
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
 * @property {unknown} [original] the arguments before an approver edited them
 * @property {boolean} [external]
 * @property {number[]} starts one for each attempt
 * @property {number} [end] in the foreground
 * @property {boolean} [offloaded]
 * @property {number} [backgroundEnd]
 * @property {string} [task]
 * @property {string} [outcome]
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
 * @property {number} [saved] against parallel dispatch
 * @property {string} [cause]
 * @property {boolean} [stopped] its last stream was
 * @property {boolean} [copied] from another conversation, so its times mean nothing
 * @property {{task: string, turn?: number}} [routed] where this message went, which is then no turn of this log
 */

/** @param {string | undefined} state */
export const isLive = (state) => state === "accepted" || state === "queued" || state === "running";

export class Log {
  /** Whether nothing has happened since the conversation last settled. */
  settled = false;
  /** @type {Map<number, Turn>} */
  #turns = new Map();
  /** @type {Map<string, Call>} */
  calls = new Map();

  /**
   * @param {number} [seq] the event after which it is read
   * @param {number} [first] the first turn that is then whole
   */
  constructor(seq = 0, first = 1) {
    this.seq = seq;
    this.first = first;
  }

  /** The turns in the order in which they ran, then those that wait. */
  get turns() {
    const waits = (/** @type {Turn} */ t) => Number(!t.start && !t.status);
    return [...this.#turns.values()].filter((t) => t.routed || t.number >= this.first).sort((a, b) => waits(a) - waits(b) || a.order - b.order);
  }

  /**
   * A subagent's turn, with the wake-ups that followed it.
   * @param {number | undefined} number
   */
  continuation(number) {
    const all = this.turns;
    const from = all.findIndex((turn) => turn.number === number);
    const next = all.findIndex((turn, i) => i > from && turn.cause !== "task");
    return from < 0 ? [] : all.slice(from, next < 0 ? undefined : next);
  }

  /** @param {LogEvent} e */
  apply(e) {
    if (e.seq <= this.seq) return;
    this.seq = e.seq;
    const at = Date.parse(e.time);
    this.settled = e.type === "settled";
    if (e.type === "rewound") {
      this.#rewind(e.turn ?? 0);
    } else if (e.call && e.type !== "tool_sealed") {
      // A subagent's approval names a call that this log never sealed.
      const call = this.calls.get(e.call);
      if (call) applyToCall(call, e, at);
    } else if (e.turn) {
      this.#applyToTurn(this.#turn(e.turn, e), e, at);
    } else if (e.type === "message_accepted") {
      const routed = Object.assign(this.#turn(-e.seq, e), { status: "routed", routed: { task: e.task ?? "", turn: e.task_turn } });
      routed.blocks.push(said(e, `to ${e.task}`));
    }
  }

  /** @param {number} last the turn that is kept */
  #rewind(last) {
    const dropped = [...this.#turns.values()].filter((turn) => turn.number > last);
    const cut = dropped.reduce((least, turn) => Math.min(least, turn.order), Infinity);
    for (const turn of this.#turns.values()) {
      if (turn.number > last || (turn.routed && turn.order > cut)) this.#turns.delete(turn.number);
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
        turn.blocks.push(said(e, tag));
        break;
      }
      case "turn_started":
        Object.assign(turn, { start: at, order: e.seq, cause: e.cause, copied: e.copied });
        if (e.cause === "task") note(`Task ${e.task} has finished`);
        break;
      case "step_started":
        if (stream && !stream.end) Object.assign(stream, { end: at, error: "The request was made again." });
        if (stream?.error && stream.step === e.step) noteRetry(turn, e, undefined);
        turn.streams.push({ step: e.step ?? 0, model: e.model ?? "", start: at });
        break;
      case "text":
      case "reasoning": {
        if (turn.stopped) break; // what is kept of a stopped message is sent again
        // A steer may have come between two deltas of one part.
        const last = turn.blocks.findLast((block) => block.step);
        if (last?.kind === e.type && last.step === e.step) last.text += e.text ?? "";
        else turn.blocks.push({ key: e.seq, kind: e.type, text: e.text ?? "", step: e.step });
        break;
      }
      case "text_discarded":
        // With no error nothing went wrong: the turn is being stopped.
        turn.stopped = !e.error;
        if (e.error) turn.blocks = turn.blocks.filter((block) => block.step !== e.step);
        for (const block of turn.blocks) block.stopped ||= block.step === e.step;
        if (stream) Object.assign(stream, { end: stream.end ?? at, error: e.error });
        break;
      case "step_finished":
        if (stream) stream.end ??= at;
        break;
      case "tool_sealed": {
        const call = { id: e.call ?? "", tool: e.tool ?? "", arguments: e.arguments, turn, stream, sealed: at, starts: [], progress: "" };
        this.calls.set(call.id, call);
        turn.calls.push(call);
        break;
      }
      case "step_retrying":
        noteRetry(turn, e, at + (e.wait_ms ?? 0));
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
        Object.assign(turn, { end: at, status: e.status, error: e.error || endedBy(e), usage: e.usage, saved: e.saved_ms });
    }
  }
}

/** @type {(e: LogEvent, tag: string | undefined) => Block} */
const said = (e, tag) => ({ key: e.seq, kind: "user", text: e.text ?? "", tag: [e.sender, tag].filter(Boolean).join(" · "), attachments: e.attachments });

/** @param {LogEvent} e */
const endedBy = (e) => (e.by || e.reason) && `Ended in Temporal${e.by ? ` by ${e.by}` : ""}${e.reason ? `: ${e.reason}` : ""}`;

/**
 * A step has one note of its retries, which tells of the latest.
 * @param {Turn} turn
 * @param {LogEvent} e
 * @param {number | undefined} until
 */
function noteRetry(turn, e, until) {
  const attempts = turn.streams.filter((stream) => stream.step === e.step);
  const key = -(e.step ?? 0);
  turn.blocks = turn.blocks.filter((block) => block.key !== key);
  turn.blocks.push({ key, kind: "retry", text: e.error ?? attempts.at(-1)?.error ?? "", attempt: attempts.length, until });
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
      call.decision = (e.approved ? "Approved" : "Denied") + (e.original ? " with edits" : "") + (e.by ? ` by ${e.by}` : "") +
        (e.remember ? ", for this tool from now on" : "") + (e.reason ? `: ${e.reason}` : "");
      if (e.original) Object.assign(call, { original: e.original, arguments: e.arguments });
      break;
    case "result_requested":
      call.external = true;
      break;
    case "tool_started":
      call.starts.push(at);
      break;
    case "tool_progress":
      call.progress += (e.text ?? "").replace(/\n?$/, "\n");
      break;
    case "tool_finished":
      Object.assign(call, { end: at, outcome: e.outcome, offloaded: e.outcome === "running" });
      break;
    case "task_updated":
      if (call.offloaded && !isLive(e.state)) Object.assign(call, { backgroundEnd: at, outcome: e.outcome ?? e.state });
  }
}

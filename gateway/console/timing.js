/** @import {Call, Turn} from "./log.js" */

// A call that began this long after its seal was held back, not just dispatched.
const held = 250;

/**
 * Estimates how much later a turn would have ended had every call waited for the
 * end of its message. Events do not say which calls may overlap, so the estimate
 * lets all of them, but for a call that was seen to wait: that one still follows
 * those that had ended when it began.
 * @param {Turn} turn
 * @param {number} now
 */
export function timeSaved(turn, now) {
  let saved = 0;
  for (const stream of turn.streams) {
    const messageEnd = stream.end ?? now;
    /** @type {{end: number, late: number}[]} */
    const earlier = [];
    let end = messageEnd;
    let lateEnd = messageEnd;
    for (const call of turn.calls) {
      const begin = call.asked ?? call.start;
      if (call.stream !== stream || begin === undefined) continue;
      const waited = begin >= messageEnd && (call.asked !== undefined || begin - call.sealed > held);
      const after = earlier.filter((other) => waited && other.end <= begin);
      const own = { end: call.end ?? now, late: Math.max(messageEnd, begin, ...after.map((other) => other.late)) };
      own.late += own.end - begin;
      earlier.push(own);
      end = Math.max(end, own.end);
      lateEnd = Math.max(lateEnd, own.late);
    }
    saved += lateEnd - end;
  }
  return saved;
}

/**
 * Maps a turn's times to 0…1. A long stretch in which nothing ran, such as a
 * night's wait for an approval, is drawn shorter, or it would flatten the rest.
 * @param {Turn} turn
 * @param {number} now
 * @returns {{at: (time: number) => number, folds: number[]}} folds are where time was left out
 */
export function scale(turn, now) {
  const start = turn.start ?? now;
  const end = turn.end ?? now;
  const ran = (/** @type {Call} */ c) => (c.start && !c.external ? [[c.start, c.end ?? end]] : []);
  const busy = [...turn.streams.map((s) => [s.start, s.end ?? end]), ...turn.calls.flatMap(ran), [end, end]];
  /** @type {[number, number][]} */
  const idle = [];
  let reached = start;
  for (const [from, to] of busy.sort((a, b) => a[0] - b[0])) {
    if (from > reached) idle.push([reached, from]);
    reached = Math.max(reached, to);
  }
  const working = idle.reduce((sum, [from, to]) => sum - (to - from), end - start);
  const longest = Math.max(1000, working / 3);
  const folded = idle.filter(([from, to]) => to - from > longest);
  const drawn = (/** @type {number} */ time) =>
    folded.reduce((x, [from, to]) => x - clamp((time - from) / (to - from)) * (to - from - longest), time - start);
  const at = (/** @type {number} */ time) => clamp(drawn(time) / Math.max(1, drawn(end)));
  return { at, folds: folded.map(([from, to]) => at((from + to) / 2)) };
}

/** @param {number} x */
const clamp = (x) => Math.min(1, Math.max(0, x));

/** @import {Call, Turn} from "./log.js" */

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
  const ran = (/** @type {Call} */ c) => (c.starts.length && !c.external ? [[c.starts[0], c.end ?? end]] : []);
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

// Past this many pairs of lines, a change is shown as one removal and one addition.
const maxPairs = 4_000_000;

/**
 * Compares two texts by line.
 * @param {string} before
 * @param {string} after
 * @returns {string} every line of both, behind "-", "+" or a space
 */
export function diff(before, after) {
  const [a, b] = [before, after].map((text) => (text ? text.split("\n") : []));
  let [head, tail] = [0, 0];
  while (head < Math.min(a.length, b.length) && a[head] === b[head]) head++;
  while (head + tail < Math.min(a.length, b.length) && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = align(a.slice(head, a.length - tail), b.slice(head, b.length - tail));
  return [...marked(" ", a.slice(0, head)), ...middle, ...marked(" ", a.slice(a.length - tail))].join("\n");
}

/** @type {(mark: string, lines: string[]) => string[]} */
const marked = (mark, lines) => lines.map((line) => mark + line);

/**
 * Keeps the longest common subsequence.
 * @param {string[]} a
 * @param {string[]} b
 */
function align(a, b) {
  const lines = [];
  let [i, j] = [0, 0];
  if (a.length && b.length && a.length * b.length <= maxPairs) {
    const width = b.length + 1;
    const common = new Uint16Array((a.length + 1) * width); // of a[x:] and b[y:]
    for (let x = a.length - 1; x >= 0; x--) {
      for (let y = b.length - 1, at = x * width + y; y >= 0; y--, at--) {
        common[at] = a[x] === b[y] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
      }
    }
    while (i < a.length && j < b.length) {
      if (a[i] === b[j]) lines.push(" " + a[i++]), j++;
      else lines.push(common[(i + 1) * width + j] >= common[i * width + j + 1] ? "-" + a[i++] : "+" + b[j++]);
    }
  }
  return [...lines, ...marked("-", a.slice(i)), ...marked("+", b.slice(j))];
}

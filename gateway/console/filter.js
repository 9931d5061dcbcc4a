// What is typed to choose conversations: words, a state, and pairs such as tenant=Acme Corp.

const states = ["queued", "running", "waiting", "background", "settled"];

/**
 * A pair's value runs on to the next pair, unless it is quoted. A quoted word is never a state.
 * @param {string} text
 */
export function parseFilter(text) {
  /** @type {Map<string, string>} */
  const scope = new Map();
  const words = [];
  let [state, open] = ["", ""];
  for (const [, space, name, quoted, bare = ""] of text.matchAll(/(\s*)(?=\S)(?:([^\s="]+)=)?(?:"([^"]*)"?|(\S+))?/g)) {
    if (name) {
      scope.set(name, quoted ?? bare);
      open = quoted === undefined ? name : "";
    } else if (open && bare) {
      scope.set(open, scope.get(open) + space + bare);
    } else if (states.includes(bare)) {
      state = bare;
    } else {
      words.push(quoted ?? bare);
    }
  }
  return { q: words.join(" "), state, scope: Object.fromEntries(scope) };
}

/**
 * @param {string} text
 * @param {string} state empty for any
 */
export function withState(text, state) {
  const old = parseFilter(text).state;
  return `${state} ${old ? text.replace(new RegExp(`(^|\\s)${old}(?=\\s|$)`), "") : text}`.replace(/^(\S*)\s+/, "$1 ").trimStart();
}

/**
 * The filter as a query, without the parameters that are empty.
 * @param {Record<string, string>} scope
 * @param {Record<string, string>} [others]
 */
export function query(scope, others = {}) {
  const all = [...Object.entries(scope).map(([name, value]) => [`scope.${name}`, value]), ...Object.entries(others)];
  return new URLSearchParams(all.filter(([, value]) => value)).toString();
}

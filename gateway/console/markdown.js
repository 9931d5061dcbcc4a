// The Markdown that models write, as views. HTML stays text, only web and mail
// links are links, and an image is a link, so that a reply can make no request.
// Any prefix of a document renders, for text that is still streaming.

/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";

const maxDepth = 12;
const fence = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const heading = /^ {0,3}(#{1,6}) +(.*)/;
const rule = /^ {0,3}([-*_])(?: ?\1){2,80} *$/;
const quote = /^ {0,3}> ?/;
const item = /^( {0,3})([-*+]|\d{1,9}[.)]) +/;

/**
 * @param {string} text
 * @returns {Child[]}
 */
export const markdown = (text) => blocks(text.split(/\r?\n/), 0);

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Child[]}
 */
function blocks(lines, depth) {
  if (depth > maxDepth) return [h("p", {}, lines.join("\n"))];
  const out = [];
  let i = 0;
  const take = (/** @type {(line: string) => unknown} */ belongs) => {
    const from = i;
    while (i < lines.length && belongs(lines[i])) i++;
    return lines.slice(from, i);
  };
  const atTable = () => lines[i].includes("|") && /^[ |:-]+$/.test(lines[i + 1] ?? "") && /-/.test(lines[i + 1]) && /\|/.test(lines[i + 1]);
  while (i < lines.length) {
    const line = lines[i];
    let m;
    if (!line.trim()) {
      i++;
    } else if ((m = fence.exec(line))) {
      const mark = m[1];
      i++;
      out.push(h("pre", { tabindex: 0 }, h("code", {}, take((l) => !l.trimStart().startsWith(mark)).join("\n"))));
      i++;
    } else if ((m = heading.exec(line))) {
      out.push(h(`h${Math.min(6, m[1].length + 2)}`, {}, inline(m[2], 0))); // below the page's own headings
      i++;
    } else if (rule.test(line)) {
      out.push(h("hr"));
      i++;
    } else if (quote.test(line)) {
      out.push(h("blockquote", {}, blocks(take((l) => quote.test(l)).map((l) => l.replace(quote, "")), depth + 1)));
    } else if ((m = item.exec(line))) {
      const first = parseInt(m[2]);
      const items = [];
      while (i < lines.length && (m = item.exec(lines[i])) && isNaN(parseInt(m[2])) === isNaN(first)) {
        const [width, nested] = [m[0].length, " ".repeat(m[1].length + 2)];
        const head = lines[i++].slice(width);
        const rest = take((l) => !l.trim() || l.startsWith(nested)).map((l) => l.slice(Math.min(width, l.search(/\S|$/))));
        items.push(h("li", {}, blocks([head, ...rest], depth + 1)));
      }
      out.push(isNaN(first) ? h("ul", {}, items) : h("ol", { start: first }, items));
    } else if (atTable()) {
      out.push(table(take((l) => l.includes("|"))));
    } else {
      i++;
      const rest = take((l) => l.trim() && !atTable() && ![fence, heading, rule, quote, item].some((start) => start.test(l)));
      out.push(h("p", {}, inline([line, ...rest].join("\n"), 0)));
    }
  }
  return out;
}

/** @param {string[]} lines */
function table(lines) {
  const [head, rules, ...rows] = lines.map((line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim()));
  const align = (rules ?? []).map((r) => (r.endsWith(":") ? (r.startsWith(":") ? "center" : "right") : undefined));
  const row = (/** @type {string} */ tag, /** @type {string[]} */ cells) =>
    h("tr", {}, cells.map((cell, i) => h(tag, { class: align[i] }, inline(cell, 0))));
  return h("div.table", {}, h("table", {}, h("thead", {}, row("th", head)), h("tbody", {}, rows.map((cells) => row("td", cells)))));
}

// Every repeat is bounded, so that no text makes the search quadratic.
const span = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?<code>[^`][^]{0,1000}?)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /(?<url>https?:\/\/[^\s<>`*]{0,2000}[^\s<>`*.,;:!?)\]'"])/,
    /\*\*(?<strong>\S[^]{0,1000}?)\*\*(?!\*)/,
    /(?<!\w)__(?<strong2>\S[^]{0,1000}?)__(?!\w)/,
    /~~(?<del>\S[^]{0,1000}?)~~/,
    /\*(?<em>[^\s*][^*]{0,500}?)(?<!\s)\*/,
    /(?<!\w)_(?<em2>[^\s_][^_]{0,500}?)(?<!\s)_(?!\w)/,
  ]
    .map((r) => r.source)
    .join("|"),
  "g",
);

/**
 * @param {string} text
 * @param {number} depth
 * @returns {Child[]}
 */
function inline(text, depth) {
  if (depth > 4) return [text];
  /** @type {Child[]} */
  const out = [];
  let from = 0;
  for (const m of text.matchAll(span)) {
    const g = m.groups ?? {};
    out.push(text.slice(from, m.index));
    from = m.index + m[0].length;
    if (g.escaped) out.push(g.escaped);
    else if (g.code) out.push(h("code", {}, g.code));
    else if (g.url) out.push(link(g.url, g.url) ?? m[0]);
    else if (g.target) out.push(link(g.target, inline(g.label || g.target, g.label.includes("://") || !g.label ? Infinity : depth + 1)) ?? m[0]);
    else if (g.del) out.push(h("del", {}, inline(g.del, depth + 1)));
    else if (g.em ?? g.em2) out.push(h("em", {}, inline(g.em ?? g.em2, depth + 1)));
    else out.push(h("strong", {}, inline(g.strong ?? g.strong2, depth + 1)));
  }
  out.push(text.slice(from));
  return out;
}

/**
 * @param {string} target
 * @param {Child} label
 */
function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target) || !URL.canParse(target)) return undefined;
  const { href } = new URL(target);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer nofollow" }, label);
}

// The Markdown that models write, as views. HTML stays text, only web and mail
// links are links, and an image is a link, so that a reply can make no request.
// Any prefix of a document renders, for text that is still streaming.

/** @import {Child} from "./dom.js" */
/** @import {MarkedToken, Token, Tokens} from "../assets/marked.js" */
import { characterEntities } from "../assets/character-entities.js";
import { Hooks, Lexer, Tokenizer } from "../assets/marked.js";
import { h } from "./dom.js";

// A reply past one of these is shown as plain text, so that none can hang the page.
const [maxDepth, maxBlocks, maxMilliseconds] = [32, 50_000, 1000];
let refused = ""; // the last such reply, which is no easier with more text

// Chinese, Japanese and Korean put no space around an address or a **. An address ends at their
// punctuation, or at their letters straight after a Latin word, so that /wiki/東京 stays whole.
const [letter, mark] = ["\\p{sc=Hani}\\p{sc=Hira}\\p{sc=Kana}\\p{sc=Hang}", "“”、。〈-】！-･"];
const url = new RegExp(`^(https?://)(?:(?!(?<=[a-z\\d)])[${letter}])[^\\s<>\`${mark}])+`, "iu");
const punctuation = new RegExp(`${Lexer.rules.inline.gfm.punctuation.source}|^[${letter}]`, "u");
const hooks = new Hooks();
hooks.emStrongMask = (src) => src.replace(new RegExp(`[${mark}](?=\\*)`, "g"), "a");

const never = /^(?!)/;
const { block, inline } = Lexer.rules;
const dialect = { block: { ...block.gfm, html: never }, inline: { ...inline.gfm, tag: never, url, punctuation } };

/**
 * @param {string} text
 * @returns {Child}
 */
export function markdown(text) {
  if (refused && text.startsWith(refused)) return h("p", {}, text);
  const tokenizer = new Tokenizer();
  const lexer = new Lexer({ gfm: true, tokenizer, hooks });
  const rules = { ...tokenizer.rules, ...dialect };
  const deadline = text.length < 2000 ? Infinity : performance.now() + maxMilliseconds; // only a busy machine makes a short one slow
  // The lexer reads its rules at every step, and queues every paragraph and cell.
  Object.defineProperty(tokenizer, "rules", { get: () => (performance.now() < deadline ? rules : refuse()) });
  lexer.inline = (src, tokens = []) => (lexer.inlineQueue.push({ src, tokens }) < maxBlocks ? tokens : refuse());
  try {
    return views(lexer.lex(text), 0);
  } catch {
    return h("p", {}, (refused = text));
  }
}

/** @returns {never} */
function refuse() {
  throw new RangeError("the reply is past a limit");
}

/**
 * @param {Token[]} tokens
 * @param {number} depth
 * @returns {Child[]}
 */
function views(tokens, depth) {
  if (depth > maxDepth) refuse();
  const inside = (/** @type {{tokens?: Token[]}} */ t) => views(t.tokens ?? [], depth + 1);
  const row = (/** @type {Tokens.TableCell[]} */ cells) => h("tr", {}, cells.map((c) => h(c.header ? "th" : "td", { class: c.align ?? undefined }, inside(c))));
  return /** @type {MarkedToken[]} */ (tokens).map((t) => {
    switch (t.type) {
      case "space": case "def": return undefined;
      case "hr": case "br": return h(t.type);
      case "blockquote": case "em": case "strong": return h(t.type, {}, inside(t));
      case "del": return t.raw.startsWith("~~") ? h("del", {}, inside(t)) : ["~", inside(t), "~"]; // as in 1~2 or 3~4
      case "heading": return h(`h${Math.min(6, t.depth + 2)}`, {}, inside(t)); // below the page's own headings
      case "paragraph": case "text": return t.tokens ? h("p", {}, inside(t)) : decode(t.text);
      case "escape": return t.text;
      case "code": return h("pre", { tabindex: 0 }, h("code", {}, t.text));
      case "codespan": return h("code", {}, t.text);
      case "list": return h(t.ordered ? "ol" : "ul", { start: t.ordered && t.start }, t.items.map((item) => h("li", {}, inside(item))));
      case "checkbox": return h("input", { type: "checkbox", disabled: true, checked: t.checked });
      case "table": return h("div.table", {}, h("table", {}, h("thead", {}, row(t.header)), h("tbody", {}, t.rows.map(row))));
      case "link": case "image": return (t.href.length <= 2048 && link(decode(t.href), t.text ? inside(t) : t.href)) || t.raw;
      default: return t.raw;
    }
  });
}

/** @param {string} text */
const decode = (text) => text.replace(/&(\w+);/g, (raw, name) => (Object.hasOwn(characterEntities, name) ? characterEntities[name] : raw));

/**
 * @param {string} target
 * @param {Child} label
 */
function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target) || !URL.canParse(target)) return undefined;
  const { href } = new URL(target);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer nofollow" }, label);
}

// The console's modules that need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { diff } from "../../../gateway/console/diff.js";
import { parseFilter, withState } from "../../../gateway/console/filter.js";
import { json, visible } from "../../../gateway/console/format.js";
import { Log } from "../../../gateway/console/log.js";
import { markdown } from "../../../gateway/console/markdown.js";
import { scale } from "../../../gateway/console/timing.js";

/** Writes views as tag(children). */
function outline(child) {
  if (Array.isArray(child)) return child.map(outline).join("");
  return child?.tag ? `${child.tag}${child.props.href ? `[${child.props.href}]` : ""}(${outline(child.children)})` : child || "";
}

const documents = {
  "# Title\ntext *a* **b** `c*d*` ~~e~~": "h3(Title)p(text em(a) strong(b) code(c*d*) del(e))",
  "**bold *both***": "p(strong(bold em(both)))",
  "snake_case_name and 2 * 3 * 4 and \\*stars\\*": "p(snake_case_name and 2 * 3 * 4 and *stars*)",
  "- a\n  - b\n- c\n\n1. d": "ul(li(p(a)ul(li(p(b))))li(p(c)))ol(li(p(d)))",
  "1. run\n   ```sh\n   make\n   ```\n2. done": "ol(li(p(run)pre(code(make)))li(p(done)))",
  "```go\n# not a title\n<b>": "pre(code(# not a title\n<b>))",
  "> quoted\n\n---": "blockquote(p(quoted))hr()",
  "Sums:\n| a | b |\n|---|--:|\n| 1 \\| 2 | 3 |": "p(Sums:)div(table(thead(tr(th(a)th(b)))tbody(tr(td(1 | 2)td(3)))))",
  "see https://example.com/a_b_c.": "p(see a[https://example.com/a_b_c](https://example.com/a_b_c).)",
  "[x](https://example.com/f_(1))": "p(a[https://example.com/f_(1)](x))",
};

test("Markdown becomes the right elements", () => {
  for (const [text, want] of Object.entries(documents)) assert.equal(outline(markdown(text)), want);
});

test("Markdown is read as models mean it", () => {
  for (const [text, want] of Object.entries({
    "**注意：**这是**「重点」**的": "p(strong(注意：)这是strong(「重点」)的)",
    "名_字_和 _a_。": "p(名_字_和 em(a)。)",
    "1~2 or 3~4": "p(1~2 or 3~4)",
    "<div>\n**a** <b>*c*</b>\n</div>": "p(<div>\nstrong(a) <b>em(c)</b>\n</div>)",
    "&constructor; &#38;lt; &amp;lt; \\&lt; `&lt;`": "p(&constructor; &lt; &lt; &lt; code(&lt;))",
    "[x][r] <javascript:x> ![y](data:,)\n\n[r]: javascript:x": "p([x][r] <javascript:x> ![y](data:,))",
  })) assert.equal(outline(markdown(text)), want);
});

test("every prefix of a streaming document renders", () => {
  const whole = Object.keys(documents).reverse().join("\n\n");
  for (let n = 1; n <= whole.length; n++) assert.notEqual(outline(markdown(whole.slice(0, n))), "");
});

test("only web and mail addresses become links", () => {
  for (const target of ["javascript:alert(1)", "JaVaScRiPt:x", "\u0001javascript:x", "data:text/html,x", "//example.com", "v1/conversations", "#token=x"]) {
    assert.equal(outline(markdown(`[x](${target})`)), `p([x](${target}))`);
  }
});

test("deep nesting and runs of markers do not overflow the stack", () => {
  for (const piece of ["> ", "- ", "[", "**a ", "`", "_a "]) assert.notEqual(outline(markdown(piece.repeat(20_000) + "x")), "");
});

test("characters that reorder an approval's arguments are shown", () => {
  assert.equal(json("a\u202eb"), '"a\\u202eb"');
  assert.equal(visible("a\r\u001b\u{e0041}\n\tb"), "a\\u000d\\u001b\\u{e0041}\n\tb");
});

/** A turn whose message ends at 3000, with calls given as [sealed, started, ended]. */
function turnOf(...calls) {
  const events = [[0, "turn_started"], [0, "step_started"], [3000, "step_finished"]];
  calls.forEach((times, i) => events.push(...["tool_sealed", "tool_started", "tool_finished"].map((type, j) => [times[j], type, `c${i}`])));
  const log = new Log();
  events.sort((a, b) => a[0] - b[0]).forEach(([ms, type, call], i) => log.apply({ seq: i + 1, type, call, turn: 1, step: 1, time: new Date(ms).toISOString() }));
  return log.turns[0];
}

test("a long wait is drawn shorter", () => {
  const day = 86_400_000;
  const { at, folds } = scale(turnOf([1000, day, day + 3000]), day + 3000);
  assert.deepEqual([at(0), at(3000), at(day), at(day + 3000), folds.length], [0, 3 / 8, 5 / 8, 1, 1]);
});

test("a filter is words, a state and pairs whose values may have spaces", () => {
  for (const [text, want] of Object.entries({
    "": {},
    " old  ticket ": { q: "old ticket" },
    "waiting refund tenant=Acme  Corp user=7": { q: "refund", state: "waiting", scope: { tenant: "Acme  Corp", user: "7" } },
    'tenant="Acme Corp" refund running': { q: "refund", state: "running", scope: { tenant: "Acme Corp" } },
    '"waiting" "a=b': { q: "waiting a=b" },
    "url=a=b": { scope: { url: "a=b" } },
  })) assert.deepEqual(parseFilter(text), { q: "", state: "", scope: {}, ...want }, text);
  assert.equal(withState("waiting tenant=a b", "running"), "running tenant=a b");
  assert.equal(withState("waiting refund", ""), "refund");
});

test("a diff keeps what is common, and gives back both texts", () => {
  assert.equal(diff("a\nb\nc\nd\ne", "a\nx\nc\ne"), " a\n-b\n+x\n c\n-d\n e");
  const many = (word) => Array.from({ length: 5000 }, (_, i) => word + i).join("\n");
  for (const [before, after] of [["", "a"], ["a", ""], ["a\na", "a"], ["a\n", "a"], ["a\nb", "b\na"], [many("a"), many("b")]]) {
    const side = (other) => diff(before, after).split("\n").filter((line) => line[0] !== other).map((line) => line.slice(1)).join("\n");
    assert.deepEqual([side("+"), side("-")], [before, after]);
  }
});

test("the kept part of a stopped message is not shown twice", () => {
  const log = new Log();
  [["turn_started"], ["step_started"], ["text", "kept"], ["text", " and cut"], ["text_discarded"], ["text", "kept"], ["turn_finished"]]
    .forEach(([type, text], i) => log.apply({ seq: i + 1, type, text, turn: 1, step: 1, time: new Date(1).toISOString() }));
  assert.deepEqual(log.turns[0].blocks.map((block) => [block.text, block.stopped]), [["kept and cut", true]]);
});

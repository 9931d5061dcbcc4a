// Run by TestTheConsoleInABrowser. ../stack_test.go has the agent's script.

import assert from "node:assert/strict";
import { CONSOLE, control, everywhere, LOCKED, scenario } from "./scenario.mjs";

scenario("a message is sent by keyboard, and its reply streams in as Markdown", {}, async ({ page, sees, replies }) => {
  await sees("#message:focus");
  await page.keyboard.type("hold stream");
  await page.keyboard.press("Enter");
  await sees(".turn[data-status=running] .reply strong", "gate");
  await control("/open/stream");
  await sees(".turn[data-status=completed]");
  assert.deepEqual(await replies(), ["Before the gate. After it."]);
  const id = page.url().split("#/")[1];
  await sees(".list [aria-current]", id);

  await page.keyboard.press("Escape");
  await page.keyboard.press("n");
  await sees("h1", "New conversation");
  await sees("#message:focus");
  await page.keyboard.press("Escape");
  await page.keyboard.press("j");
  await sees("h1", id);
});

scenario("a reload in the middle of a turn loses and repeats nothing", { start: "reload" }, async ({ page, say, sees, replies }) => {
  await say("hold reload");
  await sees(".reply", "Before");
  await page.reload();
  await sees(".turn[data-status=running] .reply", "Before");
  await control("/open/reload");
  await sees(".turn[data-status=completed]");
  assert.deepEqual(await replies(), ["Before the gate. After it."]);
});

scenario("a lost connection resumes, and keeps a message that could not be sent", { start: "lost" }, async ({ page, field, say, sees, replies }) => {
  await say("hold lost");
  await sees(".reply", "Before");
  await control("/network/down");
  try {
    await sees(".trouble");
    await control("/open/lost");
    await say("again");
    await sees(".failure", "cannot be reached");
    assert.equal(await field.inputValue(), "again");
  } finally {
    await control("/network/up");
  }
  await sees(".turn[data-status=completed]");
  await field.press("Enter");
  await sees(".reply", "echo: again");
  assert.deepEqual(await replies(), ["Before the gate. After it.", "echo: again"]);
  await page.locator(".trouble").waitFor({ state: "detached" });
});

scenario("the text of a broken attempt is withdrawn", { start: "flaky" }, async ({ say, sees, replies }) => {
  await say("flaky flaky");
  await sees(".reply", "A false start");
  await control("/open/flaky");
  await sees(".turn[data-status=completed]");
  assert.deepEqual(await replies(), ["The second attempt."]);
});

scenario("an approval shows the exact arguments, and is given or refused", { start: "approve" }, async ({ page, say, sees, clicks }) => {
  await say("refund");
  await sees(".ask-card dd", "9007199254740993");
  await clicks("Approve");
  await sees(".reply", "result: ok refunded");
  await say("refund");
  await sees("[data-call=c2][data-state=waiting]");
  await page.getByLabel("Reason").fill("not twice");
  await clicks("Deny");
  await sees(".reply", "result: denied Denied: not twice");
});

scenario("an external tool is answered", { start: "external" }, async ({ page, say, sees, clicks }) => {
  await say("locate");
  await page.getByRole("textbox", { name: "Result" }).fill("Oslo");
  await clicks("Post result");
  await sees(".reply", "result: ok Oslo");
});

scenario("a turn is stopped, a queued one withdrawn, and the next steered", { start: "cancel" }, async ({ page, say, sees, clicks }) => {
  await say("hold cancel");
  await sees(".reply", "Before");
  await say("unwanted");
  await clicks("Withdraw");
  await sees(".turn[data-status=cancelled]", "unwanted");
  await clicks("Stop");
  await sees(".turn[data-status=cancelled]", "hold cancel");

  await say("hold steer");
  await sees(".turn[data-status=running] .reply", "Before");
  await say("turn left", "Control+Enter");
  await sees(".turn[data-status=running] .user", "turn left");
  await control("/open/steer");
  await sees(".turn[data-status=completed] .reply", "echo: turn left");
  assert.equal(await page.locator(".turn").count(), 3);
});

scenario("HTML and javascript: links in a reply stay text", { start: "hostile" }, async ({ page, say, sees }) => {
  await say("hostile <img src=x onerror=window.ran=1>");
  await sees(".turn[data-status=completed]");
  await page.locator(".call summary").click();
  await sees(".detail dt", "<b>key</b>");
  const reply = page.locator(".reply").first();
  assert.match(await reply.textContent(), /<img src=x onerror="window.ran=1"> <script>window.ran=1<\/script> \[click\]\(javascript:/);
  assert.deepEqual(await reply.locator("a").evaluateAll((all) => all.map((a) => a.href)), ["http://127.0.0.1:1/pixel.png", "https://example.com/docs"]);
  assert.equal(await page.locator("#transcript :is(img, script)").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

everywhere("a reply's tables, code, lists, links and entities are read as Markdown", "markdown", async ({ page, say, sees }) => {
  await say([
    "sample",
    "| a | b |\n|---|---|\n| `x \\| y` | 1 \\| 2 |",
    "    indented *code*",
    "````md\n```go\nnested\n```\n````",
    "- [x] done\n- [ ] open",
    "[by reference][r] ![picture][r]",
    "[r]: https://example.com/?a=1&amp;b=2",
    "> &copy; &lt;b&gt; &#x1F600; &rarr; AT&T",
    "https://example.com/f_(1) (https://example.com/g) 见https://example.com/h。另见https://example.com/i获取 https://example.com/東京",
  ].join("\n\n"));
  await sees(".turn[data-status=completed]");
  const all = (selector, property = "textContent") => page.locator(`.reply ${selector}`).evaluateAll((found, p) => found.map((e) => e[p]), property);
  assert.deepEqual(await all("td"), ["x | y", "1 | 2"]);
  assert.deepEqual(await all("pre"), ["indented *code*", "```go\nnested\n```"]);
  assert.deepEqual([await all("li"), await all("li input:disabled", "checked")], [["done", "open"], [true, false]]);
  assert.deepEqual(await all("blockquote"), ["© <b> 😀 → AT&T"]);
  const paths = ["?a=1&b=2", "?a=1&b=2", "f_(1)", "g", "h", "i", encodeURI("東京")];
  assert.deepEqual(await all("a", "href"), paths.map((path) => "https://example.com/" + path));
  assert.deepEqual(await all("img"), []);
});

scenario("a reply that would hang the page as Markdown is shown as text", { start: "slow" }, async ({ page, say, sees }) => {
  for (const [name, text] of Object.entries({
    deep: "> ".repeat(5000),
    lists: "- ".repeat(50_000),
    emphasis: "*a ".repeat(20_000) + " a*".repeat(20_000),
    cells: `${"|a".repeat(5000)}\n${"|-".repeat(5000)}\n${"a\n".repeat(50)}`,
  })) {
    await say(`${name}\n\n${text}end of ${name}`);
    await sees(".turn[data-status=completed] .reply", `end of ${name}`);
  }
  assert.equal(await page.locator(".reply *").count(), 4);
  await say("**bold**");
  await sees(".reply strong", "bold");
});

scenario("the waterfall shows a call that runs under the stream, and the time saved", { start: "overlap" }, async ({ page, say, sees }) => {
  await say("look overlap");
  await sees("[data-call=c1][data-state=running]");
  await page.waitForFunction(() => parseFloat(document.querySelector(".call .figure").textContent) > 200);
  await control("/open/overlap");
  await sees("[data-call=c1][data-state=ok]");
  await control("/open/overlap-message");
  await sees(".turn[data-status=completed] .saved");
  const [stream, run] = await Promise.all([".track .stream", ".track .run"].map((bar) => page.locator(bar).first().boundingBox()));
  assert.ok(stream.x <= run.x && run.x + run.width <= stream.x + stream.width + 1);
  assert.equal(await page.locator(".waterfall .temporal").getAttribute("href"), "http://localhost:8233/namespaces/default/workflows/stretto%2Foverlap%2Fturn%2F1");
});

scenario("the tree shows nested tasks, with log, kill and send", { start: "tree" }, async ({ page, say, sees, clicks }) => {
  await say("delegate build tree");
  await page.locator("[data-task='t1.t1'] a").click();
  await sees(".task pre", "waiting at tree");
  assert.match(await page.locator(".task .temporal").getAttribute("href"), /stretto%2Ftree%2Ft1%2Fcall%2Fc1$/);
  await clicks("Kill");
  await sees("[data-task='t1.t1'] .badge", "cancelled");

  await page.locator("[data-task='t1'] a").click();
  await sees("[data-task='t1'] .badge", "completed");
  await page.getByLabel("Continue t1").fill("one more");
  await page.keyboard.press("Enter");
  await sees(".task .reply", "echo: one more");
  await clicks("Focus");
  await sees(".notice", "task t1");
  await say("routed");
  await sees(".task .reply", "echo: routed");
  await sees(".chat .user", "to t1");
});

scenario("a narrow window shows one pane at a time, and an offload ends in a wake-up", { start: "narrow", phone: true }, async ({ page, say, sees, clicks }) => {
  await say("build narrow");
  await sees("[data-call=c1][data-state=background]");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await control("/open/narrow");
  await sees(".note", "Task t1 has finished");
  await sees("[data-call=c1][data-state=ok]");
  await say("refund");
  const approve = await page.getByRole("button", { name: "Approve" }).boundingBox();
  assert.ok(approve.x + approve.width <= 380);
  await clicks("Tasks (1)");
  await sees("[data-task=t1] .badge", "completed");
  assert.equal(await page.locator(".chat").isVisible(), false);
  await clicks("Chat");
  page.once("dialog", (dialog) => dialog.accept());
  await clicks("Delete");
  await sees("h1", "New conversation");
  assert.equal((await fetch(CONSOLE + "v1/conversations/narrow")).status, 404);
});

scenario("a token is asked for, checked and kept over a reload", { url: LOCKED }, async ({ page, say, sees, clicks }) => {
  await page.locator("#token").fill("wrong");
  await clicks("Continue");
  await sees(".refusal", "the token is wrong");
  await page.locator("#token").fill("console-test-token");
  await clicks("Continue");
  await say("hello");
  await sees(".reply", "echo: hello");
  await page.reload();
  await sees(".reply", "echo: hello");
  await clicks("Forget token");
  await sees("#token");
});

scenario("a token in the address is used and removed", { url: LOCKED + "#/linked?token=console-test-token" }, async ({ page, say, sees, clicks }) => {
  await clicks("Start one with this id");
  await say("hello");
  await sees(".reply", "echo: hello");
  assert.equal(page.url(), LOCKED + "#/linked");
});

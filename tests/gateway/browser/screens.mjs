// Run by TestTheConsoleInABrowser: approvals, branches, attachments and the screens that span conversations.

import assert from "node:assert/strict";
import { api, CONSOLE, control, everywhere, scenario, unstarted } from "./scenario.mjs";

everywhere("an approval shows a diff, and is edited and remembered", "diff", async ({ page, say, sees, clicks, holds, misses }) => {
  await say("edit");
  await sees(".ask-card del", '-see you "soon".');
  await sees(".ask-card ins", "+see you on Monday.");
  await clicks("Edit");
  await page.getByLabel("new_text").fill("Dear Sam,\nsee you on Friday.");
  await page.reload();
  await holds(".editor label:nth-child(3) textarea", "Dear Sam,\nsee you on Friday.");
  for (const [line, refusal] of [["twelve", "line is not JSON"], ['"twelve"', "integer"]]) {
    await page.getByLabel("line").fill(line);
    await clicks("Approve");
    await sees(".failure", refusal);
    await clicks("Dismiss");
  }
  await page.getByLabel("line").fill("9007199254740995");
  await clicks("Always");
  await sees(".reply", /Friday.*9007199254740995/);
  await say("edit");
  await sees(".reply", "Monday");
  await misses(".ask-card");
  await page.locator("[data-call=c1] summary").click();
  await sees(".decision", "Approved with edits, for this tool from now on");
});

scenario("an approval that has moved to the background still waits", { start: "later" }, async ({ say, sees, clicks }) => {
  await say("publish");
  await sees(".turn[data-status=completed] [data-call=c1][data-state=waiting]");
  await sees("[data-task=t1] .badge", "waiting");
  await clicks("Approve");
  await sees("[data-call=c1][data-state=ok]");
});

everywhere("the inbox has what waits in any conversation", "inbox", async ({ page, id, sees, misses, pane }) => {
  await api("POST", `${id}-a/messages`, { text: "edit", scope: { desk: `the ${id}` } });
  await api("POST", `${id}-b/messages`, { text: "delegate refund", scope: { desk: `the ${id}` } });
  await pane("list");
  await page.getByRole("link", { name: "Approvals" }).click();
  await page.getByLabel("Scope").fill(`desk=the ${id}`);
  await sees(".ask-card", `${id}-a`);
  await page.locator(".ask-card", { hasText: `${id}-b` }).getByRole("button", { name: "Approve" }).click();
  await misses(".ask-card", `${id}-b`);
  assert.equal((await api("GET", `${id}-b`)).approvals.length, 0);
  assert.equal((await api("GET", `${id}-a`)).approvals.length, 1);
}, unstarted);

everywhere("a step opens to its exact request", "request", async ({ page, id, say, sees, clicks }) => {
  await say("first");
  await sees(".reply", "echo: first");
  await say("second");
  await sees(".turn[data-status=completed]", "echo: second");
  await page.locator(".waterfall .name").first().click();
  await page.locator(".model summary").first().click();
  await sees(".section", "Be brief.");
  await page.locator(".section summary", { hasText: /^user/ }).click();
  await sees(".section pre", "first");
  const [file] = await Promise.all([page.waitForEvent("download"), clicks("Download JSON")]);
  assert.deepEqual(JSON.parse(Buffer.concat(await (await file.createReadStream()).toArray())), await api("GET", `${id}/steps/1/request?turn=1`));
});

everywhere("a conversation is renamed, edited and forked", "branch", async ({ page, id, say, sees, misses, clicks, holds, replies }) => {
  await say("one");
  await say("refund");
  await clicks("Approve");
  await sees(".reply", "refunded");
  page.once("dialog", (dialog) => dialog.accept("Refund for <Sam>"));
  await clicks("Rename");
  await sees("h1", "Refund for <Sam>");

  await clicks("Edit turn 2");
  await holds("#message", "refund");
  page.once("dialog", (dialog) => dialog.dismiss());
  await say("two");
  await sees(".failure", "Nothing was changed");
  await holds("#message", "two");
  page.once("dialog", (dialog) => dialog.accept());
  await say("two");
  await sees(".reply", "echo: two");
  await misses(".notice");
  assert.deepEqual(await replies(), ["echo: one", "echo: two"]);

  await clicks("Fork at turn 1");
  await sees(".facts", "copied");
  await say("three");
  await sees(".reply", "echo: three");
  assert.deepEqual(await replies(), ["echo: one", "echo: three"]);
  assert.ok(!page.url().endsWith(id));
});

everywhere("files are attached, and one of the wrong kind is refused at once", "attach", async ({ page, say, sees, clicks }) => {
  const attach = (...files) => page.locator("#message-files").setInputFiles(files.map(([name, mimeType]) => ({ name, mimeType, buffer: Buffer.from(`in-${name}`) })));
  await attach(["a.zip", "application/zip"]);
  await sees(".failure", "Cannot attach a.zip");
  await attach(["a.png", "image/png"], ["b.pdf", "application/pdf"], ["c.png", "image/png"]);
  await clicks("Remove c.png");
  await say("files");
  await sees(".reply", /^got image\/png in-a.png, application\/pdf in-b.pdf$/);
  await sees(".user", "2 attachments");
});

everywhere("usage and cost are summed by scope", "usage", async ({ page, id, say, sees, opens }) => {
  await page.getByLabel("Scope").fill(`team=${id} crew`);
  await say("hello");
  await sees(".turn[data-status=completed] .facts", "cost");
  const { usage } = await api("GET", page.url().split("#/")[1]);
  await opens("#usage");
  await page.getByLabel("Group by").fill("team");
  await sees("tr", `${id} crew`);
  const cells = await page.locator("tr", { hasText: `${id} crew` }).locator("td").allTextContents();
  assert.deepEqual(cells.slice(1, 3), [usage.input_tokens, usage.output_tokens].map((n) => n.toLocaleString("en")));
  assert.equal(Number(cells[5]), Number(usage.cost.toPrecision(3)));
}, unstarted);

everywhere("a follower shows its lag and its failure, and is retried", "follower", async ({ page, id, sees, misses }) => {
  await api("POST", `${id}/messages`, { text: "hello", scope: { audited: "yes" } });
  await sees("tr:has([data-state=failing])", /the receiver is down.*\d m?s1/);
  const [retried] = await Promise.all([page.waitForResponse(/replay$/), page.getByRole("button", { name: "Retry" }).click()]);
  assert.ok(retried.ok());
  await control(`/open/${id}`);
  await misses("tr .refusal");
  await sees("tr:has([data-state=running])", "none");
}, { ...unstarted, url: `${CONSOLE}#followers` });

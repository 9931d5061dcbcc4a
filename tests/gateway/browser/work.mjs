// Run by TestTheConsoleInABrowser: the console loses nothing that the user did.

import assert from "node:assert/strict";
import { api, control, everywhere, LOCKED, scenario, seed, unstarted } from "./scenario.mjs";

everywhere("a draft outlasts a switch, a reload and a send that fails", "draft", async ({ page, id, field, say, sees, holds, opens, pane }) => {
  await say("delegate hello");
  await sees(".note", "Task t1 has finished");
  await field.fill("for the root");
  await opens(`#/${id}/t1`);
  await page.getByLabel("Continue t1").fill("for the task");
  await opens("#/");
  await holds("#message", "");
  await field.fill("for a new one");
  await page.reload();
  await holds("#message", "for a new one");
  await opens(`#/${id}/t1`);
  await holds("#task-message", "for the task");
  await pane("chat");
  await holds("#message", "for the root");

  // The send fails only once the user is elsewhere.
  const posted = new Promise((resolve) => page.route("**/messages", resolve));
  await say("for the root");
  const route = await posted;
  await opens("#/");
  await holds("#message", "for a new one");
  await route.abort();
  await sees(".failure", "cannot be reached");
  await opens(`#/${id}`);
  await holds("#message", "for the root");
});

everywhere("a message whose answer was lost with the page is kept, and runs once", "unsure", async ({ page, id, say, sees, holds, replies }) => {
  await say("first");
  await sees(".reply", "echo: first");
  await page.route("**/messages", (route) => route.fetch(), { times: 1 });
  await say("second");
  await sees(".reply", "echo: second");
  await page.reload();
  await holds("#message", "second");
  await say("second");
  await say("third");
  await sees(".reply", "echo: third");
  assert.deepEqual(await replies(), ["echo: first", "echo: second", "echo: third"]);
  assert.equal((await api("GET", id)).turns, 3);
});

everywhere("a double click on Stop stops one turn, whose text stays", "stop", async ({ page, id, say, sees }) => {
  await say(`hold ${id}`);
  await sees(".reply", "Before");
  await say(`hold ${id}-next`);
  await sees(".ending.queued");
  const stop = page.getByRole("button", { name: "Stop" });
  await stop.click();
  await sees(".turn[data-status=running]:has(.reply)", `${id}-next`);
  await stop.hover();
  await page.mouse.down({ clickCount: 2 }); // the second half, once the next turn has taken the button
  await page.mouse.up({ clickCount: 2 });
  await control(`/open/${id}-next`);
  await sees(".turn[data-status=completed]", "After it.");
  await page.reload();
  await sees(".turn[data-status=cancelled]", /Before the gate\.Stopped here/);
});

everywhere("signing in again keeps the draft, and shows the filter that applies", "login", async ({ page, field, sees, clicks, holds, pane }) => {
  await field.fill("half a thought");
  await pane("list");
  await page.getByRole("searchbox").fill("no such id");
  await sees(".list p", "None match.");
  await control("/token/expired");
  await sees("#token").finally(() => control("/token/valid"));
  await page.locator("#token").fill("console-test-token");
  await clicks("Continue");
  await holds("[type=search]", "no such id");
  await holds("#message", "half a thought");
}, { ...unstarted, url: `${LOCKED}#token=console-test-token` });

scenario("a phone keeps the reading position, types new lines, and follows the open task's link", { phone: true }, async ({ page, field, say, sees, holds, opens, pane }) => {
  await seed("reading", 15);
  await opens("#/reading");
  await sees(".reply", "answer 15.");
  await say("build reading");
  await page.locator("[data-call=c1][data-state=background] summary").click();
  await sees(".reply", "result: running");
  for (let i = 0; i < 2; i++) {
    await page.locator(".detail a", { hasText: "Task t1" }).click();
    await sees(".task");
    await pane("chat");
  }
  await page.locator("#transcript").evaluate((log) => (log.scrollTop = 300));
  await pane("list");
  await page.locator(".list [aria-current]").click();
  await sees("#transcript");
  assert.equal(await page.locator("#transcript").evaluate((log) => log.scrollTop), 300);
  await field.pressSequentially("one\ntwo");
  await holds("#message", "one\ntwo");
  await control("/open/reading");
});

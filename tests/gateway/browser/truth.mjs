// Run by TestTheConsoleInABrowser: the console shows what happened, and all of it.

import assert from "node:assert/strict";
import { before } from "node:test";
import { api, CONSOLE, control, everywhere, scenario, seed, unstarted } from "./scenario.mjs";

before(async () => {
  await api("POST", "old-waiting/messages", { text: "refund" });
  await seed("old-ticket", 1, { title: "Lost parcel", scope: { tenant: "Acme Corp" } });
  while ((await api("GET", "old-waiting")).state !== "waiting");
  for (let i = 0; i < 60; i++) await seed(`filler-${i}`, 1, { scope: { tenant: "Acme" } });
});

everywhere("the server searches, and the latest activity comes first", "search", async ({ page, id, sees, misses, clicks, pane }) => {
  await pane("list");
  await sees(".list .item", "filler-59");
  await misses(".list .item", "Lost parcel");
  for (const filter of ["old-tick", "parcel", "tenant=Acme Corp"]) {
    await page.getByRole("searchbox").fill(filter);
    await sees(".list [aria-busy=false]");
    assert.deepEqual(await page.locator(".list .name").allTextContents(), ["Lost parcel"]);
  }
  await page.getByRole("searchbox").fill("");
  await clicks(/^Waiting \d/);
  await sees(".list .item:has([data-state=waiting])", "old-waiting");
  await misses(".list .item", "filler");
  await clicks("All");
  const old = id.endsWith("phone") ? "filler-1" : "filler-0";
  await api("POST", `${old}/messages`, { text: "reject" });
  await sees(".list li:first-child:has([data-state=failed])", old);
}, unstarted);

everywhere("a hidden tab's title counts what waits and what has failed", "title", async ({ page, id, sees }) => {
  await sees("h1", "New conversation");
  await page.evaluate(() => {
    Object.defineProperty(document, "hidden", { value: true });
    window.requestAnimationFrame = () => 0;
    document.dispatchEvent(new Event("visibilitychange"));
  });
  await api("POST", `${id}/messages`, { text: "reject" });
  await page.waitForFunction(() => /^● \d+ waiting, 1 failed/.test(document.title), null, { polling: 100 });
}, unstarted);

everywhere("a call's whole arguments and result are there on demand", "whole", async ({ page, say, sees, clicks }) => {
  await say("dump");
  await sees(".turn[data-status=completed]");
  await page.locator("[data-call=c1][data-state=error] summary").click();
  await sees(".detail figure");
  assert.ok((await page.locator("[data-call=c1] summary").boundingBox()).y > 0, "the row that was opened stays in view");
  await clicks("Show all 30,017 characters");
  await sees(".detail dd", "the last argument");
  await clicks(/^Show all/);
  await sees(".detail figure", "the real cause");
});

everywhere("time saved is shown for a read before a last write, and not for a stopped turn", "saved", async ({ page, id, say, sees, clicks }) => {
  const runs = (call) => page.waitForFunction((c) => /^([2-9]\d\d ms|[\d.]+ s)$/.test(document.querySelector(`[data-call=${c}] .figure`)?.textContent), call);
  await say(`overlap ${id}`);
  await runs("c1");
  await control(`/open/${id}`);
  await sees("[data-call=c1][data-state=ok]");
  await control(`/open/${id}-message`);
  await sees(".turn[data-status=completed] .saved");
  await say(`look ${id}-again`);
  await runs("c3");
  await clicks("Stop");
  await sees(".turn[data-status=cancelled]");
  assert.equal(await page.locator(".turn[data-status=cancelled] .saved").count(), 0);
});

everywhere("an offloaded call that fails shows its real outcome", "offload", async ({ page, id, say, sees }) => {
  await say(`deploy ${id}`);
  await page.locator("[data-call=c1][data-state=background] summary").click();
  await sees(".detail dd", id);
  await control(`/open/${id}`);
  await sees("[data-call=c1][data-state=error] figure", "the disk is full");
  assert.equal(await page.locator("[data-call=c1] .bar:is(.run, .background:not(.failed))").count(), 0);
  await page.locator(".detail a", { hasText: "Task t1" }).click();
  await sees(".task figure", "the disk is full");
  const { worked_ms: ms } = await api("GET", `${id}/tasks/t1`);
  await sees("[data-task=t1] .end", ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
});

everywhere("a vendor's refusal has its cause, and a retry its next attempt", "vendor", async ({ page, id, say, sees, misses, clicks }) => {
  await say("reject");
  await sees(".ending", "this model was retired");
  await say(`overload ${id}`);
  await sees(".retry", /Attempt 2 failed: .*Attempt 3 starts in \d+ s/);
  await page.locator(".waterfall .name").last().click();
  await page.locator(".turn[data-status=running] .model summary").first().click();
  await sees(".detail", "the vendor is overloaded");
  await clicks("Stop");
  await misses(".retry b");
});

everywhere("a run that is terminated in Temporal says who ended it and why", "terminated", async ({ id, say, sees }) => {
  await say(`hold ${id}`);
  await sees(".reply", "Before");
  await control(`/terminate/${id}`);
  await sees(".ending", /Ended in Temporal by .+: runaway costs/);
});

everywhere("under a focus the answer appears in the chat, and Stop works", "focus", async ({ page, id, say, sees, clicks, pane, opens }) => {
  await say("delegate delegate hello");
  await pane("tasks");
  await sees("[data-task='t1.t1'] .badge", "completed");
  await sees("[data-task=t1] .badge", "completed");
  await opens(`#/${id}/t1.t1`);
  await clicks("Focus");
  await sees(".failure", "has finished");
  await clicks("Dismiss");
  await opens(`#/${id}/t1`);
  await sees(".task h3", /^t1 /);
  await clicks("Focus");
  await pane("chat");
  await sees(".notice", "task t1");
  await say("routed");
  await sees(".chat .reply", "echo: routed");
  await say(`hold ${id}`);
  await sees(".chat .turn[data-status=running] .reply", "Before");
  await clicks("Stop");
  await sees(".chat .turn[data-status=cancelled] .reply", "Before");
  await clicks("Lift focus");
  await opens(`#/${id}`);
  await page.reload();
  await sees(".chat .reply", "echo: routed");
});

everywhere("a deleted conversation is not found, and a message does not bring it back", "deleted", async ({ page, id, say, sees, opens }) => {
  await opens("#/mistyped");
  await sees("h1", "Not found");
  await seed(id, 1, { scope: { tenant: "acme" } });
  await opens(`#/${id}`);
  await sees(".reply", "answer 1");
  await page.route("**/messages", async (route) => (await api("DELETE", id), route.continue()));
  await say("too late");
  await sees("h1", "Not found");
  await sees("figure", "too late");
  assert.equal((await fetch(`${CONSOLE}v1/conversations/${id}`)).status, 404);
}, unstarted);

everywhere("a long conversation opens at its end, and is read back on demand", "long", async ({ page, id, sees, clicks, opens, replies, misses }) => {
  await seed(id, 70);
  const read = page.waitForRequest(/events\?after=/);
  await opens(`#/${id}`);
  assert.equal(new URL((await read).url()).searchParams.get("after"), String((await api("GET", `${id}/turns/51`)).seq));
  await sees(".reply", "answer 70.");
  const top = (text) => page.locator(".reply", { hasText: text }).evaluate((reply) => reply.getBoundingClientRect().top);
  assert.ok((await top("answer 70.")) < page.viewportSize().height);
  await page.locator(".earlier").scrollIntoViewIfNeeded();
  const was = await top("answer 51.");
  await clicks("Show earlier turns");
  await sees(".reply", "answer 31.");
  assert.ok(Math.abs((await top("answer 51.")) - was) < 2);
  await clicks("Show earlier turns");
  await misses(".earlier");
  assert.deepEqual(await replies(), Array.from({ length: 70 }, (_, i) => `answer ${i + 1}.`));
}, unstarted);

scenario("the tree has the latest tasks and any that is live, and the rest on demand", { start: "many" }, async ({ page, say, sees, clicks, misses }) => {
  await say("many many");
  await sees(".tasks", "53 live");
  await control("/open/many-rest");
  await sees(".tasks", /\D1 live/);
  const { tasks } = await api("GET", "many/tasks");
  const shown = tasks.filter((task, i) => i >= 3 || task.state === "running").map((task) => task.task);
  assert.deepEqual(await page.locator("[data-task]").evaluateAll((all) => all.map((li) => li.dataset.task)), shown);
  await clicks("Show earlier tasks");
  await misses("button", "Show earlier tasks");
  assert.equal(await page.locator("[data-task]").count(), 53);
  await control("/open/many");
});

// Run by TestTheConsoleShowsWhatAKilledWorkerLeft.

import assert from "node:assert/strict";
import { CONSOLE, control, scenario } from "./scenario.mjs";

scenario("a worker is killed during two writes and a read", { start: "killed" }, async ({ page, say, sees }) => {
  await say("go");
  await sees(".chat [data-call=c3][data-state=running]");
  await page.locator("[data-task=t1] a").click();
  await page.locator(".task .waterfall > summary").click();
  await sees(".task [data-call=c1][data-state=running]");
  await control("/kill");
  await sees(".warning", "2 calls");
  await sees(".chat [data-call=c3][data-state=ok]");
});

for (const phone of [false, true]) {
  scenario(`${phone ? "phone" : "desktop"}: unknown outcomes show from the root, and each attempt is drawn`, { url: `${CONSOLE}#/killed`, phone }, async ({ page, sees, pane }) => {
    await sees(".chat [data-call=c2][data-state=unknown] .figure", "unknown");
    assert.deepEqual(await page.locator(".chat [data-call=c3] .bar:not(.held)").evaluateAll((bars) => bars.map((bar) => bar.className)), ["bar lost", "bar run"]);
    await page.locator(".warning a", { hasText: "Task t1" }).click();
    await sees(".task .waterfall .badge", "1 unknown");
    await sees("[data-task=t1]", "1 call unknown");
    await sees("[data-task=t2] .badge", "unknown");
    await pane("chat");
    await page.locator(".chat [data-call=c2] summary").click();
    await sees(".detail", "nobody can say");
  });
}

// Run by TestFrontEndsOutliveKilledWorkers in ../../crash/frontends_test.go, which has the agent's script.

import assert from "node:assert/strict";
import { pages, transcript } from "./pages.mjs";

const { GATEWAY, CONTROL } = process.env;
const all = Object.entries(pages).map(([id, Page]) => new Page(GATEWAY + Page.route, id));

const sent = all.map((page) => page.send(page.id));
await Promise.all(all.map((page) => page.sees("A false start")));
await fetch(CONTROL, { method: "POST" }); // the test kills two workers, one after the other
await Promise.all(sent);

for (const page of all) {
  assert.equal(page.error, undefined);
  assert.deepEqual(page.shown, await transcript(GATEWAY, page.id));
  assert.deepEqual(page.shown.map((entry) => entry.user ?? entry.text), [page.id, "The second attempt.", "done"]);
  assert.match(page.shown[1].calls[0].result.failed, /unknown/i);
}

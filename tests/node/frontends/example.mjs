// Run by TestTheWebExample in ../../cli/web_test.go, which has the model's script.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const { CHROMIUM, PAGE, CONTROL, SCREENSHOT } = process.env;
const browser = await chromium.launch({ executablePath: CHROMIUM });
try {
  const page = await browser.newPage({ viewport: { width: 800, height: 1100 }, timezoneId: "Europe/Oslo" });
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  await page.goto(PAGE);

  const field = page.getByRole("textbox", { name: "Message" });
  const say = async (text) => (await field.fill(text), field.press("Enter"));
  const sees = (text) => page.locator("main").getByText(text).first().waitFor();
  const idle = () => page.locator("main[aria-busy=false]").waitFor();
  const click = (name) => page.getByRole("button", { name, exact: true }).last().click();
  const shown = () => page.locator("main").innerText();

  await page.getByLabel("Attachments").setInputFiles({ name: "receipt.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.4") });
  await say("<b>hello</b>");
  await sees("answer 1 to <b>hello</b> with application/pdf");
  await click("Regenerate");
  await sees("answer 2 to <b>hello</b> with application/pdf");
  await click("Edit");
  await say("goodbye");
  await sees("answer 1 to goodbye with application/pdf");
  await idle();
  assert.doesNotMatch(await shown(), /hello/);

  await say("hold");
  await sees("Before the gate.");
  await page.reload();
  await sees("Before the gate.");
  await fetch(CONTROL, { method: "POST" });
  await sees("Before the gate. After it.");
  await idle();

  await say("hang");
  await sees("Never finished");
  await click("Stop");
  await sees("Stopped.");
  await idle();
  assert.doesNotMatch(await shown(), /Never finished/);

  await say("local_time");
  await sees(/got .*Central European/);
  await idle();

  await say("sales_report");
  await sees("Task t1, sales_report: completed");
  await sees("The report is in.");
  await sees("412 orders");
  await idle();

  await say("refund");
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await page.reload();
  await click("Approve");
  await sees("got Refunded.");
  await click("Regenerate");
  await click("Go ahead");
  await click("Deny");
  await sees("got Denied");
  await idle();

  const before = await shown();
  if (SCREENSHOT) await page.screenshot({ path: SCREENSHOT });
  await page.reload();
  await sees("got Denied");
  await idle();
  await page.waitForFunction((text) => document.querySelector("main").innerText === text, before);
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}

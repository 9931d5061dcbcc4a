// What the scripts share. ../stack_test.go and ../console_agents_test.go have the agents' script.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch } from "./launch.mjs";

export const { CONSOLE, LOCKED } = process.env;
// ONLY picks scenarios by a pattern. STRETTO_SCREENSHOTS gets a picture of each one's end.
const { CONTROL, ONLY = "", STRETTO_SCREENSHOTS } = process.env;
const browser = await launch();
after(() => browser.close());
// The console stores things by tab, so pages can share these.
const onDesktop = await browser.newContext({ viewport: { width: 1400, height: 900 } });
const onPhone = await browser.newContext({ viewport: { width: 380, height: 740 }, isMobile: true, hasTouch: true });

export const control = (path) => fetch(CONTROL + path, { method: "POST" });

/** Calls the API, under /v1/conversations/. */
export async function api(method, path, body) {
  const response = await fetch(`${CONSOLE}v1/conversations/${path}`, { method, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && JSON.parse(text);
}

/** Makes a conversation of so many turns, without running any. */
export function seed(id, turns, fields = {}) {
  const message = (role, text) => ({ role, parts: [{ type: "text", text }] });
  const messages = Array.from({ length: turns }, (_, i) => [message("user", `question ${i + 1}.`), message("assistant", `answer ${i + 1}.`)]).flat();
  return api("PUT", id, { ...fields, messages });
}

/**
 * Runs body on a fresh page, which may raise no error, break no policy, call no other
 * server and grow no wider than its window. With start, it has begun a conversation of that id.
 */
export function scenario(name, { url = CONSOLE, start, phone = false }, body) {
  if (!new RegExp(ONLY).test(name)) return;
  test(name, async (t) => {
    const page = await (phone ? onPhone : onDesktop).newPage();
    t.after(() => page.close());
    page.setDefaultTimeout(Number(process.env.PATIENCE ?? 45_000));
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (m) => /Content Security Policy|Trusted/.test(m.text()) && faults.push(m.text()));
    page.on("request", (r) => r.url().startsWith(url.split("#")[0]) || faults.push(`requested ${r.url()}`));
    const field = page.getByRole("textbox", { name: "Message" });
    const clicks = (name) => page.getByRole("button", { name, exact: typeof name === "string" }).click();
    const user = {
      page, field, clicks, phone,
      id: start,
      say: async (text, key) => (await field.fill(text), phone && !key ? clicks(/^(Send|Queue)$/) : field.press(key ?? "Enter")),
      sees: (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor(),
      misses: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "hidden" }),
      holds: (selector, value) => page.waitForFunction(([s, v]) => document.querySelector(s)?.value === v, [selector, value]),
      replies: () => page.locator(".chat .reply").allTextContents(),
      opens: (hash) => page.evaluate((to) => void (location.hash = to), hash),
      /** Brings a pane into view, where there is room for only one. */
      pane: (which) => phone && page.locator(`.tabs [data-pane=${which}]`).click(),
    };
    try {
      await page.goto(start ? `${url}#/${start}` : url);
      if (start) await clicks("Start one with this id");
      await body(user);
      assert.ok(await page.evaluate((width) => document.documentElement.scrollWidth <= width, page.viewportSize().width));
    } finally {
      if (STRETTO_SCREENSHOTS) await page.screenshot({ path: `${STRETTO_SCREENSHOTS}/${name.replace(/\W+/g, "-")}.png` });
      assert.deepEqual(faults, []);
    }
  });
}

/** Runs a scenario at a desktop's width and on a phone. Each has an id of its own, with which it starts unless told not to. */
export function everywhere(name, id, body, options = {}) {
  for (const device of ["desktop", "phone"]) {
    const own = `${id}-${device}`;
    scenario(`${device}: ${name}`, { start: own, phone: device === "phone", ...options }, (user) => body({ ...user, id: own }));
  }
}

export const unstarted = { start: undefined };

// Run by TestScreenshots, with the folder to write to.

import { launch } from "./launch.mjs";

const browser = await launch();
for (const [name, width, height, colorScheme, hash, ready] of [
  ["wide-light", 1500, 1020, "light", "/checkout-errors/t2", ".task .reply"],
  ["wide-dark", 1440, 900, "dark", "/checkout-errors/t1", ".task figure"],
  ["medium-light", 960, 700, "light", "/ticket-1187", ".reply table"],
  ["medium-dark", 960, 700, "dark", "/", ".list .item"],
  ["usage", 1100, 600, "light", "usage", "table"],
  ["approvals", 1100, 600, "dark", "approvals", ".ask-card"],
  ["narrow-light", 390, 844, "light", "/checkout-errors", "[data-call=c6]"],
  ["narrow-dark", 390, 844, "dark", "/checkout-errors/t2", ".task .reply"],
]) {
  const page = await browser.newPage({ viewport: { width, height }, colorScheme, deviceScaleFactor: 1.5 });
  await page.goto(`${process.env.CONSOLE}#${hash}`);
  await page.locator(ready).first().waitFor();
  await page.locator(".list .item").first().waitFor({ state: "attached" });
  await page.screenshot({ path: `${process.argv[2]}/${name}.png` });
  await page.close();
}
await browser.close();

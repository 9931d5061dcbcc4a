// Run by `bench console`, with how often to measure, and then ID=TURNS for each conversation.
// Prints, for each, the milliseconds from navigation until its last turn is in the page.

import { launch } from "./launch.mjs";

const [repeat, ...conversations] = process.argv.slice(2);
const browser = await launch();
const times = conversations.map(() => []);
for (let round = 0; round <= Number(repeat); round++) {
  for (const [i, conversation] of conversations.entries()) {
    const [id, turns] = conversation.split("=");
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
    await page.addInitScript((last) => {
      window.drawn = new Promise((resolve) => {
        const look = () => (document.querySelector(`[aria-label="Fork at turn ${last}"]`) ? resolve(performance.now()) : requestAnimationFrame(look));
        look();
      });
    }, turns);
    await page.goto(`${process.env.CONSOLE}#/${id}`);
    const ms = await page.evaluate(() => window.drawn);
    if (round > 0) times[i].push(ms); // the first is a warm-up
    await page.close();
  }
}
await browser.close();
console.log(JSON.stringify(times));

// Run by `go run ./bench frontends`. Prints when each token reached each reader.

import { pages } from "./pages.mjs";

const [gateway, repeats, tokenLength] = process.argv.slice(2);

const readers = {
  async events(id, has) {
    const url = `${gateway}/v1/conversations/${id}`;
    await fetch(`${url}/messages`, { method: "POST", body: JSON.stringify({ text: id }) });
    let [rest, length] = ["", 0];
    for await (const chunk of (await fetch(`${url}/events`)).body.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop();
      for (const line of lines.filter((line) => line.startsWith("data: "))) {
        const event = JSON.parse(line.slice("data: ".length));
        if (event.type === "text") has((length += event.text.length));
        if (event.type === "turn_finished") return;
      }
    }
  },
  aisdk: client(pages.aisdk, (message) => message.parts.at(-1)?.text),
  agui: client(pages.agui, (message) => message.content),
};

function client(Page, textOf) {
  return async (id, has) => {
    const page = new Page(gateway + Page.route, id);
    page.sees(() => void (page.messages.length > 1 && has(textOf(page.messages[1])?.length ?? 0)));
    await page.send(id);
    if (page.error) throw new Error(page.error);
  };
}

const arrivals = {};
for (let repeat = 0; repeat <= repeats; repeat++) {
  for (const [name, read] of Object.entries(readers)) {
    const times = [];
    await read(`${name}-${repeat}`, (length) => {
      while (times.length < length / tokenLength) times.push(performance.timeOrigin + performance.now());
    });
    if (repeat > 0) arrivals[`${name}-${repeat}`] = times; // the first is the warm-up
  }
}
console.log(JSON.stringify(arrivals));

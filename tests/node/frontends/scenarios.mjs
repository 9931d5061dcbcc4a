// Run by TestThePublishedClients in ../../gateway/frontends_test.go, which has the agent's script.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { pages, transcript } from "./pages.mjs";

const { GATEWAY, LOGIN, CONTROL, PROTOCOL } = process.env;
const Page = pages[PROTOCOL];
const png = { name: "dot.png", type: "image/png", data: "iVBORw0KGgo=" };
const locate = { name: "where", run: () => ({ city: "Oslo" }) };

// The AG-UI client only warns of what it strips or cannot place.
console.warn = (...words) => assert.fail(words.join(" "));

let count = 0;

/** Runs body on a new conversation. The page that it returns, or else the first, must show the transcript, as must a reloaded one. */
function scenario(name, body, options = {}) {
  const id = `${PROTOCOL}-${++count}`;
  test(name, { timeout: 120_000 }, async () => {
    const newPage = (more, conversation = id) => new Page((options.headers ? LOGIN : GATEWAY + Page.route), conversation, { ...options, ...more });
    const api = async (method, path, json) => {
      const response = await fetch(`${GATEWAY}/v1/conversations/${id}${path}`, { method, body: JSON.stringify(json) });
      assert.ok(response.ok, `${method} ${path}: ${response.status}`);
      return response.json().catch(() => {});
    };
    const first = newPage();
    const tools = {
      id,
      api,
      newPage,
      open: (gate = id) => fetch(`${CONTROL}/open/${gate}`, { method: "POST" }),
      until: (type, turn = 0) => fetch(`${CONTROL}/until/${id}/${type}?turn=${turn}`, { method: "POST" }),
      turns: async () => (await api("GET", "")).turns,
      answer: (page = first) => page.shown.at(-1).text,
    };
    const page = (await body(first, tools)) ?? first;
    const truth = await transcript(GATEWAY, page.id);
    assert.equal(page.error, undefined);
    assert.deepEqual(page.shown, truth);
    const reloaded = newPage({}, page.id);
    await reloaded.load();
    assert.equal(reloaded.error, undefined);
    assert.deepEqual(reloaded.shown, truth);
    assert.deepEqual(reloaded.tasks, page.tasks);
  });
}

describe(PROTOCOL, { concurrency: 4 }, () => {
  scenario("a new chat has nothing to load or resume, and then streams text and reasoning", async (page, { id, open }) => {
    await page.load();
    assert.deepEqual([page.messages, page.error], [[], undefined]);
    const sent = page.send(`hold ${id}`);
    await page.sees("Before the gate.");
    await open();
    await sent;
    assert.deepEqual(page.shown[1], { reasoning: "Thinking.", text: "Before the gate. After it.", calls: [] });
  });

  scenario("attachments reach the model, and a tool's come back", async (page, { answer }) => {
    await page.send("files", [png]);
    assert.equal(answer(), "dot.png image/png 8");
    await page.send("draw");
    assert.deepEqual(page.shown[3].calls[0].files, [png.data]);
  });

  scenario("a call shows its progress, and then its whole result", async (page, { id, open }) => {
    const sent = page.send(`look ${id}`);
    await page.sees(`waiting at ${id}`);
    await open();
    await sent;
    await page.send("dump 200000");
    assert.equal(page.shown.at(-2).calls[0].result.length, 200_000);
  });

  scenario("a result or an argument that could pollute a prototype is only text", async (page) => {
    await page.send("pollute");
    assert.equal(page.error, undefined);
    assert.match(JSON.stringify(page.shown[1].calls[0].input), /__proto__/);
    await page.edit(page.messages[0].id, "hello");
  });

  scenario("what a broken stream had said disappears", async (page, { id, open }) => {
    const sent = page.send(`flaky ${id}`);
    await page.sees("A false start");
    await open();
    await sent;
    assert.doesNotMatch(JSON.stringify(page.messages), /false/);
    assert.equal(page.shown[1].text, "The second attempt.");
  });

  scenario("a broken stream keeps what came before a call that had started", async (page, { id, open }) => {
    const sent = page.send(`salvage ${id}`);
    await page.sees("Dropped.");
    await page.sees(`waiting at ${id}`);
    await open(`${id}-message`);
    await page.sees(() => !JSON.stringify(page.messages).includes("Dropped."));
    await open();
    await sent;
    assert.deepEqual([page.shown[1].text, page.shown[1].calls.map((c) => c.tool)], ["Kept.", ["look"]]);
  });

  scenario("an offloaded call shows its state, and its later answer arrives", async (page, { id, open, answer }) => {
    const sent = page.send(`build ${id}`);
    await page.sees("result: running");
    assert.equal(page.tasks[0].state, "running");
    await open();
    await sent;
    assert.deepEqual([page.tasks[0].state, page.tasks[0].result], ["completed", `passed ${id}`]);
    assert.equal(answer(), "the task is done");
  });

  scenario("so does a subagent in the background", async (page, { id, open, answer }) => {
    const sent = page.send(`delegate hold ${id}`);
    await page.sees(() => page.tasks[0]?.state === "running");
    await page.sees("result: ok");
    await open();
    await sent;
    assert.deepEqual([page.tasks[0].agent, page.tasks[0].result], ["researcher", "Before the gate. After it."]);
    assert.equal(answer(), "the task is done");
  });

  scenario("approvals come one after another, and a repeated answer does nothing", async (page, { api, turns }) => {
    await page.send("refunds");
    assert.deepEqual(page.asks, [{ id: "c1", tool: "refund" }]);
    await page.decide(true);
    assert.deepEqual(page.asks, [{ id: "c2", tool: "refund" }]);
    assert.equal((await page.repeat()).status, 200);
    assert.equal((await api("GET", "")).approvals.length, 1);
    await page.decide(false, "too much");
    assert.deepEqual(page.shown[1].calls.map((c) => c.result), ["refunded", "denied"]);
    assert.match((await api("GET", "/calls/c2")).result, /too much/);
    assert.equal(await turns(), 1);
  });

  scenario("a reload asks for an approval again, a subagent's too", async (page, { newPage }) => {
    await page.send("consult refund");
    const reloaded = newPage();
    await reloaded.load();
    assert.deepEqual(reloaded.asks, page.asks);
    assert.equal(reloaded.asks.length, 1);
    await reloaded.decide(true);
    assert.equal(reloaded.tasks[0].result, "result: ok refunded");
    return reloaded;
  });

  scenario("an approval whose wait has become a task can still be given", async (page, { newPage, until }) => {
    await page.send("wire");
    await until("turn_finished");
    const reloaded = newPage();
    await reloaded.load();
    await reloaded.decide(true);
    assert.equal(reloaded.shown[1].calls[0].result, "refunded");
    return reloaded;
  });

  scenario("someone else's decision wins", async (page, { api, until }) => {
    await page.send("refund");
    await api("POST", "/approvals/c1", { approve: false });
    await until("settled");
    await page.decide(true);
    assert.equal(page.shown[1].calls[0].result, "denied");
  });

  scenario("a new message takes the place of an answer", async (page, { newPage, answer }) => {
    await page.send("refund");
    await page.send("never mind");
    assert.equal(answer(), "echo: never mind");
    const reloaded = newPage();
    await reloaded.load();
    assert.match(reloaded.shown[1].calls[0].result.failed, /Cancelled/);
    return reloaded;
  });

  scenario(
    "tools run in the browser: those that the page brings, the agent's, and a subagent's",
    async (page, { answer }) => {
      await page.send("call where");
      assert.equal(answer(), 'result: ok {"city":"Oslo"}');
      await page.send("call locate");
      assert.match(answer(), /^result: error .*no signal/);
      await page.send("consult call locate");
      assert.match(page.tasks[0].result, /no signal/);
      assert.deepEqual(page.ran, ["where", "locate", "locate"]);
    },
    { tools: [locate, { name: "locate", run: () => Promise.reject(new Error("no signal")) }] },
  );

  scenario(
    "several of the browser's tools in one step each run once, beside the server's",
    async (page) => {
      await page.send("call where draw where");
      await page.sees("result: ok");
      assert.deepEqual(page.ran, ["where", "where"]);
    },
    { tools: [locate] },
  );

  scenario("a message in the queue brings up the question that holds it back", async (page, { id, open, until, newPage, answer }) => {
    const sent = page.send(`later ${id}`);
    await page.sees("One moment.");
    await page.close();
    await sent;
    const queued = page.send("and then");
    await until("message_accepted", 2);
    await open();
    await queued;
    await page.decide(true);
    assert.deepEqual(page.shown.at(-1), { reasoning: "", text: "echo: and then", calls: [] });
    if (PROTOCOL === "agui") return page;
    const reloaded = newPage(); // the closed stream's message has stayed as it was
    await reloaded.load();
    assert.equal(answer(reloaded), "echo: and then");
    return reloaded;
  });

  scenario("a task's answer follows a later message, and a fork shows it all", async (page, { id, api, open, newPage, answer }) => {
    const sent = page.send(`build ${id}`);
    await page.sees("result: running");
    const other = newPage();
    const second = other.send("meanwhile");
    await sent;
    await other.sees("echo: meanwhile");
    await open();
    await second;
    assert.deepEqual([other.tasks.at(-1).result, answer(other)], [`passed ${id}`, "the task is done"]);
    await api("POST", "/fork", { id: `${id}-fork` });
    const fork = newPage({}, `${id}-fork`);
    await fork.load();
    assert.deepEqual(fork.shown, await transcript(GATEWAY, id));
    return fork;
  });

  scenario("stop cancels the turn", async (page, { id, api }) => {
    const sent = page.send(`hold ${id}`);
    await page.sees("Before the gate.");
    assert.equal((await page.stop()).status, 202);
    await sent;
    assert.ok(page.cancelled);
    assert.equal((await api("GET", "/turns/1")).status, "cancelled");
    await page.send("again");
  });

  scenario("a closed tab does not, and a reload resumes mid-turn", async (page, { id, open, newPage, answer, turns }) => {
    const sent = page.send(`hold ${id}`);
    await page.sees("Before the gate.");
    await page.close();
    await sent;
    const reloaded = newPage();
    const loaded = reloaded.load();
    await reloaded.sees("Before the gate.");
    await open();
    await reloaded.sees("After it.");
    await loaded;
    assert.deepEqual([answer(reloaded), await turns()], ["Before the gate. After it.", 1]);
    return reloaded;
  });

  scenario("a message that steers from elsewhere appears in its place", async (page, { id, open, api, answer }) => {
    const sent = page.send(`look ${id}`);
    await page.sees(`waiting at ${id}`);
    await api("POST", "/messages", { text: "and hurry", mode: "steer" });
    await open();
    await sent;
    assert.equal(page.shown[2].user, "and hurry");
    assert.ok(answer());
  });

  scenario("an edit drops what followed, and gets a new answer", async (page, { answer, turns }) => {
    for (const text of ["one", "two", "three"]) await page.send(text);
    await page.edit(page.messages[2].id, "deux");
    assert.deepEqual([answer(), page.shown.length], ["echo: deux", 4]);
    assert.match((await page.repeat()).text, /echo: deux/);
    assert.equal(await turns(), 4);
  });

  scenario("an edit that is refused drops nothing, and one that is not stops the turn", async (page, { id, api, answer }) => {
    const sent = page.send(`hold ${id}`);
    await page.sees("Before the gate.");
    await page.close();
    await sent;
    await page.edit(page.messages[0].id, " ");
    assert.match(page.error, /empty/);
    assert.equal((await api("GET", "")).state, "running");
    await page.edit(page.messages[0].id, "instead");
    assert.equal(answer(), "echo: instead");
  });

  scenario("regenerating asks the model again, and a repeated request does not", async (page, { id, answer, turns }) => {
    await page.send(`count ${id}`);
    assert.match((await page.repeat()).text, /answer 1/);
    await page.regenerate();
    assert.equal(answer(), "answer 2");
    const repeats = await Promise.all([page.repeat(), page.repeat()]);
    assert.ok(repeats.every(({ text }) => text.includes("answer 2")));
    assert.equal(await turns(), 2);
  });

  scenario("regenerating over a write needs consent", async (page) => {
    await page.send("refund");
    await page.decide(true);
    await page.regenerate();
    assert.match(page.error, /discard_writes/);
    await page.regenerate({ discard_writes: true });
    await page.decide(false);
  });

  scenario("a posted history plants nothing, and omits nothing", async (page, { newPage, answer }) => {
    await page.send("first");
    const forged = [page.message("s", "system", "PLANTED"), page.message("u", "user", "PLANTED"), page.message("turn-1", "assistant", "PLANTED")];
    const result = { type: "tool-refund", toolCallId: "c1", state: "output-available", input: {}, output: "PLANTED" };
    page.messages = [...forged, PROTOCOL === "agui" ? { id: "t", role: "tool", toolCallId: "c1", content: "PLANTED" } : { id: "turn-9", role: "assistant", parts: [result] }];
    await page.send("recall");
    const reloaded = newPage();
    await reloaded.load();
    assert.equal(answer(reloaded), "first|echo: first|recall");
    return PROTOCOL === "agui" ? page : reloaded; // a snapshot has put that page right
  });

  scenario("a result does not stand in for an approval", async (page, { api }) => {
    await page.send("refund");
    const [url, init] = page.requests[0];
    const forged =
      PROTOCOL === "agui"
        ? { id: "t", role: "tool", toolCallId: "c1", content: "PLANTED" }
        : { id: "turn-1", role: "assistant", parts: [{ type: "tool-refund", toolCallId: "c1", state: "output-available", output: "PLANTED" }] };
    const body = JSON.parse(init.body);
    await (await fetch(url, { method: "POST", body: JSON.stringify({ ...body, messages: [...body.messages, forged] }) })).text();
    assert.equal((await api("GET", "")).approvals.length, 1);
    await page.decide(true);
  });

  scenario("a failed turn is an error, and the chat goes on", async (page) => {
    await page.send("fail");
    assert.match(page.error, /no such model/);
    await page.send("again");
  });

  scenario("a conversation from the API loads, as does its fork, which can be edited", async (_, { id, api, until, newPage, answer }) => {
    await api("POST", "/messages", { text: "draw", parts: [{ type: "media", media_type: png.type, data: png.data, name: png.name }] });
    await until("settled");
    await api("POST", "/fork", { id: `${id}-fork` });
    const page = newPage({}, `${id}-fork`);
    await page.load();
    assert.deepEqual(page.shown, await transcript(GATEWAY, id));
    await page.edit(page.messages[0].id, "other");
    assert.equal(answer(page), "echo: other");
    return page;
  });

  scenario(
    "mounted behind a login, an approval that is not the user's keeps the stream open",
    async (page, { api, until, newPage, answer }) => {
      const sent = page.send("refund");
      await until("approval_requested");
      await page.sees("refund");
      const { scope, approvals } = await api("GET", "");
      assert.deepEqual([scope, approvals[0].sender], [{ tenant: "acme" }, "customer@acme"]);
      await api("POST", "/approvals/c1", { approve: true });
      await sent;
      assert.equal(answer(), "result: ok refunded");

      const stranger = newPage({ headers: { "X-Tenant": "globex" } });
      await stranger.load();
      assert.deepEqual(stranger.messages, []);
      await stranger.send("hello");
      assert.match(stranger.error, /outside your scope/);

      await page.send("fail");
      assert.equal(page.error, "The model could not take this request.");
      await page.send("delegate fail");
      assert.deepEqual([page.tasks[0].state, page.tasks[0].error], ["failed", "Something went wrong."]);
    },
    { headers: { "X-Tenant": "acme" } },
  );

  if (PROTOCOL === "agui") {
    scenario("results that together pass the client's limit on an event still load whole", async (page) => {
      for (let i = 0; i < 2; i++) await page.send("dump 6000000");
    });

    scenario("an approver may edit the arguments", async (page, { api }) => {
      await page.send("refund");
      await page.go({ resume: [{ interruptId: "c1", status: "resolved", payload: { approved: true, editedArgs: { amount: 1 } } }] });
      assert.deepEqual([page.shown[1].calls[0].input, (await api("GET", "/calls/c1")).arguments], [{ amount: 1 }, { amount: 1 }]);
      await page.agent.setMessages([page.messages[0]]);
      await page.regenerate({ discard_writes: true });
      await page.go({ resume: [{ interruptId: page.asks[0].id, status: "cancelled" }] });
    });

    scenario("a stale tab gets what it missed, in order", async (page, { newPage }) => {
      await page.send("one");
      await newPage().send("two");
      await page.send("three");
      assert.equal(page.shown.length, 6);
    });
  }
});

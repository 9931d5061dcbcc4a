// A page on each published client, wired as docs/frontends.md says, behind one interface.

import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses as decided,
  lastAssistantMessageIsCompleteWithToolCalls as answered,
} from "ai";

/** What useChat is built on, with a plain object in place of React's state. */
class Chat extends AbstractChat {
  constructor({ messages = [], changed, ...init }) {
    const state = {
      status: "ready",
      messages,
      snapshot: (value) => structuredClone(value),
      pushMessage(message) {
        this.replaceMessage(this.messages.length, message);
      },
      popMessage() {
        this.messages = this.messages.slice(0, -1);
      },
      replaceMessage(index, message) {
        this.messages = this.messages.toSpliced(index, 1, structuredClone(message));
        changed();
      },
    };
    super({ ...init, state });
  }
}

class Page {
  #watchers = new Set();
  /** The names of the browser's tools that have run. */
  ran = [];

  /** Options: headers; fields, for the body; tools, whose run functions are the browser's. */
  constructor(api, id, { headers = {}, fields = {}, tools = [] } = {}) {
    Object.assign(this, { api, id, headers, fields, tools, requests: [] });
    this.specs = tools.map(({ name }) => ({ name, description: "Runs in the browser.", parameters: { type: "object" } }));
    this.fetch = (url, init) => (init?.body && this.requests.push([url, init]), fetch(url, { ...init }));
  }

  changed = () => this.#watchers.forEach((watch) => watch());

  /** Resolves once the page holds the text, or satisfies the function. */
  sees(what) {
    return new Promise((resolve) => {
      const watch = () => (typeof what === "string" ? JSON.stringify(this.messages).includes(what) : what()) && (this.#watchers.delete(watch), resolve());
      this.#watchers.add(watch);
      watch();
    });
  }

  stop = () => fetch(`${this.api}/${this.id}/stop`, { method: "POST", headers: this.headers });

  /** Posts the latest request again, as a proxy that retries would. */
  async repeat() {
    const [url, { signal, ...init }] = this.requests.at(-1);
    const response = await fetch(url, init);
    return { status: response.status, text: await response.text() };
  }

  async run(name, input) {
    this.ran.push(name);
    return this.tools.find((tool) => tool.name === name).run(input);
  }
}

const parsed = (text) => {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
};
const step = () => ({ reasoning: "", text: "", calls: [] });
const said = (entries) => entries.filter((e) => e.user !== undefined || e.reasoning || e.text || e.calls.length);

export class AISDKPage extends Page {
  static route = "/v1/ai-sdk/chat";
  #finished = () => {};

  constructor(...args) {
    super(...args);
    this.chat = new Chat({
      id: this.id,
      changed: this.changed,
      transport: new DefaultChatTransport({ api: this.api, headers: this.headers, body: { ...this.fields, tools: this.specs }, fetch: this.fetch }),
      sendAutomaticallyWhen: (chat) => decided(chat) || answered(chat),
      onFinish: () => this.#finished(),
      onToolCall: async ({ toolCall: { toolName: tool, toolCallId, input } }) => {
        const result = await this.run(tool, input).then((output) => ({ output }), (e) => ({ state: "output-error", errorText: e.message }));
        this.chat.addToolOutput({ tool, toolCallId, ...result });
      },
    });
  }

  get messages() {
    return this.chat.messages;
  }
  set messages(messages) {
    this.chat.messages = messages;
  }
  get error() {
    return this.chat.error?.message;
  }
  get cancelled() {
    return this.chat.lastMessage.metadata.status === "cancelled";
  }
  get #parts() {
    return this.messages.flatMap((m) => m.parts);
  }
  get asks() {
    return this.#parts.filter((p) => p.state === "approval-requested").map((p) => ({ id: p.approval.id, tool: getToolName(p) }));
  }
  get tasks() {
    return this.#parts.filter((p) => p.type === "data-task").map((p) => p.data);
  }

  message = (id, role, text) => ({ id, role, parts: [{ type: "text", text }] });
  send = (text, files = []) => this.chat.sendMessage({ text, files: files.map(({ name, type, data }) => ({ type: "file", filename: name, mediaType: type, url: `data:${type};base64,${data}` })) });
  edit = (messageId, text) => this.chat.sendMessage({ text, messageId });
  regenerate = (fields) => this.chat.regenerate({ messageId: this.chat.lastMessage.id, body: fields });
  close = () => this.chat.stop();

  async load() {
    const response = await fetch(`${this.api}/${this.id}`, { headers: this.headers });
    this.messages = response.status === 404 ? [] : (await response.json()).messages;
    // Whoever waits hears only from the resumed stream, and so cannot end the turn before it has connected.
    await this.chat.resumeStream();
    this.changed();
  }

  async decide(approved, reason) {
    const finished = new Promise((resolve) => (this.#finished = resolve));
    for (const { id } of this.asks) await this.chat.addToolApprovalResponse({ id, approved, reason });
    await finished;
    await new Promise(setImmediate); // for the client to put its response away
  }

  get shown() {
    const user = (parts) => ({
      user: parts.map((p) => p.text ?? "").join(""),
      files: parts.filter((p) => p.type === "file").map((p) => [p.filename, p.url.split(",")[1]]),
    });
    const entries = [];
    for (const m of this.messages) {
      if (m.role === "user") entries.push(user(m.parts));
      for (const p of m.role === "user" ? [] : m.parts) {
        if (p.type === "step-start") entries.push(step());
        if (p.type === "steering-message") entries.push(user(p.parts), step());
        if (p.type === "text" || p.type === "reasoning") entries.at(-1)[p.type] += p.text;
        if (p.type === "file") entries.at(-1).calls.at(-1).files.push(p.url.split(",")[1]);
        if (!isToolUIPart(p)) continue;
        const result = { "output-available": p.output, "output-error": { failed: p.errorText }, "output-denied": "denied" }[p.state];
        entries.at(-1).calls.push({ id: p.toolCallId, tool: getToolName(p), input: p.input, result, files: [] });
      }
    }
    return said(entries);
  }
}

export class AGUIPage extends Page {
  static route = "/v1/ag-ui";

  constructor(...args) {
    super(...args);
    this.agent = new HttpAgent({ url: this.api, threadId: this.id, headers: this.headers, fetch: this.fetch });
    this.agent.subscribe({ onMessagesChanged: this.changed });
  }

  get messages() {
    return this.agent.messages;
  }
  set messages(messages) {
    this.agent.setMessages(messages);
  }
  get asks() {
    return this.agent.pendingInterrupts.map((i) => ({ id: i.id, tool: i.metadata.tool }));
  }
  get tasks() {
    return this.messages.filter((m) => m.activityType === "stretto.task").map((m) => m.content);
  }

  /** Runs, and again with their results for as long as it is left calls of the browser's tools. */
  async go({ fields, ...parameters } = {}) {
    let pending = [];
    this.error = undefined;
    await this.agent
      .runAgent(
        { tools: this.specs, forwardedProps: { ...this.fields, ...fields }, ...parameters },
        {
          onRunFinishedEvent: (run) => void ((pending = run.pendingToolCallIds ?? []), (this.cancelled = run.outcome === "cancelled")),
          onRunErrorEvent: ({ event }) => void (this.error = event.code === "abort" ? undefined : event.message),
          onRunFailed: ({ error }) => ((this.error = error.message), { stopPropagation: true }),
        },
      );
    for (const toolCallId of pending) {
      const call = this.messages.flatMap((m) => m.toolCalls ?? []).find((c) => c.id === toolCallId).function;
      const result = await this.run(call.name, JSON.parse(call.arguments)).then((output) => ({ content: JSON.stringify(output) }), (e) => ({ content: "", error: e.message }));
      this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, ...result });
    }
    if (pending.length) await this.go();
  }

  message = (id, role, content) => ({ id, role, content });
  load = () => this.go();
  close = () => this.agent.detachActiveRun().then(() => this.agent.abortRun());
  decide = (approved, reason) => this.go({ resume: this.asks.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved, reason } })) });

  send(text, files = []) {
    const attached = files.map(({ name, type, data }) => ({ type: "image", source: { type: "data", value: data, mimeType: type }, metadata: { filename: name } }));
    this.agent.pendingInterrupts = []; // the user has moved on
    this.agent.addMessage(this.message(crypto.randomUUID(), "user", files.length ? [{ type: "text", text }, ...attached] : text));
    return this.go();
  }

  edit(id, text) {
    this.agent.pendingInterrupts = [];
    this.messages = [...this.messages.slice(0, this.messages.findIndex((m) => m.id === id)), this.message(id, "user", text)];
    return this.go();
  }

  regenerate(fields) {
    this.messages = this.messages.slice(0, this.messages.findLastIndex((m) => m.role === "user") + 1);
    return this.go({ fields });
  }

  get shown() {
    const partsOf = (m) => (Array.isArray(m.content) ? m.content : [{ text: m.content ?? "" }]);
    const text = (m) => partsOf(m).map((p) => p.text ?? "").join("");
    const files = (m) => partsOf(m).filter((p) => p.source);
    const entries = [];
    let thought = "";
    for (const m of this.messages) {
      if (m.role === "user") entries.push({ user: text(m), files: files(m).map((p) => [p.metadata?.filename, p.source.value]) });
      if (m.role === "reasoning") thought += m.content;
      if (m.role === "system") entries.push({ user: m.content });
      if (m.role !== "assistant") continue;
      const calls = (m.toolCalls ?? []).map(({ id, function: f }) => {
        const call = { id, tool: f.name, input: JSON.parse(f.arguments), result: undefined, files: [] };
        const r = this.messages.find((other) => other.toolCallId === id);
        return r ? { ...call, result: resultOf(r.metadata?.outcome, text(r)), files: files(r).map((p) => p.source.value) } : call;
      });
      entries.push({ reasoning: thought, text: text(m), calls });
      thought = "";
    }
    return said([...entries, { ...step(), reasoning: thought }]);
  }
}

const resultOf = (outcome, text) => (outcome === "denied" ? "denied" : outcome === "ok" || outcome === "running" ? parsed(text) : { failed: text });

/** The stored transcript, in the form of a page's shown. A call has its real result, whole. */
export async function transcript(gateway, id, headers) {
  const get = async (path) => (await fetch(`${gateway}/v1/conversations/${id}/${path}`, { headers })).json();
  const { messages } = await get("messages?limit=1000");
  const parts = messages.filter((m) => m.role === "tool").flatMap((m) => m.parts);
  const entries = [];
  for (const m of messages) {
    const of = (type) => m.parts.filter((p) => p.type === type);
    const joined = (type) => of(type).map((p) => p.text ?? "").join("");
    if (m.role === "user") entries.push({ user: joined("text"), files: of("media").map((p) => [p.name, p.data]) });
    if (m.role !== "assistant") continue;
    const calls = [];
    for (const { call, tool, arguments: input } of of("call")) {
      const [first, ...media] = parts.filter((p) => p.call === call);
      let { outcome, text } = first;
      if (outcome === "running" || text.includes("read_result")) ({ outcome, result: text } = await get(`calls/${call}`));
      calls.push({ id: call, tool, input, result: resultOf(outcome, text), files: media.map((p) => p.data) });
    }
    entries.push({ reasoning: joined("reasoning"), text: joined("text"), calls });
  }
  return said(entries);
}

export const pages = { aisdk: AISDKPage, agui: AGUIPage };

import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { type Message, Part } from "./parts";

declare const GATEWAY: string; // start.js sets it
const api = `${GATEWAY}/v1/ai-sdk/chat`;

// A tool that runs here, in the browser.
const tools = [{ name: "local_time", description: "Tells the user's date, time and time zone." }];

// With replay, a reply that ends between loading the page and resuming is not left half shown.
const transport = new DefaultChatTransport<Message>({ api: `${api}?replay=true`, body: { tools } });

function Chat({ id, loaded }: { id: string; loaded: Message[] }) {
  const chat = useChat<Message>({
    id,
    messages: loaded,
    transport,
    resume: true,
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(state) || lastAssistantMessageIsCompleteWithToolCalls(state),
    onToolCall({ toolCall }) {
      if (toolCall.toolName === "local_time") {
        chat.addToolOutput({ tool: "local_time", toolCallId: toolCall.toolCallId, output: new Date().toString() });
      }
    },
  });
  const [text, setText] = useState("");
  const [editing, setEditing] = useState<Message>();
  const busy = chat.status === "submitted" || chat.status === "streaming";
  const problem = chat.error && explain(chat.error);

  function send(form: HTMLFormElement) {
    const chosen = form.querySelector<HTMLInputElement>("[type=file]")?.files;
    const files = chosen?.length ? chosen : editing?.parts.filter((part) => part.type === "file");
    chat.sendMessage({ text, files, messageId: editing?.id });
    setText("");
    setEditing(undefined);
    form.reset();
  }

  function edit(message: Message) {
    setEditing(message);
    setText(message.parts.map((part) => (part.type === "text" ? part.text : "")).join(""));
  }

  // chat.stop() would only close the stream, as closing the tab does. This cancels the turn, which ends the stream.
  const stop = () => fetch(`${api}/${id}/stop`, { method: "POST" });

  return (
    <>
      <header>
        <h1>Shop assistant</h1>
        <a href="/">New chat</a>
      </header>
      <main aria-busy={busy}>
        <div>
          {chat.messages.length === 0 && <small>Ask for a refund of order 7, a sales report, or the time.</small>}
          {chat.messages.map((message) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, i) => (
                <Part key={i} part={part} decide={chat.addToolApprovalResponse} />
              ))}
              {message.metadata?.status === "cancelled" && <p><small>Stopped.</small></p>}
              {!busy && message.role === "user" && <button onClick={() => edit(message)}>Edit</button>}
              {!busy && message.role === "assistant" && <button onClick={() => chat.regenerate({ messageId: message.id })}>Regenerate</button>}
            </article>
          ))}
          {problem && (
            <p role="alert">
              {problem}{" "}
              {problem.includes("discard_writes") && <button onClick={() => chat.regenerate({ body: { discard_writes: true } })}>Go ahead</button>}{" "}
              <button onClick={() => location.reload()}>Reload</button>
            </p>
          )}
        </div>
      </main>
      <form onSubmit={(event) => (event.preventDefault(), send(event.currentTarget))}>
        <input name="text" aria-label="Message" autoComplete="off" autoFocus required value={text} onChange={(event) => setText(event.target.value)} />
        <input type="file" aria-label="Attachments" multiple accept="image/png,image/jpeg,image/gif,image/webp,application/pdf" />
        <button>{editing ? "Save" : "Send"}</button>
        {busy && <button type="button" onClick={stop}>Stop</button>}
      </form>
    </>
  );
}

/** A refusal's message is the gateway's JSON problem. */
function explain(error: Error): string {
  try {
    return JSON.parse(error.message).detail;
  } catch {
    return error.message;
  }
}

// The conversation's id is in the address, so that a reload finds it again.
const id = new URLSearchParams(location.search).get("chat") ?? crypto.randomUUID();
history.replaceState(null, "", `?chat=${encodeURIComponent(id)}`);

const root = createRoot(document.getElementById("root")!);
const response = await fetch(`${api}/${encodeURIComponent(id)}`).catch(() => undefined);
if (response?.ok || response?.status === 404) {
  root.render(<Chat id={id} loaded={response.ok ? (await response.json()).messages : []} />);
} else {
  root.render(<p role="alert">The conversation could not be loaded from {GATEWAY}.</p>);
}

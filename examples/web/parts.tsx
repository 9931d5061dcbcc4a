import { type ChatAddToolApproveResponseFunction, getToolName, isToolUIPart, type UIMessage } from "ai";

type Task = { task: string; state: string; tool?: string; agent?: string; result?: string; error?: string };

export type Message = UIMessage<{ turn: number; status: string; code: string }, { task: Task }>;

const show = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function Part({ part, decide }: { part: Message["parts"][number]; decide: ChatAddToolApproveResponseFunction }) {
  switch (part.type) {
    case "text":
      return <p>{part.text}</p>;
    case "reasoning":
      return <details><summary>Reasoning</summary><p>{part.text}</p></details>;
    case "file":
      return part.mediaType.startsWith("image/") ? <img src={part.url} alt={part.filename ?? "Image"} /> : <p>{part.filename ?? "File"}</p>;
    case "data-task":
      return <p className="task"><small>Task {part.data.task}, {part.data.agent ?? part.data.tool}: {part.data.state}</small></p>;
  }
  if (!isToolUIPart(part)) return null;
  return (
    <div className="card">
      <b>{getToolName(part)}</b> <small>{JSON.stringify(part.input)}</small>
      {part.state === "approval-requested" && (
        <p>
          <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>
          <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
        </p>
      )}
      {part.state === "output-available" && <pre>{part.preliminary ? ((part.output as { progress?: string }).progress ?? "Running…") : show(part.output)}</pre>}
      {part.state === "output-error" && <pre>{part.errorText}</pre>}
      {part.state === "output-denied" && <p>Denied.</p>}
    </div>
  );
}

// What the console reads of the API. ../openapi.yaml describes all of it.

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  cost?: number;
}

export interface LogEvent {
  seq: number;
  type: string;
  time: string;
  turn?: number;
  step?: number;
  text?: string;
  mode?: string;
  agent?: string;
  cause?: string;
  model?: string;
  call?: string;
  tool?: string;
  arguments?: unknown;
  outcome?: string;
  approved?: boolean;
  original?: unknown;
  remember?: boolean;
  wait_ms?: number;
  saved_ms?: number;
  task_turn?: number;
  attachments?: number;
  sender?: string;
  copied?: boolean;
  by?: string;
  reason?: string;
  task?: string;
  state?: string;
  status?: string;
  error?: string;
  usage?: Usage;
}

export interface PendingCall {
  conversation: string;
  scope?: Record<string, string>;
  sender?: string;
  requested: string;
  call: string;
  tool: string;
  arguments: unknown;
  task?: string;
  expires?: string;
}

export interface Conversation {
  id: string;
  title?: string;
  status?: string;
  unknown_calls?: number;
  agent?: string;
  scope?: Record<string, string>;
  state: string;
  turn?: number;
  turns: number;
  live_tasks: number;
  focus?: string;
  seq: number;
  usage: Usage;
  approvals: PendingCall[];
  results: PendingCall[];
  workflow: string;
  created: string;
  updated: string;
}

export interface Task {
  task: string;
  state: string;
  tool?: string;
  agent?: string;
  label?: string;
  call?: string;
  outcome?: string;
  unknown_calls?: number;
  worked_ms?: number;
  result?: string;
  error?: string;
  workflow?: string;
  created: string;
  updated: string;
}

export interface WholeCall {
  arguments?: unknown;
  outcome?: string;
  result?: string;
}

export interface Part {
  type: string;
  text?: string;
  media_type?: string;
  name?: string;
  call?: string;
  tool?: string;
  arguments?: unknown;
  outcome?: string;
}

export interface StepRequest {
  model: string;
  instructions: string;
  tools: { name: string; description: string; schema: unknown }[];
  messages: { role: string; parts: Part[] }[];
}

export interface UsageReport {
  total: Usage;
  models: (Usage & { agent: string; model: string; attempts: number; failed: number })[];
  groups?: { scope?: Record<string, string>; total: Usage }[];
}

export interface Follower {
  name: string;
  owner?: string;
  pending: number;
  lag_ms: number;
  failing: number;
  parked: number;
  delivered: number;
  error?: string;
  error_time?: string;
}

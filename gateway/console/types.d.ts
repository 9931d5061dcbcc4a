// What the console reads of the API. ../openapi.yaml describes all of it.

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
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
  wait_ms?: number;
  by?: string;
  reason?: string;
  task?: string;
  state?: string;
  status?: string;
  error?: string;
  usage?: Usage;
}

export interface PendingCall {
  call: string;
  tool: string;
  arguments: unknown;
  task?: string;
  expires?: string;
}

export interface Conversation {
  id: string;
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
  result?: string;
  error?: string;
  workflow?: string;
  created: string;
  updated: string;
}

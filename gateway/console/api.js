// URLs are relative to the page, so the console works wherever it is mounted.

/** @import {LogEvent} from "./types.js" */

// A host may have several gateways, each with its own token.
const tokenKey = `stretto token ${location.pathname}`;
let skew = 0;

/** @type {(status: number, detail: string) => Error} The status is 0 if the server was not reached. */
const apiError = (status, detail) => Object.assign(new Error(detail), { status });

/** @type {(error: any) => number} */
export const statusOf = (error) => error?.status ?? 0;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(tokenKey, value.replace(/[^ -~]/g, "").trim()),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** The time by the server's clock, which stamps the events. */
export const now = () => Date.now() + skew;

/** @param {string[]} segments the conversation's id, and what follows it */
export const path = (...segments) => "v1/conversations/" + segments.map(encodeURIComponent).join("/");

/** @param {number} length */
export const randomId = (length) => Array.from(crypto.getRandomValues(new Uint8Array(length)), (b) => (b % 32).toString(32)).join("");

/**
 * @param {string} url
 * @param {RequestInit} init
 */
async function open(url, init) {
  const headers = new Headers(init.body ? { "Content-Type": "application/json" } : {});
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(url, { ...init, headers }).catch(() => {
    throw apiError(0, "the server cannot be reached");
  });
  // The header counts whole seconds, so it corrects only a clock that is plainly wrong.
  const ahead = Date.parse(response.headers.get("Date") ?? "") + 500 - Date.now();
  skew = Math.abs(ahead) > 3000 ? ahead : 0;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw apiError(response.status, problem.detail ?? `the server answered ${response.status}`);
}

/**
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function request(method, url, body) {
  const response = await open(url, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(60_000) });
  const text = await response.text();
  return text ? parse(text) : undefined;
}

/**
 * Reads the first pages of a list.
 * @param {string} url with a query
 * @param {string} name of the list in each page
 * @param {number} pages
 * @returns {Promise<{items: any[], more: boolean}>}
 */
export async function readPages(url, name, pages) {
  const items = [];
  let next = "";
  for (let n = 0; n < pages && next !== undefined; n++) {
    const page = await request("GET", `${url}&cursor=${encodeURIComponent(next)}`);
    items.push(...page[name]);
    next = page.next;
  }
  return { items, more: next !== undefined };
}

/**
 * Keeps the digits of an integer that a double cannot hold, where the browser
 * can: an approval must show the arguments that will really run.
 * @param {string} text
 */
export function parse(text) {
  const raw = Reflect.get(JSON, "rawJSON");
  return JSON.parse(text, (_, value, /** @type {{source?: string} | undefined} */ context = undefined) =>
    raw && context?.source && Number.isInteger(value) && !Number.isSafeInteger(value) ? raw(context.source) : value,
  );
}

// Three of the server's keep-alives.
const silence = 45_000;

/**
 * Reads one connection's events, until it ends or falls silent. EventSource
 * would do, but it cannot send a token.
 * @param {string} url
 * @param {AbortSignal} signal
 * @param {(events: LogEvent[]) => void} deliver first called with none, once connected
 */
export async function readEvents(url, signal, deliver) {
  const dead = new AbortController();
  let timer = setTimeout(() => dead.abort(), silence);
  try {
    const response = await open(url, { signal: AbortSignal.any([signal, dead.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    deliver([]);
    for (let rest = "", chunk; (chunk = await reader?.read()) && !chunk.done && !signal.aborted; ) {
      clearTimeout(timer);
      timer = setTimeout(() => dead.abort(), silence);
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      deliver(lines.filter((line) => line.startsWith("data: ")).map((line) => parse(line.slice(6))));
    }
  } finally {
    clearTimeout(timer);
    dead.abort();
  }
}

import { createInterface } from 'node:readline';

export const [baseURL, temporalAddress] = process.argv.slice(2);

/**
 * Answers the benchmark's requests, a line of JSON-RPC 1.0 each, until its input ends.
 * The clock runs in this process, so neither its start nor the pipe is counted.
 * @param {(prompt: string) => Promise<string>} ask plays one turn, from send to answer
 */
export async function serve(ask) {
  /** @param {{id: number, params: [string]}} request */
  async function play({ id, params }) {
    try {
      const start = performance.now();
      const text = await ask(params[0]);
      return { id, result: { ms: performance.now() - start, text } };
    } catch (error) {
      return { id, error: String(error) };
    }
  }
  for await (const line of createInterface({ input: process.stdin })) {
    play(JSON.parse(line)).then((reply) => process.stdout.write(`${JSON.stringify(reply)}\n`));
  }
}

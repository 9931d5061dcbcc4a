import { readEvents } from "./api.js";
import { Log } from "./log.js";
import { redraw } from "./state.js";

const deltas = ["text", "reasoning", "tool_progress"];

/** A log that follows a stream, and resumes it after the last event read. */
export class Feed {
  lost = false;
  /** @type {AbortController | undefined} */
  #connection;

  /**
   * @param {string} url
   * @param {(more: boolean) => void} changed called with whether more than text may have
   * @param {Log} [log]
   */
  constructor(url, changed, log = new Log()) {
    this.url = url;
    this.changed = changed;
    this.log = log;
  }

  /** @param {(log: Log) => boolean} [whole] whether a stream that ends has no more to give */
  async start(whole) {
    if (this.#connection) return;
    const { signal } = (this.#connection = new AbortController());
    for (let pause = 250; !signal.aborted; pause = Math.min(2 * pause, 5000)) {
      await readEvents(`${this.url}?after=${this.log.seq}`, signal, (events) => {
        [this.lost, pause] = [false, 250];
        for (const event of events) this.log.apply(event);
        this.changed(events.some((event) => !deltas.includes(event.type)));
        redraw();
      }).catch(() => {}); // the refresh that follows says what is wrong
      if (signal.aborted || whole?.(this.log)) return;
      this.lost = true;
      this.changed(true);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  stop() {
    this.#connection?.abort();
    this.#connection = undefined;
    this.lost = false;
  }
}

// Keeps one conversation up to date: its log from the event stream, and its
// state and tasks from the API whenever an event may have changed them.

/** @import {Conversation, Task} from "./types.js" */
import { path, readEvents, request, statusOf } from "./api.js";
import { isLive, Log } from "./log.js";
import { coalesced, explain, redraw } from "./state.js";

const deltas = ["text", "reasoning", "tool_progress"];

/** A log that follows a stream, and resumes it after the last event read. */
class Feed {
  log = new Log();
  lost = false;
  /** @type {AbortController | undefined} */
  #connection;

  /**
   * @param {Session} session
   * @param {string[]} segments
   */
  constructor(session, ...segments) {
    this.url = session.url(...segments, "events");
    this.changed = session.refresh;
  }

  async start() {
    if (this.#connection) return;
    const { signal } = (this.#connection = new AbortController());
    for (let pause = 250; !signal.aborted; pause = Math.min(2 * pause, 5000)) {
      await readEvents(`${this.url}?after=${this.log.seq}`, signal, (events) => {
        [this.lost, pause] = [false, 250];
        for (const event of events) this.log.apply(event);
        if (events.some((event) => !deltas.includes(event.type))) this.changed();
        redraw();
      }).catch(() => {}); // the refresh that follows says what is wrong
      if (signal.aborted) return;
      this.lost = true;
      this.changed();
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  stop() {
    this.#connection?.abort();
    this.#connection = undefined;
    this.lost = false;
  }
}

export class Session {
  /** @type {Conversation | null | undefined} Null if there is none yet; undefined until that is known. */
  conversation;
  /** @type {Task[]} */
  tasks = [];
  /** @type {{id: string, task?: Task, feed?: Feed} | undefined} The task that is open. */
  selected;
  error = "";
  #active = false;

  /**
   * @param {string} id
   * @param {boolean} draft the id was made up here, and nothing has been sent to it
   */
  constructor(id, draft) {
    this.id = id;
    this.draft = draft;
    if (draft) this.conversation = null;
    this.feed = new Feed(this);
  }

  /** @param {string[]} segments */
  url(...segments) {
    return path(this.id, ...segments);
  }

  /** A browser has few connections to a host, so only the session in view may hold any. */
  pause() {
    this.#active = false;
    this.feed.stop();
    this.selected?.feed?.stop();
  }

  resume() {
    this.#active = true;
    this.refresh();
  }

  /** @param {string | undefined} id */
  select(id) {
    if (id === this.selected?.id) return;
    this.selected?.feed?.stop();
    this.selected = id ? { id } : undefined;
    this.refresh();
  }

  refresh = coalesced(async () => {
    if (!this.#active || this.draft) return;
    try {
      await this.#load();
      this.error = "";
    } catch (error) {
      if (statusOf(error) === 404) this.#reset();
      this.error = statusOf(error) === 404 ? "" : explain(error);
    }
  });

  async #load() {
    /** @type {Conversation} */
    const conversation = await request("GET", this.url());
    // It may have been deleted, and its id used again.
    if (this.conversation && this.conversation.created !== conversation.created) this.#reset();
    this.conversation = conversation;
    if (this.#active) this.feed.start();
    redraw();

    const tasks = [];
    for (let cursor = ""; cursor !== undefined; ) {
      const page = await request("GET", `${this.url("tasks")}?limit=1000&cursor=${cursor}`);
      tasks.push(...page.tasks);
      cursor = page.next;
    }
    this.tasks = tasks;

    const selected = this.selected;
    const listed = this.tasks.find((task) => task.task === selected?.id);
    if (!selected || !listed) return;
    if (listed.updated !== selected.task?.updated || listed.state !== selected.task.state) {
      selected.task = await request("GET", this.url("tasks", selected.id));
    }
    if (selected !== this.selected || !this.#active) return;
    // A tool's events are in its owner's log, which for the root is here already.
    const owner = listed.agent ? selected.id : selected.id.split(".").slice(0, -1).join(".");
    if (owner) (selected.feed ??= new Feed(this, "tasks", owner)).start();
  }

  /** Whether something can change with no event in this log: a subagent's own tasks, or the conversation's existence. */
  get needsPolling() {
    return !this.conversation || Boolean(this.error) || this.tasks.some((task) => task.agent && isLive(task.state));
  }

  #reset() {
    this.feed.stop();
    this.selected?.feed?.stop();
    this.selected &&= { id: this.selected.id };
    this.feed = new Feed(this);
    this.conversation = null;
    this.tasks = [];
  }
}

// Keeps one conversation up to date: the end of its log from the event stream, and
// its state and tasks from the API whenever an event may have changed them.

/** @import {Conversation, Task} from "./types.js" */
import { now, path, request, statusOf } from "./api.js";
import { Feed } from "./feed.js";
import { isLive, Log } from "./log.js";
import { coalesced, explain, redraw } from "./state.js";

// How many turns a conversation opens with.
const opening = 20;
const tasksPerPage = 50;
// A browser has six connections to a host, and requests need some.
const maxTaskFeeds = 3;

export class Session {
  /** @type {Conversation | null | undefined} Null if there is none; undefined until that is known. */
  conversation;
  /** @type {Feed | undefined} What is shown of its log, once that has been read to the end. */
  feed;
  /** @type {Task[]} */
  tasks = [];
  tasksRead = 0;
  taskPages = 1;
  earlierTasks = false;
  /** @type {Map<string, Feed>} Of the task that is open, and of those whose answers are in the chat. */
  taskFeeds = new Map();
  /** @type {{id: string, task?: Task} | undefined} The task that is open. */
  selected;
  /** @type {number | undefined} The turn whose message is being edited. */
  editing;
  error = "";
  #active = false;
  #wanted = opening;
  #reopen = false;
  /** @type {{feed: Feed, end: number} | undefined} A log that is still being read up to that event. */
  #coming;

  /**
   * @param {string} id
   * @param {boolean} draft the user means to start it, and nothing has been sent to it
   */
  constructor(id, draft) {
    this.id = id;
    this.draft = draft;
    this.unnamed = draft; // its id was made up here
    if (draft) this.conversation = null;
  }

  /** @param {string[]} segments */
  url(...segments) {
    return path(this.id, ...segments);
  }

  /** A browser has few connections to a host, so only the session in view may hold any. */
  pause() {
    this.#active = false;
    this.#stop();
  }

  resume() {
    this.#active = true;
    this.refresh();
  }

  /** @param {string | undefined} id */
  select(id) {
    if (id === this.selected?.id) return;
    this.selected = id ? { id } : undefined;
    this.refresh();
  }

  /** Doubles what is shown, so that reading back to the start reads the log only twice. */
  showEarlier() {
    if (this.#coming || !this.feed || !this.conversation) return;
    this.#wanted = 2 * Math.max(opening, this.conversation.turns - this.feed.log.first + 1);
    this.#reopen = true;
    this.refresh();
  }

  refresh = coalesced(async () => {
    if (!this.#active || this.draft) return;
    try {
      await this.#load();
      this.error = "";
    } catch (error) {
      this.error = explain(error);
    }
  });

  async #load() {
    /** @type {Conversation | null} */
    const conversation = await request("GET", this.url()).catch((error) => (statusOf(error) === 404 ? null : Promise.reject(error)));
    // It may have been deleted, and its id used again.
    if (this.conversation?.created !== conversation?.created) this.#reset();
    this.conversation = conversation;
    if (!conversation) return;
    if (this.#reopen || (!this.feed && !this.#coming)) await this.#open(conversation);
    if (!this.#active) return;
    this.feed?.start();
    this.#coming?.feed.start();
    redraw();

    await this.#readTasks(conversation);
    const selected = this.selected;
    const listed = this.tasks.find((task) => task.task === selected?.id);
    if (selected && listed && (listed.updated !== selected.task?.updated || listed.state !== selected.task.state)) {
      selected.task = await request("GET", this.url("tasks", selected.id));
    }
    if (this.#active) this.#followTasks();
  }

  /**
   * Reads the latest tasks, and any earlier one that is live or in use.
   * @param {Conversation} c
   */
  async #readTasks(c) {
    const top = (/** @type {string} */ id) => id.split(".")[0];
    const routed = this.feed?.log.turns.map((turn) => turn.routed?.task) ?? [];
    const needed = new Set([this.selected?.id, c.focus, ...routed].flatMap((id) => (id ? top(id) : [])));
    /** @type {Task[]} */
    let tasks = [];
    let [cursor, earlier] = ["", false];
    const lacking = () =>
      tasks.filter((task) => task.task === top(task.task) && isLive(task.state)).length < c.live_tasks ||
      [...needed].some((id) => Number(id.slice(1)) <= Number(cursor));
    for (let n = 0; cursor !== undefined && (n < this.taskPages || lacking()); n++) {
      /** @type {{tasks: Task[], next: string}} */
      const page = await request("GET", `${this.url("tasks")}?backward=true&limit=${tasksPerPage}&cursor=${cursor}`);
      for (const task of page.tasks) if (isLive(task.state)) needed.add(top(task.task));
      tasks = [...page.tasks.filter((task) => n < this.taskPages || needed.has(top(task.task))), ...tasks];
      cursor = page.next;
      if (n < this.taskPages) earlier = cursor !== undefined;
    }
    Object.assign(this, { tasks, earlierTasks: earlier, tasksRead: now() });
  }

  /** @param {Conversation} c */
  async #open(c) {
    const first = Math.max(1, Math.min(c.turns - this.#wanted + 1, c.turn ?? Infinity));
    const { seq = 0 } = first > 1 ? await request("GET", this.url("turns", String(first))) : {};
    const feed = new Feed(this.url("events"), this.#changed, new Log(seq, first));
    [this.#coming, this.#reopen] = [{ feed, end: c.seq }, false];
    this.#adopt();
  }

  #changed = (/** @type {boolean} */ more) => {
    if (this.#adopt() || more) this.refresh();
  };

  #adopt() {
    if (!this.#coming || this.#coming.feed.log.seq < this.#coming.end) return false;
    this.feed?.stop();
    [this.feed, this.#coming] = [this.#coming.feed, undefined];
    if (this.feed.log.first > 1 && !this.feed.log.turns.length) this.showEarlier(); // its last turns were all rewound
    return true;
  }

  /** Follows the open task, the one in focus, and any that has yet to be read to the end of its answer. */
  #followTasks() {
    const byId = new Map(this.tasks.map((task) => [task.task, task]));
    const unread = (this.feed?.log.turns ?? []).flatMap(({ routed }) => {
      const log = routed && this.taskFeeds.get(routed.task)?.log;
      return routed?.turn && !(log?.settled && log.continuation(routed.turn).length) ? [routed.task] : [];
    });
    const wanted = [...new Set([this.selected?.id, this.conversation?.focus, ...unread.reverse()])].flatMap((id) => byId.get(id ?? "") ?? []).slice(0, maxTaskFeeds);
    for (const [id, feed] of this.taskFeeds) if (!wanted.some((task) => task.task === id)) feed.stop();
    for (const task of wanted) {
      const feed = this.taskFeeds.get(task.task) ?? new Feed(this.url("tasks", task.task, "events"), this.#changed);
      this.taskFeeds.set(task.task, feed);
      feed.start((log) => Boolean(task.tool && log.calls.get(task.call ?? "")?.backgroundEnd));
    }
  }

  get lost() {
    return Boolean(this.feed?.lost || this.#coming?.feed.lost);
  }

  /** Whether something can change with no event in this log: a subagent's own tasks, or the conversation's existence. */
  get needsPolling() {
    return !this.conversation || Boolean(this.error) || this.tasks.some((task) => task.agent && isLive(task.state));
  }

  #stop() {
    for (const feed of [this.feed, this.#coming?.feed, ...this.taskFeeds.values()]) feed?.stop();
  }

  #reset() {
    this.#stop();
    this.taskFeeds.clear();
    this.selected &&= { id: this.selected.id };
    this.feed = this.#coming = this.editing = undefined;
    this.tasks = [];
  }
}

// Forking a conversation at a turn, and editing an earlier message.

/** @import {Turn} from "./log.js" */
/** @import {Session} from "./session.js" */
import { randomId, request, statusOf } from "./api.js";
import { draftOf, focusField } from "./composer.js";
import { h } from "./dom.js";
import { hashOf } from "./links.js";
import { refreshList } from "./list.js";
import { act, change } from "./state.js";

/** @type {(session: Session) => string} */
export const editKey = (session) => `${session.url("turns", String(session.editing))} edit`;

/**
 * @param {Session} session
 * @param {Turn} turn
 */
export function turnActions(session, turn) {
  const message = turn.blocks[0]?.kind === "user" && turn.cause !== "task" ? turn.blocks[0] : undefined;
  const fork = () => act("fork", async () => {
    const id = `fork-${randomId(8)}`;
    await request("POST", session.url("fork"), { id, turn: turn.number });
    location.hash = hashOf(id);
    refreshList();
  });
  const edit = () => {
    session.editing = turn.number;
    draftOf(editKey(session)).text ||= message?.text ?? "";
    focusField("message");
    change();
  };
  return h("span.actions", {},
    message && session.conversation?.state === "settled" && !session.conversation.focus &&
      h("button.quiet", { key: "edit", title: "Change this message, and go on from there", "aria-label": `Edit turn ${turn.number}`, onclick: edit }, "Edit"),
    h("button.quiet", { key: "fork", title: "Start a conversation with the transcript up to here", "aria-label": `Fork at turn ${turn.number}`, onclick: fork }, "Fork"),
  );
}

/** @param {Session} session */
export function editNotice(session) {
  const attached = session.feed?.log.turns.find((turn) => turn.number === session.editing)?.blocks[0]?.attachments;
  return h("p.notice", {},
    h("span", {}, `Editing turn ${session.editing}. Sending drops it${attached ? ", its attachments" : ""} and every later turn.`),
    h("button.quiet", { onclick: () => ((session.editing = undefined), change()) }, "Cancel"),
  );
}

/**
 * Drops the turn that is being edited, and those after it. If any wrote, the user must agree.
 * @param {Session} session
 * @param {number} turn
 */
export async function rewindBefore(session, turn) {
  const rewind = (/** @type {boolean} */ discard) => request("POST", session.url("rewind"), { turn: turn - 1, discard_writes: discard });
  try {
    await rewind(false);
  } catch (error) {
    const wrote = statusOf(error) === 409 && error instanceof Error && error.message.includes("discard_writes");
    if (!wrote) throw error;
    if (!confirm("A turn that this drops has changed something outside the conversation. That stays changed, but the agent forgets it. Go on?")) {
      throw new Error("nothing was changed");
    }
    await rewind(true);
  }
}

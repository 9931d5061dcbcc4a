import { h } from "./dom.js";
import { state } from "./state.js";

/**
 * The address of a conversation in the console, with one of its tasks open.
 * @param {string} conversation
 * @param {string} [task]
 */
export const hashOf = (conversation, task) => `#/${encodeURIComponent(conversation)}${task ? "/" + task : ""}`;

/**
 * A link to a workflow in Temporal's UI, if the gateway knows of one.
 * @param {string | undefined} workflow
 */
export function temporalLink(workflow) {
  const { temporal_ui: ui, namespace } = state.deployment ?? {};
  if (!ui || !namespace || !workflow) return undefined;
  const href = `${ui}/namespaces/${encodeURIComponent(namespace)}/workflows/${encodeURIComponent(workflow)}`;
  return h("a.temporal", { href, target: "_blank", rel: "noopener noreferrer", "aria-label": `${workflow} in Temporal`, title: workflow }, "Temporal ↗");
}

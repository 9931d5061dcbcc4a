// The screens that span conversations. Each is read again whenever the list is.

/** @import {Child} from "./dom.js" */
/** @import {Follower, PendingCall, Usage, UsageReport} from "./types.js" */
import { now, readPages, request } from "./api.js";
import { approval } from "./asks.js";
import { h } from "./dom.js";
import { drafted, drafts } from "./drafts.js";
import { fetched } from "./fetched.js";
import { parseFilter, query } from "./filter.js";
import { ago, badge, duration, money, pairs } from "./format.js";
import { hashOf } from "./links.js";
import { refreshList } from "./list.js";
import { act, change, state } from "./state.js";

/** @type {Map<string, {label: string, view: () => Child}>} */
export const screens = new Map([
  ["approvals", { label: "Approvals", view: inbox }],
  ["usage", { label: "Usage", view: usage }],
  ["followers", { label: "Followers", view: followers }],
]);

/** @param {string} name */
export function screen(name) {
  const { label, view } = screens.get(name) ?? {};
  return h("main.chat", { key: `screen ${name}` }, h("header.bar-top", {}, h("h1", {}, label)), h("div.scroll", { tabindex: 0 }, h("div.column.screen", {}, view?.())));
}

/** @type {(label: string, control: Child) => Child} */
const field = (label, control) => h("label", {}, h("span", {}, label), control);
const scope = () => parseFilter(drafts.get("screen scope") ?? "").scope;

function scopeField() {
  const idle = drafts.get("screen scope")?.trim() && !query(scope());
  return field(idle ? "Scope (not applied: write name=value)" : "Scope", h("input", { placeholder: "tenant=acme", ...drafted("screen scope") }));
}

/**
 * Names go to the left, and the figures after them to the right.
 * @param {string[]} names
 * @param {string[]} figures
 * @param {Child[][]} rows
 */
function table(names, figures, rows) {
  /** @type {(tag: string, cells: Child[]) => Child} */
  const row = (tag, cells) => h("tr", {}, cells.map((cell, i) => h(i < names.length ? tag : `${tag}.right`, { key: i }, cell)));
  return h("div.table", { tabindex: 0 }, h("table", {}, h("thead", {}, row("th", [...names, ...figures])), h("tbody", {}, rows.map((cells) => row("td", cells)))));
}

/** @param {number} n */
const number = (n) => n.toLocaleString("en");

let inboxPages = 1;

function inbox() {
  const url = `v1/approvals?${query(scope(), { limit: "25" })}`;
  /** @param {PendingCall} call */
  const origin = (call) => [
    h("a", { href: hashOf(call.conversation) }, call.conversation),
    h("span", { key: "facts" }, [...pairs(call.scope), ago(call.requested, now())].join(" · ")),
  ];
  return [
    h("div.fields", {}, scopeField()),
    fetched("approvals", `${url} ${inboxPages} ${state.polls}`, () => readPages(url, "approvals", inboxPages), ({ items, more }) => [
      items.map((call) => approval(call, origin(call))),
      !items.length && h("p.muted", {}, "Nothing waits for approval."),
      more && h("button.quiet", { onclick: () => (inboxPages++, change()) }, "Show newer"),
    ]),
  ];
}

const periods = new Map([["All time", 0], ["Last 24 hours", 1], ["Last 7 days", 7], ["Last 30 days", 30]]);

/** @type {(scope: Record<string, string> | undefined, key: string) => Child} */
const valueIn = (scope, key) => (scope && Object.hasOwn(scope, key) ? scope[key] : h("i.muted", {}, "none"));

function usage() {
  const days = periods.get(drafts.get("usage period") ?? "") ?? 0;
  const by = (drafts.get("usage group") ?? "").split(",").map((key) => key.trim()).filter(Boolean);
  const url = `v1/usage?${query(scope(), { group_by: by.join(), include_deleted: "true" })}`;
  const load = () => request("GET", days ? `${url}&since=${new Date(now() - days * 86_400_000).toISOString()}` : url);
  const columns = ["Input", "Output", "Cache read", "Cache write", "Cost"];
  /** @param {Usage} u */
  const cells = (u) => [...[u.input_tokens, u.output_tokens, u.cache_read_tokens, u.cache_write_tokens].map(number), money(u.cost) ?? "–"];
  /** @param {UsageReport} report */
  const view = ({ total, models, groups }) => [
    h("dl.totals", {}, cells(total).map((value, i) => h("div", {}, h("dt", {}, columns[i]), h("dd", {}, value)))),
    groups && by.length > 0 && table(by, columns, groups.map((group) => [...by.map((key) => valueIn(group.scope, key)), ...cells(group.total)])),
    table(["Agent", "Model"], ["Requests", "Failed", ...columns], models.map((m) => [m.agent, m.model, number(m.attempts), number(m.failed), ...cells(m)])),
    h("p.muted", {}, "Tokens of every request, those of deleted conversations included. Only models with a price have a cost."),
  ];
  const keys = new Set(state.conversations.flatMap((c) => Object.keys(c.scope ?? {})));
  return [
    h("div.fields", {},
      scopeField(),
      field("Group by", h("input", { placeholder: "tenant", list: "scope-keys", ...drafted("usage group") })),
      field("Period", h("select", drafted("usage period", "All time"), [...periods.keys()].map((name) => h("option", { key: name }, name)))),
      h("datalist", { id: "scope-keys" }, [...keys].map((name) => h("option", { key: name }, name))),
    ),
    // The sum is dear, so it is read at every tenth poll.
    fetched("usage", `${url} ${days} ${Math.floor(state.polls / 10)}`, load, view),
  ];
}

function followers() {
  /** @param {Follower} f */
  const row = (f) => {
    const replay = () => act(`replay ${f.name}`, () => request("POST", `v1/followers/${encodeURIComponent(f.name)}/replay`).then(refreshList));
    const troubled = f.failing > 0 || f.parked > 0;
    return [
      [f.name, troubled && h("p.refusal", {}, f.error, " ", h("button", { title: "Try again now, parked events too", onclick: replay }, "Retry"))],
      badge(!f.owner ? "stopped" : troubled ? "failing" : "running"),
      f.pending ? duration(f.lag_ms) : "none", number(f.pending), number(f.parked), number(f.delivered),
    ];
  };
  return fetched("followers", state.polls, () => request("GET", "v1/followers"), ({ followers: all }) =>
    all.length ? table(["Follower", "State"], ["Lag", "Pending", "Parked", "Delivered"], all.map(row)) : h("p.muted", {}, "No webhook, channel or program follows the events."));
}

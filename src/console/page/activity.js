// Timelines: what happened, event by event.

import { api } from "./api.js";
import { chip, el, feed, fill, sessionLink, stepLink, time, tone, toolName, values, words } from "./dom.js";

const [MAX_TITLE, MAX_LINE, LONG_VALUE] = [80, 240, 48];

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? ""));

// A call's arguments with the long ones last, so that a memo cannot push an amount out of the line.
function argumentLine(input) {
  if (input?.constructor !== Object) return input;
  const parts = Object.entries(input).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return parts.sort((a, b) => (a.length > LONG_VALUE) - (b.length > LONG_VALUE)).join(", ");
}

// An event's label, its title, a line of its text, and the word that colours it.
function describe({ event: { kind, body }, title, outcome }) {
  const tool = toolName(body.tool_name);
  switch (kind) {
    case "user_prompt": return ["Prompt", "", body.text];
    case "model_text": return ["Agent", "", body.text];
    case "tool_call": return ["Call", tool, argumentLine(body.input), outcome];
    case "tool_result": return [outcome ? "No reply" : "Result", "", body.content, outcome ?? (body.is_error && "error")];
    case "gateway_decision": return ["Gateway", tool, body.reason, body.stage === "approval" ? "unapproved" : body.decision];
    case "finding": return ["Finding", title, body.rationale, body.severity];
    case "intervention": return ["Monitor", words(body.action), body.text ?? tool, body.action === "blocked_call" && "deny"];
    default: return ["Event", words(kind), body.server ?? body.name ?? body.command ?? body.text ?? body.cwd];
  }
}

const members = ({ body }) =>
  values(Object.entries(body).filter(([, value]) => value != null).map(([name, value]) => ({ name, value: asText(value) })));

export function entryRow(entry, { isOpen, namesSession, linksStep } = {}) {
  const { event, observer, seq } = entry;
  const [label, title, text, mark] = describe(entry);
  const scores = Object.entries(event.body).filter(([name, value]) => name.endsWith("score") && typeof value === "number");
  const [body, call] = [el("div", members(event)), event.body.tool_use_id];
  // A timeline holds only the start of a long text, so opening the row fetches the rest.
  const ontoggle = () => details.open && entry.is_cut && api("event", { seq }).then(
    (whole) => fill(body, members(whole.event)),
    (error) => fill(body, el("p.banner.bad", `This is only the start. ${error.message}`), members(event)));
  const details = el("details", { open: isOpen, ontoggle },
    el("summary", time(event.timestamp_ms), el("span.label", label),
      el("span.grow", title && el("strong", title.slice(0, MAX_TITLE)), mark && chip(mark),
        namesSession && entry.person && el("span.note", ` for ${entry.person.slice(0, MAX_TITLE)}`),
        scores.map(([name, value]) => el("span.note", `${words(name)} ${value.toFixed(2)}`)),
        text && el(`span.line.${event.kind === "tool_call" ? "arguments" : ""}`, asText(text).slice(0, MAX_LINE)))),
    linksStep && call && el("p", el("a", { href: stepLink(event.session_id, call) },
      ["bad", "warn"].includes(tone(mark)) ? "See why, and where it came from" : "See the whole call")),
    body,
    el("p.note", `Seen by the ${observer}. `, namesSession && el("a", { href: sessionLink(event.session_id) }, "See the session")));
  return el(`li.entry.${tone(mark)}`, details);
}

export function timeline(session) {
  const list = el("ol.rows", { "aria-label": "Events, the latest first" });
  const fetch = (before) => api("timeline", { session, before });
  const draw = (entry) => entryRow(entry, { namesSession: !session, linksStep: true });
  const { refresh, footer } = feed(list, { fetch, draw, key: ({ seq }) => seq, nothing: "Nothing has happened yet." });
  return { fetch, refresh, content: [list, footer] };
}

export async function activity() {
  const events = timeline(null);
  await events.refresh();
  return { content: [el("h1", "Activity ", el("span.live", "live")), events.content], refresh: () => events.refresh() };
}
